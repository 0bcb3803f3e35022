"""The check of includes refuses what it should."""

import sys
from pathlib import Path

import pytest
from harness import ROOT, run


@pytest.mark.parametrize(
    ("source", "line", "allowed"),
    [
        ("runtime/a.cpp", '#include "device/op.h"', True),
        ("runtime/npu/a.cpp", '#include "../engine.h"', True),
        ("ggml/a.cpp", "#include <ggml-backend.h>", True),
        ("device/a.cpp", '#include "runtime/engine.h"', False),
        ("base/a.h", " # include <tiles/type.h>", False),
        ("kernels/hvx/a.cpp", '#include "../../device/op.h"', False),
        ("runtime/a.cpp", "#include <ggml-backend.h>", False),
        ("misc/a.cpp", "", False),
    ],
)
def test_includes(tmp_path: Path, source: str, line: str, allowed: bool) -> None:
    path = tmp_path / source
    path.parent.mkdir(parents=True)
    path.write_text(line + "\n")
    finished = run(sys.executable, ROOT / "scripts/check_layers.py", tmp_path)
    assert (finished.returncode, source in finished.stderr) == ((0, False) if allowed else (1, True))
