#!/usr/bin/env bash
# Prints how many instructions the Arm matmul kernels execute for one 32x32 tile and one token.
# Usage: scripts/count_arm_instructions.sh [PROGRAM], where PROGRAM is the build's trace-arm.
set -euo pipefail

# QEMU renamed this option in version 8.1.
single_step=-singlestep
if [[ $(qemu-aarch64 --help) == *-one-insn-per-tb* ]]; then single_step=-one-insn-per-tb; fi

qemu-aarch64 -cpu max "$single_step" -d exec,nochain "${1:-build/bin/trace-arm}" 2>&1 | awk '
  $1 == "call" { key = $2 SUBSEP $3 SUBSEP $4; work = $4 * $5; if ($2 != last) formats[++n] = last = $2; next }
  $NF == "trace_mark" { if (!marked) counting = !counting; marked = 1; next }
  { marked = 0; if (counting) count[key] += 1 / work }
  END {
    print "| Format | 1 token | 64 tokens, dotprod | 64 tokens, i8mm |\n|---|---|---|---|"
    for (i = 1; i <= n; ++i) {
      f = formats[i]
      printf "| %s | %.0f | %.0f | %.0f |\n", toupper(f), count[f, "dotprod", 1], count[f, "dotprod", 64], count[f, "i8mm", 64]
    }
  }'
