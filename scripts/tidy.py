"""Run clang-tidy on each source once, and on a kernel once for each instruction set."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Unit:
    source: Path
    arguments: list[str]

    def variant(self) -> tuple[str, ...]:
        """Only kernels differ from one target to the next."""
        if self.source.parents[1].name != "kernels":
            return ()
        return tuple(word for word in self.arguments if re.match("-DHEXATILE_ISA=|--target=", word))

    def flags(self) -> list[str]:
        outputs = {index + 1 for index, word in enumerate(self.arguments) if word in {"-o", "-MF"}}
        dropped = {"-o", "-MF", "-MD", "-c", str(self.source)}
        return [w for i, w in enumerate(self.arguments) if i > 0 and i not in outputs and w not in dropped]


def read_units(build: Path) -> list[Unit]:
    """Code for other processors has its own database, in a folder of the build."""
    units: dict[tuple[Path, tuple[str, ...]], Unit] = {}
    for database in [build / "compile_commands.json", *sorted(build.glob("*/compile_commands.json"))]:
        for entry in json.loads(database.read_bytes()):
            unit = Unit(Path(entry["file"]), entry.get("arguments") or shlex.split(entry["command"]))
            units.setdefault((unit.source, unit.variant()), unit)
    return list(units.values())


def tidy(unit: Unit) -> bool:
    command = ["clang-tidy-22", "--quiet", str(unit.source), "--", *unit.flags()]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("files", type=Path, nargs="+", help="headers are checked where they are included")
    options = parser.parse_args()
    wanted = {path.resolve() for path in options.files if path.suffix == ".cpp"}
    units = [unit for unit in read_units(options.build) if unit.source.resolve() in wanted]
    unbuilt = wanted - {unit.source.resolve() for unit in units}
    for path in sorted(unbuilt):
        print(f"{path}: no target compiles it, so it cannot be checked")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(tidy, units))
    print(f"clang-tidy: {sum(results)} of {len(results)} translation units are clean")
    sys.exit(0 if all(results) and not unbuilt else 1)


if __name__ == "__main__":
    main()
