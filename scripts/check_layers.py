"""Check that includes point downwards through the layers."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first.
LAYERS = [
    "base",
    "os",
    "chips",
    "fastrpc",
    "tiles",
    "wire",
    "platform",
    "kernels",
    "device",
    "compiler",
    "runtime",
    "ggml",
]

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def objection(source: Path, header: str) -> str | None:
    """`source` is relative to src/."""
    layer = source.parts[0]
    if header.startswith("ggml-backend") and layer != "ggml":
        return "only ggml/ may see ggml's backend types"
    if ".." in Path(header).parts:
        header = os.path.normpath(source.parent / header)
    used = header.split("/")[0]
    if used == ".." or (used in LAYERS and LAYERS.index(used) > LAYERS.index(layer)):
        return f"{layer}/ may not include {header}, which is above it"
    return None


def violations(root: Path) -> Iterator[str]:
    for path in sorted(root.rglob("*")):
        if path.suffix not in {".h", ".cpp", ".inc"}:
            continue
        source = path.relative_to(root)
        if source.parts[0] not in LAYERS:
            yield f"{path}: not in a layer: {', '.join(LAYERS)}"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if (include := INCLUDE.match(line)) and (reason := objection(source, include[1])):
                yield f"{path}:{number}: {reason}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the src folder")
    root = parser.parse_args().root
    if not root.is_dir():
        parser.error(f"{root} is not a folder")
    if found := list(violations(root)):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
