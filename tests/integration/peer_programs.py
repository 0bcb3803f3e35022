"""The plugin in Debian's llama.cpp, and behind its RPC server. `make test-peer` runs this."""

import json
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from harness import ENGINES, ROOT, Build, Variables, clean_environment, run, succeeded, units_used
from server import free_port

PEER = ROOT / ".deps/peer/bin"
PLUGIN = {"GGML_BACKEND_PATH": ROOT / "build/lib/libggml-hexatile.so"}
GENERATE = ("-p", "Hello there", "--temp", 0, "--ignore-eos", "-no-cnv", "-c", 256, "-fa", "on", "-t", 2)


@contextmanager
def rpc_server(variables: Variables) -> Iterator[str]:
    port = free_port()
    command = [str(word) for word in (PEER / "ggml-rpc-server", "-H", "127.0.0.1", "-p", port, "-d", "HTP0")]
    server = subprocess.Popen(command, env=clean_environment({**PLUGIN, **variables}))
    try:
        while server.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield f"127.0.0.1:{port}"
        # It serves one client at a time, so by now it has written the last one's counters.
        succeeded(run(PEER / "llama-completion", "--rpc", f"127.0.0.1:{port}", "--list-devices"))
    finally:
        server.terminate()
        server.wait(60)


@pytest.mark.parametrize("engine", ["cpu", "native"])
def test_a_model_runs_in_two_splits(build: Build, tmp_path: Path, engine: str) -> None:
    variables = {**PLUGIN, **ENGINES[engine], "HEXATILE_STATS": tmp_path / "stats.json"}
    command = (PEER / "llama-completion", "-m", build.model(), "-dev", "HTP0", *GENERATE, "-n", 2, "-v")
    log = succeeded(run(*command, variables=variables)).stderr
    assert set(re.findall(r"splits = (\d+)", log)) == {"2"}
    assert units_used(tmp_path / "stats.json")


@pytest.mark.parametrize("engine", ["cpu", "native"])
def test_behind_rpc_the_text_is_the_same_and_weights_are_tiled_once(
    build: Build, tmp_path: Path, engine: str
) -> None:
    def generate(tokens: int, remote: bool) -> tuple[str, int]:
        stats = tmp_path / f"{tokens}-{remote}.json"
        variables = {**ENGINES[engine], "HEXATILE_STATS": stats}
        # RPC's graphs fuse less, so a batch might go to another unit and round differently.
        command = (PEER / "llama-completion", "-m", build.model(), *GENERATE, "-n", tokens, "-ub", 1)
        if remote:
            with rpc_server(variables) as address:
                text = succeeded(run(*command, "--rpc", address, "-dev", "RPC0")).stdout
        else:
            text = succeeded(run(*command, "-dev", "HTP0", variables={**PLUGIN, **variables})).stdout
        return text, json.loads(stats.read_text())["tiles"]["packed_bytes"]

    local = generate(24, remote=False)
    assert local[1] > build.model().stat().st_size / 2
    assert generate(24, remote=True) == local
    assert generate(2, remote=True)[1] == local[1]
