"""Our device behind llama.cpp's RPC server, on loopback. `make test-peer` runs this."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import ENGINES, ROOT, run, succeeded

PEER = ROOT / ".deps/peer/bin"
PLUGIN = ROOT / "build-peer/lib/libggml-hexatile.so"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
