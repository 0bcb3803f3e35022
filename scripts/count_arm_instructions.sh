#!/usr/bin/env bash
# Prints how many instructions the Arm matmul kernels execute for one 32x32 tile and one token.
# Usage: scripts/count_arm_instructions.sh [PROGRAM], where PROGRAM is the build's trace-arm.
set -euo pipefail

# QEMU lists a block of instructions when it translates it (in hex, if it has no disassembler), and
# then traces each run of that block.
qemu-aarch64 -cpu max -d in_asm,exec,nochain "${1:-build/bin/trace-arm}" 2>&1 | awk '
  $1 == "call" { key = $2 SUBSEP $3 SUBSEP $4; work = $4 * $5; if ($2 != last) formats[++n] = last = $2; next }
  /^0x/ && NF > 1 { ++listed }
  $1 == "OBJD-T:" { listed += length($2) / 8 }
  $1 != "Trace" { next }
  listed { size[$3] = listed; listed = 0 }
  $NF == "trace_mark" { if (!marked) counting = !counting; marked = 1; next }
  { marked = 0; if (counting) count[key] += size[$3] / work }
  END {
    print "| Format | 1 token | 64 tokens, dotprod | 64 tokens, i8mm |\n|---|---|---|---|"
    for (i = 1; i <= n; ++i) {
      f = formats[i]
      printf "| %s | %.0f | %.0f | %.0f |\n", toupper(f), count[f, "dotprod", 1], count[f, "dotprod", 64], count[f, "i8mm", 64]
    }
  }'
