"""The NPU's figures: counts from the DSP libraries and the simulator, and the speeds that they suggest."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import count_packets
from dspcheck.disassembly import Function, disassemble
from npu_estimate import Chip, Estimator, Times, inner_loops

ROOT = Path(__file__).resolve().parent.parent
CHIPS = ["sm8550", "sm8635", "sm8650", "sm8750", "sm8845", "sm8850", "x1e80100", "qcs9075"]
STEPS = [(tokens, depth) for depth in (0, 4096) for tokens in (1, 32, 128, 512)]

# count-npu-work runs one layer, and 2048 rows of the output layer.
LAYERS = 16
OUTPUT_SLICES = 128256 / 2048
COMMANDS = [
    "norm",
    "Q, K, V",
    "RoPE Q",
    "RoPE K",
    "rotate Q",
    "rotate K",
    "rotate V",
    "store K",
    "store V",
    "attention",
    "rotate back",
    "output",
    "norm",
    "gate, up",
    "down",
]

MOST_DECODE_READS = 1.03
MOST_TILE_OPERATIONS = 1.05
MOST_TIME_OVER_HMX = 1.5

Work = dict[str, Any]


def table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


@dataclass
class Model:
    """The work of Llama-3.2-1B on one chip, by tokens and depth."""

    estimator: Estimator
    steps: dict[tuple[int, int], Work]

    def graph(self, tokens: int, depth: int) -> list[tuple[Work, float]]:
        """Each command and how often it runs. Only the last token goes through the output layer."""
        layer = self.steps[tokens, depth]["commands"][: len(COMMANDS)]
        norm, output = self.steps[1, depth]["commands"][len(COMMANDS) :]
        return [*((work, LAYERS) for work in layer), (norm, 1), (output, OUTPUT_SLICES)]

    def times(self, tokens: int, depth: int) -> Times:
        total = Times()
        for work, repeats in self.graph(tokens, depth):
            total.add(self.estimator.command(work), repeats)
        return total

    def speed(self, tokens: int, depth: int) -> str:
        times = self.times(tokens, depth)
        return f"{tokens / times.total:.0f} ({times.bound()})"

    def decode_reads(self, depth: int) -> float:
        step = self.steps[1, depth]
        return float(step["together"]["read_bytes"] / sum(work["needed_bytes"] for work in step["commands"]))

    def tile_operations(self) -> float:
        matmuls = [work for work in self.steps[512, 0]["commands"] if work["op"] == "matmul"]
        return float(
            sum(w["tile_operations"] for w in matmuls) / sum(w["least_tile_operations"] for w in matmuls)
        )


def count(build: Path, *arguments: object) -> list[Work]:
    command = [str(build / "bin" / "count-npu-work"), *map(str, arguments)]
    try:
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{error}: run this through `make bench-npu`")
    return [json.loads(line) for line in lines]


def library(build: Path, version: int) -> Path:
    return build / "lib" / f"libhexatile-htp-v{version}.so"


def report_loops(path: Path, functions: list[Function]) -> None:
    decode = {(each.format, each.tokens): each for each in count_packets.measure(path)}
    rows = []
    for function in functions:
        if match := re.search(r"expand_\w+?INS_5tiles\d(\w+?)EEEv", function.name):
            # Each tile is 16 converts to halves. A block of 256 also decodes its scales, outside this loop.
            loop = max(inner_loops(function), key=lambda cost: cost.packets)
            tiles = loop.count(r"\.hf = v\S+\.qf") / 16
            tiles = round(tiles) if tiles >= 1 else tiles
            one = decode[match[1], 1]
            rows.append(
                [match[1], one.packets, one.stalls, f"{loop.packets / tiles:g}", f"{loop.stalls / tiles:g}"]
            )
    header = ["Format", "Decode, 1 token", "Stalls", "Expansion for HMX", "Stalls"]
    table(f"Packets per 32x32 tile in {path.name}", header, sorted(rows))


def milliseconds(times: Times) -> list[str]:
    return [f"{1e3 * seconds:.2f}" for seconds in (times.hmx, times.hvx, times.dram, times.total)]


def report_times(model: Model, by_command: list[tuple[int, int]]) -> None:
    name = model.estimator.chip.name
    header = ["HMX", "HVX", "DRAM", "Estimate"]
    rows = [[*step, *milliseconds(model.times(*step)), model.speed(*step)] for step in STEPS]
    table(
        f"Estimated milliseconds for the whole graph on {name}",
        ["Tokens", "Depth", *header, "Tokens/s"],
        rows,
    )
    for tokens, depth in by_command:
        times = (model.estimator.command(work) for work, _ in model.graph(tokens, depth))
        rows = [
            [command, *milliseconds(each), each.bound()]
            for command, each in zip(COMMANDS, times, strict=False)
        ]
        table(f"One layer of {tokens} tokens at depth {depth} on {name}", ["Command", *header, "Bound"], rows)


def report_chips(models: list[Model]) -> None:
    steps = [(512, 0), (512, 4096), (1, 0), (1, 4096)]
    rows = [
        [
            chip.name,
            chip.title,
            *(model.speed(*step) for step in steps),
            "published" if chip.published else "partly assumed",
        ]
        for model in models
        for chip in [model.estimator.chip]
    ]
    header = ["Chip", "", "Prefill", "at depth 4096", "Decode", "at depth 4096", "Chip's rates"]
    table("Estimated tokens/s, and the busiest resource. Not measured", header, rows)


def report_targets(models: list[Model]) -> bool:
    rows: list[list[object]] = []
    met = True
    for model in models:
        chip = model.estimator.chip
        times = model.times(512, 0)
        graph = model.graph(1, 0)
        figures = [
            model.decode_reads(0),
            model.decode_reads(4096),
            model.tile_operations(),
            times.total / times.hmx,
        ]
        limits = [MOST_DECODE_READS, MOST_DECODE_READS, MOST_TILE_OPERATIONS, MOST_TIME_OVER_HMX]
        met = met and all(figure <= limit for figure, limit in zip(figures, limits, strict=True))
        megabytes = sum(work["read_bytes"] * repeats for work, repeats in graph) / 1e6
        rows.append(
            [
                chip.name,
                f"{megabytes:.0f}",
                *(f"{each:.3f}" for each in [*figures, times.total / times.products]),
            ]
        )
    rows.append(
        ["limit", "", MOST_DECODE_READS, MOST_DECODE_READS, MOST_TILE_OPERATIONS, MOST_TIME_OVER_HMX, ""]
    )
    header = [
        "Chip",
        "MB read per token",
        "Decode reads / needed",
        "at depth 4096",
        "Tile operations / least",
        "Prefill / HMX time",
        "Prefill / its products alone",
    ]
    table("Waste", header, rows)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument(
        "--chips", nargs="+", choices=CHIPS, default=CHIPS, help="the first is shown in detail"
    )
    parser.add_argument("--every-step", action="store_true", help="show the commands of every step")
    options = parser.parse_args()

    known = {each["name"]: Chip(**each) for each in count(options.build)}
    chips = [known[name] for name in options.chips]
    functions = {
        version: disassemble(library(options.build, version)) for version in {chip.version for chip in chips}
    }
    # Chips with the same threads and VTCM get the same plans, and so do the same work.
    counted: dict[tuple[int, int], list[Work]] = {}
    models = []
    for chip in chips:
        if (chip.threads, chip.vtcm_mib) not in counted:
            print(f"simulating {chip.name}...", file=sys.stderr)
            steps = [step for step in STEPS if chip is chips[0] or step[0] in (1, 512)]
            counted[chip.threads, chip.vtcm_mib] = count(
                options.build, chip.name, *(n for step in steps for n in step)
            )
        by_step = {(each["tokens"], each["depth"]): each for each in counted[chip.threads, chip.vtcm_mib]}
        models.append(Model(Estimator(chip, functions[chip.version]), by_step))

    print("## NPU: Llama-3.2-1B shapes, Q4_0 weights, Q8_0 cache; one simulated layer, scaled to 16")
    report_loops(library(options.build, chips[0].version), functions[chips[0].version])
    report_times(models[0], STEPS if options.every_step else [(512, 0)])
    report_chips(models)
    return 0 if report_targets(models) else 1


if __name__ == "__main__":
    sys.exit(main())
