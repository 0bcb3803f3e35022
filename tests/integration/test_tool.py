"""The hexatile command, against a stand-in llama.cpp that prints what it was given."""

import json
import os
import pty
import re
import resource
import shutil
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from harness import Build, Finished, Variables, assert_refused, run, succeeded, values

STAND_IN = """#!{python} -IS
import json, os, sys
if sys.argv[1:] == ["--list-devices"]:
    assert "HEXATILE_STATS" not in os.environ
    print("Available devices:\\n  BLAS: MKL (0 MiB, 0 MiB free)")
    for device in os.environ.get("DEVICES", "HTP0: Hexatile: a test (v73)").split(";"):
        print(f"  {{device}} (8 MiB, 4 MiB free)")
else:
    print(json.dumps({{"arguments": sys.argv, "variables": dict(os.environ)}}))
"""


@dataclass(frozen=True)
class Tool:
    """An installation of the tool, with llama.cpp beside it."""

    program: Path
    model: Path

    def run(self, *arguments: object, variables: Variables | None = None) -> Finished:
        return run(self.program, "run", *arguments, variables=variables)

    def launched(self, *arguments: object, variables: Variables | None = None) -> Any:
        return json.loads(succeeded(self.run(*arguments, variables=variables)).stdout)


@pytest.fixture(scope="module")
def tool(build: Build, tmp_path_factory: pytest.TempPathFactory) -> Tool:
    folder = tmp_path_factory.mktemp("an installation")
    for name in ("llama-cli", "llama-completion", "llama-server"):
        (folder / name).write_text(STAND_IN.format(python=sys.executable))
        (folder / name).chmod(0o755)
    (folder / build.plugin.name).touch()
    return Tool(Path(shutil.copy(build.tool, folder)), build.model())


def test_version_and_help(tool: Tool) -> None:
    assert re.fullmatch(r"hexatile \d+\.\d+\.\d+\n", succeeded(run(tool.program, "--version")).stdout)
    text = succeeded(tool.run("--help")).stdout
    assert all(part in text for part in ("Examples:", "Exit codes:", "--simulate", "sm8650"))
    assert run(tool.program).returncode == 2
    assert_refused(run(tool.program, "walk"), 2, "walk")


def test_only_our_devices_are_selected_and_named(tool: Tool) -> None:
    devices = "Vulkan0: a GPU;HTP0: Hexagon;HXT0: Hexatile: a test (v73);HXT1: Hexatile: a test (v73)"
    finished = succeeded(tool.run(tool.model, "-p", "hi", variables={"DEVICES": devices}))
    assert finished.stderr == "hexatile: running on HXT0,HXT1 (Hexatile: a test (v73))\n"
    launched = json.loads(finished.stdout)
    assert values(launched["arguments"], "--device") == ["HXT0,HXT1"]
    assert launched["variables"]["GGML_BACKEND_PATH"] == str(tool.program.parent / "libggml-hexatile.so")


def test_gpu_is_llama_cpps_own(tool: Tool) -> None:
    launched = tool.launched(tool.model, "--compute", "GPU", variables={"DEVICES": "Vulkan0: a GPU"})
    assert values(launched["arguments"], "--device") == ["Vulkan0"]
    assert "GGML_BACKEND_PATH" not in launched["variables"]
    assert_refused(tool.run(tool.model, "--compute", "gpu"), 5, "no GPU")


def test_one_gpu_is_not_used_through_two_backends(tool: Tool) -> None:
    devices = "HTP0: Hexagon;Vulkan0: Adreno;GPUOpenCL: Adreno"
    arguments = tool.launched(tool.model, "--compute", "gpu", variables={"DEVICES": devices})["arguments"]
    assert values(arguments, "--device") == ["GPUOpenCL"]
    assert not {"--override-tensor", "--cache-type-k", "--fit"} & set(arguments)


