"""Tiny models in tiny address spaces: windows, pieces and sessions, through llama.cpp."""

import json
from pathlib import Path
from typing import Any

import pytest
from harness import ROOT, Build, Variables, run, succeeded

SIMULATED = {"HEXATILE_COMPUTE": "npu", "HEXATILE_SIMULATE": "sm8850"}
WINDOW_KIB = 256


def logits(
    build: Build, model: Path, folder: Path, variables: Variables, *options: object
) -> tuple[bytes, Any, str]:
    """Of a prompt and then of single tokens, as llama.cpp saves them, and the counters."""
    saved, stats = folder / "logits", folder / "stats.json"
    variables = {**SIMULATED, "GGML_BACKEND_PATH": build.plugin, "HEXATILE_STATS": stats, **variables}
    text = ("-f", ROOT / "LICENSE", "-c", 20, "-b", 20, "-ub", 18, "--chunks", 2, "-t", 2, "--no-warmup")
    command = (build.llama / "llama-perplexity", "-m", model, *text, "--save-all-logits", saved)
    finished = succeeded(run(*command, *(options or ("-dev", "HTP0")), variables=variables))
    return saved.read_bytes(), json.loads(stats.read_text()), finished.stderr


@pytest.fixture(scope="module")
def deep(build: Build) -> Path:
    path = build.models / "deep.gguf"
    succeeded(run(build.folder / "bin/make-model", "llama", "q4_0", path, 12))
    return path


def test_remapping_changes_no_bit(build: Build, deep: Path, tmp_path: Path) -> None:
    windows: Variables = {"HEXATILE_WINDOW_KIB": str(WINDOW_KIB)}
    roomy, once, _ = logits(build, deep, tmp_path, windows)
    small: Variables = {**windows, "HEXATILE_SIM_FAULT": f"address-space={8 * WINDOW_KIB}K"}
    cramped, often, _ = logits(build, deep, tmp_path, small)
    assert cramped == roomy
    assert often["npu"]["mapped_bytes"] > 2 * once["npu"]["mapped_bytes"]
    assert often["npu"]["mapped_ahead_bytes"] > once["npu"]["mapped_bytes"]
    assert (often["matmuls"]["cpu"], often["npu"]["faults"]) == (0, 0)


def test_logits_larger_than_a_window_change_no_bit(build: Build, tmp_path: Path) -> None:
    """Gemma soft-caps them. Eight tokens' logits fill a window, and llama-perplexity asks for ten."""
    model = build.model("gemma4")
    on_hvx: Variables = {"HEXATILE_SIM_FAULT": "no-hmx"}
    ten = ("-dev", "HTP0", "-ub", 20)
    whole, few, _ = logits(build, model, tmp_path, on_hvx, *ten)
    split, more, _ = logits(build, model, tmp_path, {**on_hvx, "HEXATILE_WINDOW_KIB": "16"}, *ten)
    assert split == whole
    assert more["matmuls"]["hvx"] > few["matmuls"]["hvx"]


def test_sessions_share_the_layers_and_change_no_bit(build: Build, deep: Path, tmp_path: Path) -> None:
    alone, _, _ = logits(build, deep, tmp_path, {})
    split, _, log = logits(build, deep, tmp_path, {"HEXATILE_SESSIONS": "3"}, "-dev", "HTP0,HTP1,HTP2", "-v")
    assert split == alone
    assert all(f"HTP{session} model buffer" in log for session in range(3))


def test_sessions_report_the_memory_once_between_them(build: Build) -> None:
    def totals(sessions: int) -> list[int]:
        variables: Variables = {
            **SIMULATED,
            "GGML_BACKEND_PATH": build.plugin,
            "HEXATILE_SESSIONS": str(sessions),
        }
        listed = succeeded(run(build.llama / "llama-completion", "--list-devices", variables=variables))
        lines = [line for line in listed.stdout.splitlines() if "HTP" in line]
        return [int(line.rsplit("(", 1)[1].split()[0]) for line in lines]

    (whole,) = totals(1)
    assert whole == int(Path("/proc/meminfo").read_text().split()[1]) // 1024
    assert totals(2) == [whole // 2] * 2
    assert len(totals(6)) == 4  # the chip grants no more


@pytest.mark.parametrize(("architecture", "kib"), [("llama", 320), ("gpt-oss", 512)])
def test_tensors_beyond_the_drivers_limit_hold_the_bound(
    build: Build, tmp_path: Path, architecture: str, kib: int
) -> None:
    stats = tmp_path / "stats.json"
    command = (build.folder / "bin/check-accuracy", build.model(architecture, "f32"), "--tokens", 24)
    commands = []
    for limit in ({}, {"HEXATILE_WINDOW_KIB": str(kib), "HEXATILE_SIM_FAULT": f"buffer-limit={kib}K"}):
        succeeded(
            run(*command, "--ubatch", "1,12", variables={**SIMULATED, "HEXATILE_STATS": stats, **limit})
        )
        commands.append(json.loads(stats.read_text())["commands"])
    assert commands[1] > commands[0]


def test_a_521_mb_output_layer_runs_on_the_npu_under_a_cap_of_256_mib(build: Build, tmp_path: Path) -> None:
    stats = tmp_path / "stats.json"
    options = (
        "--simulate",
        "sm8850",
        "--compute",
        "npu",
        "--sim-fault",
        "buffer-limit=256M",
        "--stats",
        stats,
    )
    generate = ("-p", "H", "-n", 1, "-no-cnv", "-c", 256, "-ub", 8, "--no-warmup", "-lv", 4)
    log = succeeded(run(build.tool, "run", build.sparse_model("qwen35-4b", 4), *options, *generate)).stderr
    assert "CPU backend:" not in log
    assert json.loads(stats.read_text())["dma"]["read_bytes"] > 2560 * 248320 * 210 // 256


def test_a_step_of_a_mixture_of_experts_reads_only_the_weights_in_use(build: Build, tmp_path: Path) -> None:
    model = build.sparse_model("olmoe-1b-7b", 1, "q4_0")

    def bytes_read(tokens: int) -> int:
        options = ("--simulate", "sm8650", "--compute", "npu", "--stats", tmp_path / "stats.json", "-c", 256)
        generate = ("-p", "H", "-n", tokens, "-no-cnv", "--ignore-eos", "--no-warmup", "-ub", 8)
        succeeded(run(build.tool, "run", model, *options, *generate))
        traffic = json.loads((tmp_path / "stats.json").read_text())["sim"]
        return int(traffic["dma_read_bytes"] + traffic["cache_read_bytes"])

    in_use = build.plan(model)["decode"]["bytes_per_token"]
    assert 0.99 * in_use <= bytes_read(2) - bytes_read(1) <= 1.05 * in_use
