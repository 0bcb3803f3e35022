"""Compares `hexatile plan` with the peak memory of `hexatile serve`, over loading and 50 requests.

usage: measure_memory.py MODEL [ARGUMENTS OF BOTH COMMANDS]

What counts is what the system cannot reclaim: the process's anonymous pages, and the whole of each driver
buffer, which a real driver pins. The simulator's DSP process and its planes of cache state do not.

The bound is 128 MiB plus 1.05 times the weights, cache and compute buffers that llama.cpp logs. Under
--simulate, `--prefill cpu --decode cpu` saves time and computes in the same buffers.
"""

import random
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, Build
from server import serving

MIB = 1 << 20
REQUESTS = 50
# The host's view is the mapping at offset 0.
DRIVER_BUFFER = re.compile(r"^(\w+)-(\w+) rw-s 0+ \S+ (\d+) +/memfd:hexatile-rpcmem", re.MULTILINE)


def unreclaimable_bytes(pid: int) -> int:
    anonymous = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    mappings = DRIVER_BUFFER.findall(Path(f"/proc/{pid}/maps").read_text())
    buffers = {inode: int(end, 16) - int(start, 16) for start, end, inode in mappings}
    return (int(anonymous[1]) * 1024 if anonymous else 0) + sum(buffers.values())


@contextmanager
def sampling(pid: int) -> Iterator[list[int]]:
    samples: list[int] = []
    done = threading.Event()

    def sample() -> None:
        with suppress(OSError):
            while not done.wait(0.01):
                samples.append(unreclaimable_bytes(pid))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


@dataclass(frozen=True)
class Measurement:
    plan: Any
    loading_peak: int
    peak: int
    log: str

    @property
    def error(self) -> float:
        return float(self.plan["memory_bytes"] / self.peak - 1)

    @property
    def bound(self) -> float:
        """From the sizes that llama.cpp logs, and not from the plan."""
        return 128 * MIB + 1.05 * sum(self.allocated(kind) for kind in ("model", "KV", "RS", "compute"))

    def allocated(self, kind: str, device: str = r"(?!CPU_Mapped)\S+") -> float:
        sizes = re.findall(rf" {device} +{kind} buffer size = +([\d.]+) MiB", self.log)
        return sum(map(float, sizes)) * MIB


def measure(
    build: Build, *arguments: object, requests: int = REQUESTS, longest: int | None = None
) -> Measurement:
    """Every slot gets a prompt of `longest` tokens, by default a little over a batch. The rest are short."""
    plan = build.plan(*arguments)
    words = random.Random(1)
    with serving(build, *arguments, "-lv", 4) as server, sampling(server.process.pid) as samples:
        server.wait_until_ready()
        loading_peak = max(samples)
        for index in range(requests):
            length = (longest or plan["batch"] + 8) if index < plan["slots"] else words.randint(2, 8)
            server.complete([words.randrange(3, 300) for _ in range(length)])
        return Measurement(plan, loading_peak, max(samples), server.log.read_text(errors="replace"))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    result = measure(Build(ROOT / "build", ROOT / ".deps/llama/bin", Path()), *sys.argv[1:])
    figures = {
        "planned": result.plan["memory_bytes"],
        "peak": result.peak,
        "loading": result.loading_peak,
        "bound": result.bound,
    }
    print(
        ", ".join(f"{name} {size / MIB:.0f} MiB" for name, size in figures.items())
        + f", error {result.error:+.1%}"
    )


if __name__ == "__main__":
    main()