@pytest.mark.parametrize(("command", "program"), [("serve", "llama-server"), ("run", "llama-completion")])
def test_launching_follows_the_plan(build: Build, tool: Tool, command: str, program: str) -> None:
    given = (build.sparse_model("gemma3-12b"), "--simulate", "sm8850", "--ram", "12G")
    devices = ";".join(f"HTP{index}: Hexatile: a test" for index in range(3))
    launched = json.loads(
        succeeded(run(tool.program, command, *given, variables={"DEVICES": devices})).stdout
    )
    planned = build.plan(*given, "--for", command)["command"]
    assert Path(launched["arguments"][0]).name == program
    assert launched["variables"]["HEXATILE_SESSIONS"] == planned["variables"]["HEXATILE_SESSIONS"] == "3"
    for option in ("--device", "--tensor-split", "--ctx-size", "--ubatch-size", "--override-tensor"):
        assert values(launched["arguments"], option) == values(planned["arguments"], option) != []
    assert values(launched["arguments"], "--host") == (["127.0.0.1"] if command == "serve" else [])


@pytest.mark.parametrize("command", ["run", "serve"])
def test_what_cannot_fit_is_refused_unless_forced(build: Build, tool: Tool, command: str) -> None:
    given = (tool.program, command, build.sparse_model("gemma3-12b"), "--ram", "6G")
    assert_refused(run(*given), 6, "What would fit: a model of")
    forced = succeeded(run(*given, "--force"))
    assert "may freeze" in forced.stderr
    assert "--force" not in json.loads(forced.stdout)["arguments"]


@pytest.mark.parametrize(
    "prompt", ["$(id) `id` 'a' \"b\" \\n; é\n*", "--help", "-5 + 3", "[a,b]", "a=b", "--"]
)
def test_the_prompt_stays_text(tool: Tool, prompt: str) -> None:
    arguments = tool.launched(tool.model, "-p", prompt)["arguments"]
    assert values(arguments, "-p") == [prompt]
    assert {"--single-turn", "--no-escape"} <= set(arguments)


def test_other_arguments_are_passed_on_in_order(tool: Tool) -> None:
    arguments = tool.launched("-ptc", 8, tool.model, "--temp", 0, "--prompt=hi", "-n", -1, "--", "--stats")
    assert arguments["arguments"][-7:] == ["-ptc", "8", "--temp", "0", "-n", "-1", "--stats"]
    assert values(arguments["arguments"], "--model", "-p") == ["hi", str(tool.model)]
    assert values(tool.launched("-m", tool.model)["arguments"], "--model", "-m") == [str(tool.model)]


def test_a_terminal_chats_and_a_pipe_is_the_prompt(tool: Tool) -> None:
    assert values(tool.launched(tool.model)["arguments"], "-f") == ["/dev/stdin"]
    ours, terminal = pty.openpty()
    output = subprocess.check_output([tool.program, "run", tool.model], stdin=terminal, timeout=60)
    os.close(ours)
    os.close(terminal)
    arguments = json.loads(output)["arguments"]
    assert Path(arguments[0]).name == "llama-cli"
    assert "--single-turn" not in arguments


@pytest.mark.parametrize(
    ("model", "given", "variables", "expected"),
    [
        ("llama", [], {}, (["on"], ["q8_0"], ["q8_0"])),
        ("gemma4", [], {}, (["on"], ["q8_0"], ["q8_0"])),
        ("llama-head80", [], {}, (["on"], [], [])),
        ("llama", ["-fa", "off"], {}, (["off"], [], [])),
        ("llama", ["-ctk", "q4_0"], {}, (["on"], ["q4_0"], ["q8_0"])),
        ("llama", [], {"LLAMA_ARG_CACHE_TYPE_V": "f16"}, (["on"], ["q8_0"], [])),
    ],
)
def test_attention_defaults(
    build: Build, tool: Tool, model: str, given: list[str], variables: Variables, expected: object
) -> None:
    arguments = tool.launched(build.model(model), *given, variables=variables)["arguments"]
    options = [("--flash-attn", "-fa"), ("--cache-type-k", "-ctk"), ("--cache-type-v", "-ctv")]
    assert tuple(values(arguments, *names) for names in options) == expected


