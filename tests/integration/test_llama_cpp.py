"""Unmodified llama.cpp programs, Python and the tool, each with the real plugin."""

import json
import re
import sys
from pathlib import Path

import pytest
from harness import ENGINES, ROOT, Build, Finished, Variables, run, succeeded, units_used

GENERATE = ("-p", "Hello", "-n", 8, "-c", 256, "-t", 2, "--temp", 0, "--ignore-eos")


def run_on_device(build: Build, engine: str, program: str, *arguments: object) -> Finished:
    stats = build.models / f"{program}-{engine}.json"
    variables = {**ENGINES[engine], "HEXATILE_STATS": stats}
    finished = succeeded(build.run_llama(program, "-v", *arguments, variables=variables))
    splits = re.findall(r"splits = (\d+)(?: \(with bs=\d+\), (\d+))?", finished.stdout + finished.stderr)
    assert max(int(count) for counts in splits for count in counts if count) <= 2
    assert units_used(stats)
    assert units_used(stats) <= ({"cpu"} if engine == "cpu" else {"hvx", "hmx"})
    return finished


def perplexity(finished: Finished) -> float:
    (value,) = re.findall(r"Final estimate: PPL = ([\d.]+)", finished.stdout + finished.stderr)
    return float(value)


@pytest.mark.parametrize("engine", ["cpu", "native"])
class TestStockPrograms:
    def test_cli(self, build: Build, engine: str) -> None:
        assert "Generation:" in run_on_device(build, engine, "llama-cli", "-st", *GENERATE).stdout

    def test_bench(self, build: Build, engine: str) -> None:
        finished = run_on_device(
            build, engine, "llama-bench", "-p", 32, "-n", 4, "-r", 1, "-t", 2, "-o", "json"
        )
        rows = json.loads(finished.stdout)
        assert [(row["devices"], row["avg_ts"] > 0) for row in rows] == [("HTP0", True)] * 2

    def test_perplexity(self, build: Build, engine: str) -> None:
        text = ("-f", ROOT / "LICENSE", "-c", 64, "-b", 128, "--chunks", 2, "-t", 2)
        # The plugin is loaded all the same: without it llama.cpp may exit before it has printed the result.
        stats = build.models / "idle.json"
        theirs = succeeded(
            build.run_llama("llama-perplexity", "-ngl", 0, *text, variables={"HEXATILE_STATS": stats})
        )
        assert not units_used(stats)
        ours = run_on_device(build, engine, "llama-perplexity", *text)
        assert perplexity(ours) == pytest.approx(perplexity(theirs), rel=0.03)


def refusal(build: Build, variables: Variables) -> str:
    finished = build.run_llama("llama-cli", "-st", *GENERATE, variables=variables)
    assert finished.returncode == 1
    return finished.stderr


@pytest.mark.skipif(any(Path("/dev").glob("*rpc*")), reason="this machine may have an NPU")
def test_insisting_on_a_missing_npu_fails(build: Build) -> None:
    assert "FastRPC" in refusal(build, {"HEXATILE_COMPUTE": "npu"})
    finished = run(build.tool, "run", build.model(), "--compute", "npu", *GENERATE)
    assert (finished.returncode, finished.stderr.count("\n")) == (5, 1)


def test_a_wrong_variable_fails(build: Build) -> None:
    assert "sm8650" in refusal(build, {"HEXATILE_SIMULATE": "sm1"})


def test_the_npu_is_opened_once_and_not_for_help(build: Build) -> None:
    # Each opening under this fault logs one line.
    variables = {"HEXATILE_SIMULATE": "sm8650", "HEXATILE_SIM_FAULT": "bad-hmx"}
    for arguments, openings in [(("--help",), 0), (("--version",), 0), (("-no-cnv", *GENERATE), 1)]:
        finished = succeeded(build.run_llama("llama-completion", *arguments, variables=variables))
        assert finished.stderr.count("failed its self-test") == openings, arguments


def test_python_can_load_the_plugin(build: Build) -> None:
    """ctypes keeps each library's symbols to itself, and the plugin's caller is not ggml."""
    program = """
import ctypes as c, sys
ggml, plugin = map(c.CDLL, sys.argv[1:])
plugin.ggml_backend_init.restype = ggml.ggml_backend_reg_dev_get.restype = c.c_void_p
ggml.ggml_backend_dev_name.restype = c.c_char_p
device = ggml.ggml_backend_reg_dev_get(c.c_void_p(plugin.ggml_backend_init()), c.c_size_t(0))
print(ggml.ggml_backend_dev_name(c.c_void_p(device)).decode())
"""
    ggml = next(build.llama.parent.glob("lib*/**/libggml-base.so"))
    # An unpacked llama.cpp needs its own C library.
    loader = [
        word for file in ggml.parent.glob("ld-linux-*") for word in (file, "--library-path", ggml.parent)
    ]
    assert succeeded(run(*loader, sys.executable, "-c", program, ggml, build.plugin)).stdout == "HTP0\n"


@pytest.mark.parametrize(
    ("flags", "named", "unit"),
    [(["--compute", "cpu"], "CPU", "cpu"), (["--simulate", "sm8750", "--compute", "npu"], "simulat", "hvx")],
)
def test_the_tool_names_the_engine_that_runs(
    build: Build, tmp_path: Path, flags: list[str], named: str, unit: str
) -> None:
    stats = tmp_path / "stats.json"
    finished = succeeded(run(build.tool, "run", build.model(), *flags, "--stats", stats, *GENERATE))
    assert re.fullmatch(rf"hexatile: running on HTP0 \(.*{named}.*\)", finished.stderr.strip())
    assert len(finished.stdout.strip()) >= 8
    assert unit in units_used(stats)


def test_the_tool_reads_a_prompt_from_a_pipe(build: Build) -> None:
    command = (build.tool, "run", build.model())
    piped = succeeded(run(*command, *GENERATE[2:], stdin="Hello\n"))
    assert piped.stdout == succeeded(run(*command, *GENERATE)).stdout
