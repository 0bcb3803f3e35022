#!/usr/bin/env python3
"""Checks Hexagon binaries. The build runs it on every DSP library and every program for QEMU."""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from dspcheck import disassembly, elf, instructions, loader, qfloat, stack
from dspcheck.control_flow import Program

PLATFORM = Path(__file__).resolve().parent.parent / "src" / "platform"
ENTRY_POINT = "hexatile_skel_handle_invoke"
MAX_PROBLEMS_SHOWN = 30


def stack_limit() -> int:
    match = re.search(r"kStackBytes = (\d+) \* 1024;", (PLATFORM / "platform.h").read_text())
    if not match:
        raise ValueError("platform.h no longer gives kStackBytes as N * 1024")
    return int(match[1]) * 1024


def check_code(path: Path, objdump: str) -> list[str]:
    program = Program(disassembly.disassemble(path, objdump))
    # A qfloat has hidden bits from v79 on, and such a chip never gets a library that is older than v73.
    may_meet_hidden_bits = disassembly.version_of(path) >= 73
    return (
        instructions.check_for_silicon(program.functions)
        + (qfloat.check(program) if may_meet_hidden_bits else [])
        + stack.check(program, stack_limit())
    )


def check_library(path: Path, objdump: str) -> list[str]:
    imports = loader.allowed_imports((PLATFORM / "hexagon" / "imports.h").read_text())
    return loader.check(elf.Library(path.read_bytes()), ENTRY_POINT, imports) + check_code(path, objdump)


def check_qemu(path: Path, objdump: str) -> list[str]:
    return instructions.check_for_qemu(disassembly.disassemble(path, objdump))


CHECKS: dict[str, Callable[[Path, str], list[str]]] = {
    "code": check_code,
    "library": check_library,
    "qemu": check_qemu,
    "none": lambda _path, _objdump: [],
}


def report(path: Path, problems: list[str]) -> None:
    lines = [f"{path.name}: error: {problem}\n" for problem in problems[:MAX_PROBLEMS_SHOWN]]
    if hidden := problems[MAX_PROBLEMS_SHOWN:]:
        lines.append(f"{path.name}: and {len(hidden)} more\n")
    text = "".join(lines)
    if demangler := shutil.which("llvm-cxxfilt-22"):
        text = subprocess.run(
            [demangler, "-p"], input=text, check=True, capture_output=True, text=True
        ).stdout
    sys.stderr.write(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "kind",
        choices=CHECKS,
        help="code: instructions, qfloat use and stack depth, of object files too; "
        "library: those and the loader's rules; qemu: nothing that QEMU lacks; none: only --finish",
    )
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--finish", action="store_true", help="first add what the loader needs and lld omits")
    parser.add_argument("--objdump", default=disassembly.OBJDUMP)
    arguments = parser.parse_args()

    status = 0
    for path in arguments.files:
        try:
            if arguments.finish:
                path.write_bytes(loader.finish(elf.Library(path.read_bytes())).data)
            problems = CHECKS[arguments.kind](path, arguments.objdump)
        except (OSError, ValueError) as error:
            problems = [str(error)]
        except subprocess.CalledProcessError as error:
            problems = [error.stderr.strip()]
        if problems:
            report(path, problems)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
