"""Runs the built programs and llama.cpp's in a clean environment."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

Finished = subprocess.CompletedProcess[str]
Variables = Mapping[str, str | Path]

ENGINES: dict[str, Variables] = {
    "cpu": {"HEXATILE_COMPUTE": "cpu"},
    "native": {"HEXATILE_COMPUTE": "npu", "HEXATILE_SIMULATE": "sm8650"},
    "emulator": {
        "HEXATILE_COMPUTE": "npu",
        "HEXATILE_SIMULATE": "sm8550",
        "HEXATILE_SIM_ENGINE": "emulator",
    },
}


def clean_environment(variables: Variables | None = None) -> dict[str, str]:
    foreign = ("HEXATILE_", "LLAMA_", "GGML_", "HF_", "HUGGING")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    environment["OMP_WAIT_POLICY"] = "passive"  # suites run side by side, so llama.cpp must not spin
    # No test reaches the real hub, or the user's token, unless it sets these itself.
    environment |= {"HF_HUB_OFFLINE": "1", "HF_HOME": os.devnull}
    return environment | {name: str(value) for name, value in (variables or {}).items()}


def run(*command: object, variables: Variables | None = None, stdin: str = "") -> Finished:
    environment = clean_environment(variables)
    words = [str(word) for word in command]
    return subprocess.run(words, env=environment, input=stdin, capture_output=True, text=True, timeout=600)


def succeeded(finished: Finished) -> Finished:
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished


def assert_refused(finished: Finished, code: int, text: str) -> None:
    assert (finished.returncode, finished.stdout) == (code, ""), finished.stderr
    assert re.fullmatch(r"hexatile: [^\n]+\n", finished.stderr), finished.stderr
    assert text in finished.stderr, finished.stderr


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """A folder beside setup.sh's downloads, which `make` creates the first time."""
    folder = (ROOT / ".deps/python").resolve().parent / "hosts" / name
    if not (folder / ".complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        (folder / ".complete").touch()
    return folder


def whisper_cli() -> Path:
    def install(folder: Path) -> None:
        succeeded(run(ROOT / "scripts/debian_llama.sh", folder, "amd64", "whisper.cpp-tools"))

    return cached("whisper-unstable", install) / "bin/whisper-cli"


def values(arguments: list[str], *names: str) -> list[str]:
    """What follows each of these options."""
    return [arguments[index + 1] for index, word in enumerate(arguments) if word in names]


def units_used(stats: Path) -> set[str]:
    """The units that ran a tiled matmul, by the counters."""
    matmuls = json.loads(stats.read_text())["matmuls"]
    return {unit for unit in ("cpu", "hvx", "hmx") if matmuls[unit] > 0}


@dataclass(frozen=True)
class Build:
    folder: Path
    llama: Path
    models: Path

    @property
    def tool(self) -> Path:
        return self.folder / "bin/hexatile"

    @property
    def plugin(self) -> Path:
        return self.folder / "lib/libggml-hexatile.so"

    def model(self, name: str = "llama", weights: str = "q4_0") -> Path:
        path = self.models / f"{name}-{weights}.gguf"
        if not path.exists():
            succeeded(run(self.folder / "bin/make-model", name, weights, path))
        return path

    def sparse_model(self, name: str, layers: int | None = None, weights: str = "q4_0_mix") -> Path:
        """Real shapes, with a hole for weights."""
        path = self.models / f"{name}-{layers}-{weights}-sparse.gguf"
        if not path.exists():
            depth = [layers] if layers else []
            succeeded(run(self.folder / "bin/make-model", name, weights, path, *depth, "--sparse"))
        return path

    def plan(self, *arguments: object, variables: Variables | None = None) -> Any:
        finished = run(self.tool, "plan", *arguments, "--json", variables=variables)
        assert finished.returncode in (0, 6), finished.stderr
        plan = json.loads(finished.stdout)
        assert plan["fits"] == (finished.returncode == 0)
        return plan

    def run_llama(self, program: str, *arguments: object, variables: Variables) -> Finished:
        """On the tiny Llama and our device."""
        command = (self.llama / program, "-m", self.model(), "-dev", "HTP0", *arguments)
        return run(*command, variables={"GGML_BACKEND_PATH": self.plugin, **variables})
