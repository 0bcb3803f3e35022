"""Builds small Hexagon binaries for the checks to judge. CMake names the tools in the environment."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

OBJDUMP = os.environ["HEXAGON_OBJDUMP"]
LIBRARY_FLAGS = os.environ["HEXAGON_LIBRARY_FLAGS"].split()


class HexagonTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def compile(self, source: str, *flags: str, language: str = "c++") -> Path:
        output = self.folder / "code.o"
        target = [
            "--target=hexagon-unknown-elf",
            "-mv79",
            "-mhvx",
            "-mhvx-length=128b",
            "-O2",
            "-G0",
            "-fPIC",
        ]
        command = [
            os.environ["HEXAGON_CXX"],
            *target,
            "-w",
            *flags,
            "-c",
            "-x",
            language,
            "-",
            "-o",
            str(output),
        ]
        subprocess.run(command, input=source, text=True, check=True)
        return output

    def assemble(self, *flags: str, **functions: str) -> Path:
        """Each function has a section of its own, as in the build. A | separates packets."""
        lines = [
            f'.section .text.{name},"ax",@progbits\n.p2align 4\n.type {name},@function\n{name}:\n{body}\n'
            for name, body in functions.items()
        ]
        return self.compile("".join(lines).replace(" | ", "\n"), *flags, language="assembler")

    def link(self, code: Path, flags: list[str] = LIBRARY_FLAGS) -> Path:
        output = self.folder / "library.so"
        subprocess.run([os.environ["HEXAGON_LD"], *flags, code, "-o", output], check=True)
        return output

    def assert_reports(self, problems: list[str], expected: str | None) -> None:
        """None expects no problem at all."""
        if expected is None:
            self.assertEqual(problems, [])
        else:
            self.assertIn(expected, "\n".join(problems))
