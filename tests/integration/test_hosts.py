"""The plugin in hosts that are not the one it was built with. other_hosts.py has real ones."""

import re

import pytest
from harness import ROOT, Build, Finished, Variables, run, succeeded


def run_host(build: Build, variables: Variables) -> Finished:
    preload = {"LD_PRELOAD": build.folder / "lib/libother-ggml.so"}
    return run(build.folder / "bin/ggml-host", build.plugin, variables={**preload, **variables})


def test_the_plugin_is_tied_to_no_ggml(build: Build) -> None:
    symbols = succeeded(run("llvm-nm-22", "--dynamic", "--format=posix", build.plugin)).stdout
    assert re.findall(r"^(ggml_\w+ .)", symbols, re.MULTILINE) == ["ggml_backend_init T"]
    needed = succeeded(run("llvm-readobj-22", "--needed-libs", build.plugin)).stdout
    assert "ggml" not in needed.partition("NeededLibraries")[2]
    # These constants would be those of the ggml that it was built with.
    sources = "".join(path.read_text() for path in (ROOT / "src/ggml").iterdir())
    assert set(re.findall(r"GGML_(?:\w+_)?OP_(?!PARAMS|POOL_MAX)\w+|GGML_TYPE_COUNT", sources)) == {
        "GGML_OP_NONE"
    }


def test_a_newer_ggml_that_passes_the_checks_is_used(build: Build) -> None:
    finished = succeeded(run_host(build, {"OTHER_GGML_VERSION": "1.120.3"}))
    assert "ggml 1.120.3 is newer" in finished.stderr
    assert "hexatile:" not in succeeded(run_host(build, {})).stderr


@pytest.mark.parametrize(
    ("version", "change", "cause"),
    [
        ("0.11.1", "", "update the program"),
        ("2.0.0", "api", "backend API is version 9"),
        ("2.0.0", "backend", "backend tables have changed"),
        ("2.0.0", "buffer", "buffers have changed"),
        ("2.0.0", "tensor", "tensors or graphs have changed"),
        ("2.0.0", "graph", "tensors or graphs have changed"),
    ],
)
def test_another_ggml_is_declined_with_both_versions(
    build: Build, version: str, change: str, cause: str
) -> None:
    finished = run_host(build, {"OTHER_GGML_VERSION": version, "OTHER_GGML_CHANGE": change})
    assert finished.returncode == 1
    assert re.search(
        rf"knows ggml 0\.12 to \d+\.\d+, but the program uses ggml {version}: .*{cause}", finished.stderr
    )
    assert "the plugin did not load" in finished.stderr


def test_a_taken_name_gives_way(build: Build) -> None:
    preload = {"LD_PRELOAD": build.folder / "lib/libother-ggml.so", "OTHER_GGML_CHANGE": "name"}
    variables = {"GGML_BACKEND_PATH": build.plugin, **preload}
    finished = succeeded(run(build.llama / "llama-bench", "--list-devices", variables=variables))
    assert "HXT0: Hexatile" in finished.stdout
    assert "--device HXT0" in finished.stderr


def test_a_program_links_the_plugin_and_its_options_override_variables(build: Build) -> None:
    finished = run(build.folder / "bin/ggml-host-linked", variables={"HEXATILE_COMPUTE": "cpu"})
    assert "v79" in succeeded(finished).stdout
