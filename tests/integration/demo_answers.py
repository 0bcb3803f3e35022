"""The demo's real model, through the shipped DSP libraries. `make test-demo` runs this."""

import json
from pathlib import Path

import pytest
from harness import ROOT, Build, run, succeeded

MODEL = ROOT / ".deps/demo.gguf"


@pytest.mark.parametrize("chip", ["qcs6490", "sm8475", "sm8550", "sm8650", "sm8750", "sm8850"])
def test_the_demo_answers_on_the_emulator(build: Build, tmp_path: Path, chip: str) -> None:
    engine = ("--simulate", chip, "--sim-engine", "emulator", "--stats", tmp_path / "stats.json")
    prompt = ("-p", "What is the capital of France?", "-n", 12, "-c", 512, "--temp", 0)
    assert "Paris" in succeeded(run(build.tool, "run", MODEL, *prompt, *engine)).stdout
    matmuls = json.loads((tmp_path / "stats.json").read_text())["matmuls"]
    assert matmuls["hvx"] > 0
    assert matmuls["hmx"] > 0
    assert matmuls["cpu"] == 0
