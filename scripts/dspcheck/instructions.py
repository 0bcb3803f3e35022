"""Instructions that must not appear, because they would run wrongly or not at all."""

import re

from dspcheck.disassembly import UNKNOWN, Function

# Arithmetic with an IEEE result. Every chip has the compares, vmax, vmin and converts by assignment.
_IEEE = re.compile(r"\.(sf|hf|bf|f8) \+?= v(add|sub|mpy|dmpy|abs)\(|\bv(cvt2?|fneg|fmax|fmin|fmv)\(")
_FLOAT = re.compile(r"\bv[\d:]+\.(sf|hf|bf|f8|qf16|qf32)\b|\bvfmv\(")
_DMA = re.compile(r"\bdm(start|link|poll|wait|pause|resume)\b|\brelease\(")


def is_hmx(word: int) -> bool:
    """An operand or bias load, or else a clear, convert or store."""
    return word & 0xFFE000E0 == 0x920000E0 or word & 0xFFE000E0 == 0xA6E00000


def check_for_silicon(functions: list[Function]) -> list[str]:
    problems = []
    for function in functions:
        for instruction in function.instructions():
            if _IEEE.search(instruction.text):
                problems.append(
                    function.complaint(instruction, "IEEE HVX arithmetic, which v79 and later lack")
                )
            elif instruction.text == UNKNOWN and not is_hmx(instruction.word):
                problem = f"{instruction.word:#010x} is neither HMX nor an instruction of this version"
                problems.append(function.complaint(instruction, problem))
    return problems


def check_for_qemu(functions: list[Function]) -> list[str]:
    """QEMU runs some HVX float instructions silently as integer ones, and aborts on the rest of these."""
    return [
        function.complaint(instruction, "QEMU has no HVX float, HMX or DMA")
        for function in functions
        for instruction in function.instructions()
        if instruction.text == UNKNOWN or _FLOAT.search(instruction.text) or _DMA.search(instruction.text)
    ]
