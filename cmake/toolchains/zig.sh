#!/usr/bin/env bash
# usage: zig.sh ZIG cc|c++ ARGUMENT...
#
# Zig takes -march for the name of a processor, and spells Arm's versions and features as LLVM does.
set -euo pipefail
words=()
for word; do
  if [[ $word == -march=armv8.?-a* ]]; then
    word=-mcpu=generic+v8_${word:13:1}a${word:16}
    word=${word/+fp16/+fullfp16}
  fi
  words+=("$word")
done
exec "${words[@]}"
