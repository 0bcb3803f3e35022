#!/usr/bin/env bash
# usage: adb-run.sh ARGUMENT...        as in: adb-run.sh run model.gguf -p "Name a fruit."
#
# Pushes the unpacked Android archive that holds this script to a phone, and runs hexatile there. Each argument
# that is a .gguf file here is pushed too. ANDROID_SERIAL chooses among phones; HEXATILE_* variables are passed on.
# Files go to ADB_RUN_FOLDER, and those that the phone already has are skipped. The exit code is the tool's.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
remote=${ADB_RUN_FOLDER:-/data/local/tmp/hexatile}

die() { echo "adb-run: $1" >&2 && exit "$2"; }

# The phone's shell reads the command again.
quote() {
  local escaped="'\\''"
  printf "'%s'" "${1//\'/$escaped}"
}

push() { adb push --sync "$@" >&2 </dev/null; }

# A split model is named by its first part.
push_model() {
  local parts=("$1") first='^(.*)-00001(-of-[0-9]{5}\.gguf)$'
  [[ ! $1 =~ $first ]] || parts=("${BASH_REMATCH[1]}"-[0-9][0-9][0-9][0-9][0-9]"${BASH_REMATCH[2]}")
  push "${parts[@]}" "$remote/models/"
}

(($# > 0)) || die "say what hexatile should do, as in: adb-run.sh detect" 2
[[ -e $here/bin/hexatile ]] || die "$here has no bin/hexatile: run the copy in the unpacked Android archive" 4
command -v adb >/dev/null || die "adb is not installed" 4
adb get-state >/dev/null </dev/null || die "no phone: connect one with USB debugging on, or set ANDROID_SERIAL" 5

adb shell -n "mkdir -p $(quote "$remote/models")"
push "$here/bin" "$here/lib" "$remote/"

# adb's shell has no home folder that can be written.
line="cd $(quote "$remote") && chmod +x bin/* && HOME=$(quote "$remote")"
for name in ${!HEXATILE_*}; do line+=" $name=$(quote "${!name}")"; done
line+=" bin/hexatile"
for argument; do
  flag=
  [[ $argument != --model=* ]] || flag=--model= argument=${argument#--model=}
  if [[ $argument == *.[gG][gG][uU][fF] && -f $argument ]]; then
    push_model "$argument"
    argument=models/${argument##*/}
  fi
  line+=" $(quote "$flag$argument")"
done

terminal=-T
[[ ! -t 0 || ! -t 1 ]] || terminal=-t
exec adb shell "$terminal" "$line"
