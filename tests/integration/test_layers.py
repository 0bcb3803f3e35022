"""The check of includes refuses what it should."""

import sys
from pathlib import Path

import pytest
from harness import ROOT, run


@pytest.mark.parametrize(
    ("source", "line", "allowed"),
    [
        ("src/runtime/a.cpp", '#include "device/op.h"', True),
        ("src/runtime/npu/a.cpp", '#include "../engine.h"', True),
        ("src/ggml/a.cpp", "#include <ggml-backend.h>", True),
        ("src/device/a.cpp", '#include "runtime/engine.h"', False),
        ("src/base/a.h", " # include <tiles/type.h>", False),
        ("src/kernels/hvx/a.cpp", '#include "../../device/op.h"', False),
        ("src/runtime/a.cpp", "#include <ggml-backend.h>", False),
        ("src/misc/a.cpp", "", False),
        ("src/compiler/a.cpp", '#include "device/op.h"', True),
        ("src/compiler/a.cpp", '#include "ggml.h"', False),
        ("src/compiler/a.cpp", '#include "ggml/translate.h"', False),
        ("src/compiler/a.cpp", '#include "runtime/plan.h"', False),
        ("src/compiler/a.cpp", '#include "src/runtime/plan.h"', False),
        ("src/runtime/a.h", "#include <ggml.h>", False),
        ("src/tiles/a.cpp", "#include <gguf.h>", False),
        ("src/platform/a.h", '#include "sim/units/hooks.h"', False),
        ("src/base/a.h", '#include "../../sim/faults.h"', False),
        ("src/ggml/a.cpp", '#include "tool/launch.h"', False),
        ("src/ggml/a.cpp", '#include "tests/support/guarded.h"', False),
        ("sim/a.cpp", '#include "device/op.h"', True),
        ("sim/a.cpp", '#include "tool/launch.h"', False),
        ("sim/a.cpp", "#include <ggml.h>", False),
        ("tool/a.cpp", '#include "sim/faults.h"', True),
        ("tool/a.cpp", "#include <llama.h>", True),
        ("tool/a.cpp", '#include "ggml/device.h"', False),
    ],
)
def test_includes(tmp_path: Path, source: str, line: str, allowed: bool) -> None:
    path = tmp_path / source
    (tmp_path / "src").mkdir()
    path.parent.mkdir(parents=True)
    path.write_text(line + "\n")
    finished = run(sys.executable, ROOT / "scripts/check_layers.py", tmp_path)
    assert (finished.returncode, source in finished.stderr) == ((0, False) if allowed else (1, True))


def test_the_project_passes() -> None:
    finished = run(sys.executable, ROOT / "scripts/check_layers.py", ROOT)
    assert (finished.returncode, finished.stderr) == (0, "")
