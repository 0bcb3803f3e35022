"""The ARM64 plugin in llama.cpp, on Qualcomm's own libcdsprpc. `make test-driver` runs this.

Only the kernel is replaced, by kernel.cpp, and the simulator is the DSP.
"""

import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from harness import ROOT, Finished, Variables, run, succeeded

NATIVE = ROOT / "build"
ARM64 = ROOT / "build-driver/lib"
LLAMA = ROOT / ".deps/peer-arm64/bin/llama-completion"
PROMPT = "A prompt that is long enough to be given to the matrix unit"
GENERATE = ("-p", PROMPT, "-n", 48, "--temp", 0, "--ignore-eos", "-no-cnv", "-c", 256, "-t", 1, "--no-warmup")
TIMEOUT_S = 1


@dataclass
class Generation:
    finished: Finished
    logged: list[str]  # by the plugin or the simulator
    stats: Any


@dataclass
class Machine:
    folder: Path

    def generate(self, faults: str = "", *options: str, **settings: str) -> Generation:
        stats = self.folder / "stats.json"
        stats.unlink(missing_ok=True)
        preload = str(self.folder / "libfastrpc-kernel.so")
        is_arm = os.uname().machine == "aarch64"
        variables: Variables = {
            **({"LD_PRELOAD": preload} if is_arm else {"QEMU_SET_ENV": f"LD_PRELOAD={preload}"}),
            "STAND_IN_CHIP": "sm8650",
            "STAND_IN_FAULT": faults,
            "GGML_BACKEND_PATH": self.folder / "libggml-hexatile.so",
            "HEXATILE_COMPUTE": "npu",
            "HEXATILE_STATS": stats,
            "HEXATILE_TIMEOUT_MS": str(TIMEOUT_S * 1000),
            **settings,
        }
        finished = run(LLAMA, "-m", self.folder / "model.gguf", *GENERATE, *options, variables=variables)
        logged = [
            line.split("hexatile: ")[1] for line in finished.stderr.splitlines() if "hexatile: " in line
        ]
        return Generation(finished, logged, json.loads(stats.read_text()) if stats.exists() else None)


@pytest.fixture(scope="module")
def machine(tmp_path_factory: pytest.TempPathFactory) -> Machine:
    folder = tmp_path_factory.mktemp("driver")
    for name in ("libggml-hexatile.so", "libhexatile-sim.so", "libfastrpc-kernel.so"):
        shutil.copy(ARM64 / name, folder)
    # The simulated DSP is a process of its own, so it needs no emulation.
    for file in (NATIVE / "lib/hexatile-sim-native", *NATIVE.glob("lib/libhexatile-htp-v*.so")):
        shutil.copy(file, folder)
    succeeded(run(NATIVE / "bin/make-model", "llama", "q4_0", folder / "model.gguf"))
    return Machine(folder)


@pytest.fixture(scope="module")
def healthy(machine: Machine) -> Generation:
    return machine.generate()


def assert_same_tokens_on_the_npu(generation: Generation, healthy: Generation) -> None:
    assert succeeded(generation.finished).stdout == healthy.finished.stdout
    matmuls = generation.stats["matmuls"]
    assert (matmuls["hvx"] > 0, matmuls["hmx"] > 0, matmuls["cpu"]) == (True, True, 0)


def test_the_real_library_gives_the_tokens_of_the_simulated_one(
    machine: Machine, healthy: Generation
) -> None:
    assert (healthy.logged, healthy.stats["npu"]["faults"]) == ([], 0), healthy.finished.stderr
    assert "sim" not in healthy.stats  # the plugin took it for a real device
    assert len(set(healthy.finished.stdout.removeprefix(PROMPT))) > 8
    simulated = machine.generate(HEXATILE_SIMULATE="sm8650", HEXATILE_SIM_FAULT="coherent")
    assert "sim" in simulated.stats
    assert_same_tokens_on_the_npu(healthy, simulated)


@pytest.mark.parametrize(
    ("faults", "restarts", "logged"),
    [
        ("die-after=5", 1, ["crashed"]),
        ("hang-after=5", 1, ["hung"]),
        ("silent-queue", 0, ["stays silent"]),
        ("vtcm-busy=1", 0, []),
        ("vtcm-reclaim=200,vtcm-kept", 1, ["holds VTCM"]),
        ("callbacks-only,die-after=5", 1, ["callbacks", "crashed"]),
        ("queue-error=0x80000414,die-after=5", 1, ["plain calls", "crashed"]),
        ("silent-queue,hang-after=5", 1, ["plain calls", "hung"]),
    ],
)
def test_a_generation_survives_with_the_same_tokens(
    machine: Machine, healthy: Generation, faults: str, restarts: int, logged: list[str]
) -> None:
    generation = machine.generate(faults)
    assert_same_tokens_on_the_npu(generation, healthy)
    assert generation.stats["npu"]["faults"] == restarts
    assert len(generation.logged) == len(logged), generation.logged
    assert all(word in line for word, line in zip(logged, generation.logged, strict=True)), generation.logged


def test_each_of_four_sessions_survives_a_crash(machine: Machine, healthy: Generation) -> None:
    generation = machine.generate("die-after=30,repeat", HEXATILE_SESSIONS="4")
    assert_same_tokens_on_the_npu(generation, healthy)
    assert generation.stats["npu"]["faults"] == len(generation.logged) > 1
    assert all("new session" in line for line in generation.logged), generation.logged


def test_vtcm_that_is_never_free_leaves_the_cpu_engine(machine: Machine) -> None:
    generation = machine.generate("vtcm-busy=1000", HEXATILE_COMPUTE="auto")
    on_cpu = machine.generate(HEXATILE_COMPUTE="cpu")
    assert succeeded(generation.finished).stdout == succeeded(on_cpu.finished).stdout
    assert ["no VTCM is free" in line for line in generation.logged] == [True]


def test_the_process_exits_within_its_deadline_on_a_wedged_dsp(machine: Machine) -> None:
    def timed(faults: str) -> tuple[Generation, float]:
        start = time.monotonic()
        return machine.generate(faults), time.monotonic() - start

    _, usual = timed("")
    generation, seconds = timed("hang-after=5,wedge")
    assert generation.finished.returncode == 1, generation.finished.stderr
    assert "cannot be ended" in generation.logged[0]
    # The time-out finds the hang. The request to end the session then gets 10 s, and exit() gets 3 s.
    assert seconds < TIMEOUT_S + 10 + 3 + 2 * usual