def test_a_flag_overrides_its_variable(tool: Tool) -> None:
    given = {"HEXATILE_SIMULATE": "wrong", "HEXATILE_SIM_ENGINE": " QEMU "}
    variables = tool.launched(tool.model, "--simulate=SM8650", "--stats", "a b", variables=given)["variables"]
    assert (variables["HEXATILE_SIMULATE"], variables["HEXATILE_STATS"]) == ("SM8650", "a b")


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("compute", "fast", "hybrid"),
        ("simulate", "sm1", "sm8650"),
        ("sim-engine", "x", "qemu"),
        ("sim-fault", "no-queue,x", "silent-queue"),
        ("sessions", "0", "auto"),
        ("sessions", "4294967297", "auto"),
        ("timeout-ms", "1s", "milliseconds"),
    ],
)
def test_a_wrong_setting_lists_the_right_ones(tool: Tool, name: str, value: str, hint: str) -> None:
    assert_refused(tool.run(tool.model, f"--{name}", value), 2, hint)
    variable = "HEXATILE_" + name.upper().replace("-", "_")
    assert_refused(tool.run(tool.model, variables={variable: value}), 2, hint)


def test_wrong_usage(tool: Tool) -> None:
    assert_refused(tool.run("-n", 8), 2, "model is required")
    assert_refused(tool.run(tool.model, "-p"), 2, "--prompt")
    assert_refused(tool.run(tool.model, "-p", ""), 2, "empty")
    assert_refused(tool.run(tool.model, "-dev", "none"), 2, "--compute")
    assert_refused(tool.run(tool.model, "-hf", "a/b"), 2, "in place of the model")


def test_a_broken_installation(tool: Tool, tmp_path: Path) -> None:
    assert_refused(tool.run(tool.model, variables={"HEXATILE_LLAMA_DIR": tmp_path}), 4, "llama-completion")
    assert_refused(tool.run(tool.model, variables={"DEVICES": "HTP0: Hexagon"}), 4, "did not load")
    assert_refused(run(shutil.copy(tool.program, tmp_path), "run", tool.model), 4, "libggml-hexatile.so")


def header(tensors: int, keys: int, rest: bytes = b"") -> bytes:
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


def text(value: bytes) -> bytes:
    return struct.pack("<Q", len(value)) + value


def test_bad_models(tool: Tool, tmp_path: Path) -> None:
    path = tmp_path / "model.gguf"
    assert_refused(tool.run(path), 3, "No such file")
    assert_refused(tool.run(tmp_path), 3, "not a file")
    whole = tool.model.read_bytes()
    cases = {b"": "not a GGUF", b"<html>" * 9: "not a GGUF", header(0, 0): "not a model"}
    cases |= {whole[:size]: "truncated" for size in (10, 24, 300, 7000, len(whole) // 2, len(whole) - 1)}
    for content, reason in cases.items():
        path.write_bytes(content)
        assert_refused(tool.run(path), 3, reason)


ABSURD_HEADERS = {
    "tensors": header(1 << 60, 1),
    "keys": header(1, 1 << 28),
    "zeros": header(100, 100),
    "key length": header(0, 1, struct.pack("<Q", 1 << 30)),
    "strings": header(0, 1, text(b"a") + struct.pack("<IIQ", 9, 8, 1 << 28)),
    "numbers": header(0, 1, text(b"a") + struct.pack("<IIQ", 9, 10, 1 << 28)),
    "alignment": header(0, 1, text(b"general.alignment") + struct.pack("<I", 8) + text(b"x")),
    "extents": header(1, 0, text(b"t") + struct.pack("<IQQIQ", 2, 1 << 40, 1 << 40, 0, 0)),
}


@pytest.mark.parametrize("name", ABSURD_HEADERS)
def test_an_absurd_header_in_a_huge_file_costs_little(tool: Tool, tmp_path: Path, name: str) -> None:
    path = tmp_path / "model.gguf"
    path.write_bytes(ABSURD_HEADERS[name])
    os.truncate(path, 8 << 30)
    assert_refused(tool.run(path), 3, "damaged header")
    path.unlink()
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 1 << 20  # KiB


def test_split_models(build: Build, tool: Tool, tmp_path: Path) -> None:
    succeeded(run(build.llama / "llama-gguf-split", "--split-max-tensors", 8, tool.model, tmp_path / "part"))
    first, second, third = sorted(tmp_path.iterdir())
    assert values(tool.launched(first)["arguments"], "--model") == [str(first)]
    assert_refused(tool.run(second), 3, "give the first")
    third.unlink()
    assert_refused(tool.run(first), 3, third.name)
