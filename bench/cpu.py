"""The CPU engine against llama.cpp's CPU backend: medians of interleaved runs of one llama-bench."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Row:
    title: str
    model: str
    format: str
    cache: str = "f16"
    depth: int = 0


ROWS = {
    "q4_0": Row("Llama-3.2-1B, Q4_0", "llama-3.2-1b", "q4_0_mix"),
    "q4_k_m": Row("Llama-3.2-1B, Q4_K_M", "llama-3.2-1b", "q4_k_m"),
    "olmoe": Row("OLMoE-1B-7B, Q4_0", "olmoe-1b-7b", "q4_0_mix"),
    "depth": Row("Llama-3.2-1B, Q4_0, depth 4096, Q8_0 cache", "llama-3.2-1b", "q4_0_mix", "q8_0", 4096),
}


@dataclass
class Side:
    """What one side measured on one row, in tokens a second."""

    engine: str = ""
    speeds: dict[str, list[float]] = field(default_factory=dict)


def run(command: list[str], environment: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{' '.join(command)} failed:\n{error.stderr}")
    except OSError as error:
        sys.exit(f"{error}: run this through `make bench`")


def model_file(row: Row, options: argparse.Namespace) -> Path:
    layers = [str(options.layers)] if options.layers else []
    path = Path(options.models, "-".join([row.model, row.format, *layers]) + ".gguf")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        print(f"Writing {path}", file=sys.stderr)
        run([str(options.tools / "make-model"), row.model, row.format, str(path), *layers])
    return path


def measure(row: Row, ours: bool, side: Side, options: argparse.Namespace) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"}
    if ours:
        environment |= {"GGML_BACKEND_PATH": str(options.plugin.resolve()), "HEXATILE_COMPUTE": "cpu"}
    flags = {
        "-m": model_file(row, options),
        "-dev": "HTP0" if ours else "none",
        "-p": options.prompt,
        "-n": options.generate,
        "-d": row.depth,
        "-t": options.threads,
        "-fa": 1,
        "-ctk": row.cache,
        "-ctv": row.cache,
        "-r": 1,
        "-o": "json",
    }
    result = run(
        [str(options.llama_bench), *(str(word) for pair in flags.items() for word in pair)], environment
    )
    for test in json.loads(result.stdout):
        side.speeds.setdefault("prefill" if test["n_prompt"] else "decode", []).append(test["avg_ts"])
        variant = re.search(r"libggml-cpu-(\w+)", result.stderr)
        peer = f"llama.cpp build {test['build_number']}, CPU backend {variant[1] if variant else 'as built'}"
        side.engine = test["gpu_info"] if ours else f"{peer}, on {test['cpu_info']}"


def compare(row: Row, options: argparse.Namespace) -> tuple[Side, Side]:
    ours, peer = Side(), Side()
    for turn in range(options.rounds):
        print(f"{row.title}: round {turn + 1} of {options.rounds}", file=sys.stderr)
        # Each side goes first in turn, so that drift favours neither.
        for side in (ours, peer) if turn % 2 == 0 else (peer, ours):
            measure(row, side is ours, side, options)
    return ours, peer


def summary(speeds: list[float]) -> str:
    return f"{statistics.median(speeds):.1f} ({min(speeds):.1f}-{max(speeds):.1f})"


def print_table(results: dict[str, tuple[Side, Side]], options: argparse.Namespace) -> None:
    ours, peer = next(iter(results.values()))
    layers = f", {options.layers} layers only" if options.layers else ""
    print(f"Ours: {ours.engine}\nPeer: {peer.engine}")
    print(f"Tokens/s, median (range) of {options.rounds} rounds: {options.threads} threads, flash attention,")
    print(f"random weights{layers}, {options.prompt} tokens of prefill, {options.generate} of decode.\n")
    print("| Model | Phase | Hexatile | llama.cpp | Ratio |\n|---|---|---|---|---|")
    for name, (ours, peer) in results.items():
        for phase, speeds in ours.speeds.items():
            theirs = peer.speeds[phase]
            ratio = statistics.median(speeds) / statistics.median(theirs)
            print(f"| {ROWS[name].title} | {phase} | {summary(speeds)} | {summary(theirs)} | {ratio:.2f}x |")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", action="append", choices=ROWS, help="may be repeated (default: all)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--prompt", type=int, default=512, help="tokens of prefill; 0 skips it")
    parser.add_argument("--generate", type=int, default=64, help="tokens of decode; 0 skips it")
    parser.add_argument("--layers", type=int, help="shorten the models, for a quick look")
    parser.add_argument("--json", type=Path, help="also write every sample here")
    parser.add_argument("--llama-bench", type=Path, default=ROOT / ".deps/peer/bin/llama-bench")
    parser.add_argument("--plugin", type=Path, default=ROOT / "build-peer/lib/libggml-hexatile.so")
    parser.add_argument("--tools", type=Path, default=ROOT / "build/bin", help="the folder of make-model")
    parser.add_argument("--models", type=Path, default=ROOT / "build/models", help="kept between runs")
    options = parser.parse_args()
    if min(options.rounds, options.threads, options.prompt + options.generate) < 1:
        parser.error("there must be at least one round, one thread and one token")
    return options


def main() -> None:
    options = parse_options()
    results = {name: compare(ROWS[name], options) for name in options.row or ROWS}
    print_table(results, options)
    if options.json:
        samples = {
            name: {"ours": asdict(ours), "peer": asdict(peer)} for name, (ours, peer) in results.items()
        }
        options.json.write_text(json.dumps(samples, indent=2) + "\n")


if __name__ == "__main__":
    main()
