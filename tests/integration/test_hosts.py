"""The plugin in hosts that are not the one it was built for."""

import re

from harness import Build, Finished, Variables, run, succeeded


def list_devices(build: Build, variables: Variables) -> Finished:
    host = {"GGML_BACKEND_PATH": build.plugin, "LD_PRELOAD": build.folder / "lib/libother-ggml.so"}
    return succeeded(run(build.llama / "llama-bench", "--list-devices", variables={**host, **variables}))


def test_another_ggml_is_declined_with_both_versions(build: Build) -> None:
    finished = list_devices(build, {"OTHER_GGML_VERSION": "0.120.3"})
    assert re.search(r"built for ggml \d+\.\d+, but the program uses ggml 0\.120\.3", finished.stderr)
    assert "Hexatile" not in finished.stdout


def test_a_taken_name_gives_way(build: Build) -> None:
    finished = list_devices(build, {})
    assert "HXT0: Hexatile" in finished.stdout
    assert "--device HXT0" in finished.stderr
