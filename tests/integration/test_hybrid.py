"""Hybrid execution on the simulator, whose cache checks fail a run, and `hexatile bench`."""

import json
from pathlib import Path

import pytest
from harness import Build, Variables, run, succeeded, units_used

SIMULATED = {"HEXATILE_SIMULATE": "x1e80100"}


@pytest.mark.parametrize(
    ("prefill", "decode", "units"),
    [
        ("npu", "cpu", {"hmx", "cpu"}),
        ("cpu", "npu", {"cpu", "hvx"}),
        ("both", "both", {"hmx", "hvx", "cpu"}),
        ("1", "99", {"hmx", "hvx", "cpu"}),
        ("99", "cpu", {"hmx", "cpu"}),
        ("cpu", "1", {"hvx", "cpu"}),
    ],
)
@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_placements_hold_the_bound(
    build: Build, tmp_path: Path, architecture: str, prefill: str, decode: str, units: set[str]
) -> None:
    """Batches of 1 to 8 tokens, then of 9 to 11, then a short last one: the cache changes hands twice."""
    stats = tmp_path / "stats.json"
    variables: Variables = {
        **SIMULATED,
        "HEXATILE_PREFILL": prefill,
        "HEXATILE_DECODE": decode,
        "HEXATILE_STATS": stats,
    }
    options = ("--tokens", 70, "--threads", 2, "--ubatch", "cycle,34", "--cache", "q8_0")
    finished = run(
        build.folder / "bin/check-accuracy", build.model(architecture), *options, variables=variables
    )
    assert "decode runs on" in succeeded(finished).stderr
    assert units <= units_used(stats)


def test_a_split_survives_a_crash(build: Build) -> None:
    variables = {**SIMULATED, "HEXATILE_DECODE": "50", "HEXATILE_SIM_FAULT": "die-after=5"}
    options = ("--tokens", 16, "--threads", 2, "--ubatch", 4)
    finished = succeeded(
        run(build.folder / "bin/check-accuracy", build.model(), *options, variables=variables)
    )
    assert "new session" in finished.stderr


def test_bench_compares_what_the_device_has(build: Build) -> None:
    command = (build.tool, "bench", build.model(), "-p", 16, "-n", 2, "-r", 1, "-t", 1)
    rows = json.loads(succeeded(run(*command, "--json", "--simulate", "sm8650")).stdout)["results"]
    assert [(row["name"], row["simulated"]) for row in rows[:4]] == [
        ("npu", True),
        ("hybrid", True),
        ("cpu", False),
        ("llama.cpp CPU", False),
    ]
    assert all(row["prefill_tokens_per_second"] > 0 and row["decode_tokens_per_second"] > 0 for row in rows)

    table = succeeded(run(*command, "--simulate", "sm8250")).stdout.splitlines()
    assert ["v66" in line for line in table[1:4]] == [True, True, False]
