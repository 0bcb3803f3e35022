"""The instructions that clang's own headers list, as assembly with registers and immediates filled in."""

import random
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

NUMBERS = {"d": 0, "x": 0, "y": 0, "e": 1, "s": 2, "t": 4, "u": 6}
VECTOR_NUMBERS = {"d": 0, "x": 0, "y": 1, "s": 2, "u": 2, "v": 4, "w": 6}
PREDICATE_NUMBERS = {"d": 0, "x": 0, "e": 0, "s": 1, "t": 2, "u": 3, "v": 3}


@dataclass(frozen=True)
class Intrinsic:
    name: str
    syntax: str
    version: int

    def instances(self) -> list[str]:
        """With the least, the greatest and a random immediate; and with the target among the sources."""
        rng = random.Random(self.syntax)
        picks = [min, max, rng.choice] if "#" in self.syntax else [min]
        found = [self.fill(pick, 0) for pick in picks] + [self.fill(rng.choice, 2)]
        return list(dict.fromkeys(found))

    def fill(self, pick, target: int) -> str:
        def register(match: re.Match[str]) -> str:
            file, letters = match[1].lower(), match[2]
            table = {"r": NUMBERS, "v": VECTOR_NUMBERS, "m": {"u": 0}}.get(file, PREDICATE_NUMBERS)
            number = target if letters[0] == "d" else table[letters[0]]
            return f"{file}{number + 1}:{number}" if len(letters) == 2 else f"{file}{number}"

        def immediate(match: re.Match[str]) -> str:
            bits, scale = int(match[2]), 1 << int(match[3] or 0)
            half = 1 << bits - 1
            values = {"u": range(2 * half), "s": range(-half, half), "m": range(1 - half, half)}[
                match[1].lower()
            ]
            return f"#{pick(values) * scale}"

        text = re.sub(r"\b([RVPQM])([a-z]{1,2})\d+\b", register, self.syntax)
        return re.sub(r"#([uUsSm])(\d+)(?::(\d)\b)?", immediate, text)


def listed_in(header: str) -> list[Intrinsic]:
    folder = subprocess.run(["clang++-22", "-print-resource-dir"], capture_output=True, text=True, check=True)
    text = (Path(folder.stdout.strip()) / "include" / header).read_text()
    pattern = r"(?:_ARCH__ >= (\d+)[^\n]*\n)?/\* =+\s+Assembly Syntax:\s+([^\n]*)\n[^\n]*Q6_(\w+)\("
    return [
        Intrinsic(name, syntax, int(version or 60)) for version, syntax, name in re.findall(pattern, text)
    ]
