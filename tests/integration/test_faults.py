"""Under every fault, a tiny model in llama.cpp finishes within the accuracy bound."""

import json
from pathlib import Path
from typing import Any

import pytest
from harness import ENGINES, Build, Finished, run, succeeded

SHORT_TIMEOUT_MS = "500"


def check(build: Build, model: Path, faults: str, *options: object, engine: str = "native") -> Finished:
    variables = {
        **ENGINES[engine],
        "HEXATILE_COMPUTE": "auto",
        "HEXATILE_SIM_FAULT": faults,
        "HEXATILE_STATS": build.models / "stats.json",
    }
    if "hang" in faults or "silent" in faults:
        variables["HEXATILE_TIMEOUT_MS"] = SHORT_TIMEOUT_MS
    return run(build.folder / "bin/check-accuracy", model, "--tokens", 32, *options, variables=variables)


def stats(build: Build) -> Any:
    return json.loads((build.models / "stats.json").read_text())


@pytest.mark.parametrize(
    ("faults", "units", "logged"),
    [
        ("no-queue", "hvx hmx", "plain calls"),
        ("silent-queue", "hvx hmx", "plain calls"),
        ("callbacks-only", "hvx hmx", "callbacks"),
        ("no-alloc2", "hvx hmx", ""),
        ("one-session", "hvx hmx", ""),
        ("refuse-power", "hvx", "refused power"),
        ("bad-hmx,bad-integer-hmx", "hvx", "self-test"),
        ("bad-dma", "cpu", "self-test"),
        ("vtcm-reclaim=7", "hvx hmx", ""),
        ("open-error=0x80000406", "cpu", "libhexatile-htp-v75.so"),
        ("die-after=3", "hvx hmx", "new session"),
        ("hang-after=3", "hvx hmx", "new session"),
        ("die-after=9,open-limit=1", "hvx cpu", "CPU engine"),
    ],
)
def test_fault(build: Build, faults: str, units: str, logged: str) -> None:
    finished = succeeded(check(build, build.model(), faults))
    lines = [line for line in finished.stderr.splitlines() if line.startswith("hexatile:")]
    lines = [line for line in lines if not line.endswith("runs on the NPU")]  # hybrid's choice
    assert [logged in line for line in lines] == ([True] if logged else [])
    assert {unit for unit in ("cpu", "hvx", "hmx") if stats(build)["matmuls"][unit] > 0} == set(units.split())


@pytest.mark.parametrize(("faults", "share"), [("bad-hmx", 1), ("bad-integer-hmx", 0)])
def test_one_kind_of_hmx_stands_in_for_the_other(build: Build, faults: str, share: int) -> None:
    finished = succeeded(check(build, build.model(), faults, "--ubatch", 512))
    assert finished.stderr.count("failed its self-test") == 1
    matmuls = stats(build)["matmuls"]
    assert matmuls["hmx"] > 0
    assert matmuls["hmx_integer"] == share * matmuls["hmx"]


def test_dying_inside_each_command_in_turn(build: Build) -> None:
    model = build.models / "one-layer.gguf"
    succeeded(run(build.folder / "bin/make-model", "llama", "q4_0", model, 1))
    # Two graphs, so that the second finds a KV cache that must survive.
    succeeded(check(build, model, "", "--ubatch", 16))
    for command in range(stats(build)["commands"]):
        succeeded(check(build, model, f"die-in-command={command}", "--ubatch", 16))
        assert stats(build)["npu"]["faults"] == 1, command


def test_the_shipped_code_recovers_in_the_emulator(build: Build) -> None:
    finished = succeeded(check(build, build.model(), "die-in-command=9", "--ubatch", 512, engine="emulator"))
    assert "new session" in finished.stderr
    assert "CPU engine" not in finished.stderr


def test_lost_recurrent_state_is_an_error(build: Build) -> None:
    model = build.model("lfm2")
    succeeded(check(build, model, "", "--ubatch", 512))
    finished = check(build, model, f"die-in-command={stats(build)['commands'] - 1}", "--ubatch", 512)
    assert finished.returncode == 2
    assert "lasting state" in finished.stderr
