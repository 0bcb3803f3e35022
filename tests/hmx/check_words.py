"""Decodes the HMX instructions of a DSP library from their documented encodings, and checks their packets."""

import sys
from pathlib import Path

from dspcheck.disassembly import disassemble
from dspcheck.instructions import is_hmx

# A word is its base + (Rs << 16) + (parse bits << 14) + (Rt << 8). Each entry says whether Rs and Rt exist.
ENCODINGS = {
    "mxclracc.hf": (0xA6E00013, False, False),
    "bias = mxmem2(r{s})": (0x920003FE, True, False),
    "activation.hf = mxmem(r{s},r{t}):deep": (0x920000E2, True, True),
    "weight.hf = mxmem(r{s},r{t})": (0x920020EF, True, True),
    "mxmem(r{s},r{t}):after.hf = acc": (0xA6E02004, True, True),
    "mxclracc": (0xA6E00011, False, False),
    "activation.ub = mxmem(r{s},r{t}):deep": (0x920000E0, True, True),
    "weight.b = mxmem(r{s},r{t}):deep": (0x920020E8, True, True),
    "cvt.ub = acc(r{s})": (0xA6E01710, True, False),
    "mxmem(r{s},r{t}) = cvt": (0xA6E00018, True, True),
}

# The registers are those to which platform/hmx.h pins the operands.
PACKETS = {
    "mxclracc.hf",
    "bias = mxmem2(r0)",
    "activation.hf = mxmem(r0,r1):deep; weight.hf = mxmem(r2,r3)",
    "mxmem(r0,r1):after.hf = acc",
}
INTEGER_PACKETS = {
    "mxclracc",
    "activation.ub = mxmem(r0,r1):deep; weight.b = mxmem(r2,r3):deep",
    "cvt.ub = acc(r2)",
    "mxmem(r0,r1) = cvt",
}


def decode(word: int) -> str:
    for text, (base, has_rs, has_rt) in ENCODINGS.items():
        fields = 0x3 << 14 | has_rs * 0x1F << 16 | has_rt * 0x1F << 8
        if word & ~fields == base:
            return text.format(s=word >> 16 & 0x1F, t=word >> 8 & 0x1F)
    return f"{word:#010x}"


def main() -> int:
    wanted = PACKETS | (INTEGER_PACKETS if int(sys.argv[2]) >= 73 else set())
    found = {
        "; ".join(decode(instruction.word) for instruction in packet.instructions)
        for function in disassemble(Path(sys.argv[1]))
        for packet in function.packets
        if any(is_hmx(instruction.word) for instruction in packet.instructions)
    }
    for packet in sorted(found - wanted):
        print(f"unexpected packet: {packet}")
    for packet in sorted(wanted - found):
        print(f"missing packet: {packet}")
    return int(found != wanted)


if __name__ == "__main__":
    sys.exit(main())
