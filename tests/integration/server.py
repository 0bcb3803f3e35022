"""Runs `hexatile serve` on a free port of the loopback interface."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness import Build, clean_environment

DEADLINE_SECONDS = 600


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def ask(self, path: str, body: object = None) -> tuple[int, Any]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_SECONDS)) as connection:
            if body is None:
                connection.request("GET", path)
            else:
                connection.request("POST", path, json.dumps(body))
            response = connection.getresponse()
            return response.status, json.load(response)

    def complete(self, tokens: list[int], count: int = 1) -> Any:
        request = {"prompt": tokens, "n_predict": count, "ignore_eos": True, "temperature": 0}
        status, answer = self.ask("/completion", request)
        assert status == 200, answer
        assert answer["tokens_predicted"] == count
        return answer

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                if self.ask("/health")[0] == 200:
                    return
            time.sleep(0.05)
        raise AssertionError(self.log.read_text())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return int(spare.getsockname()[1])


@contextmanager
def serving(build: Build, *arguments: object) -> Iterator[Server]:
    """The server is still loading when it is yielded."""
    port = free_port()
    command = [str(word) for word in (build.tool, "serve", *arguments, "--port", port)]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, env=clean_environment(), stdout=log, stderr=log)
        try:
            yield Server(process, port, Path(log.name))
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
