"""The NPU's figures: llama.cpp's own graphs, on the shipped DSP libraries, under the emulator's clock."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A model's time is a weighted sum of the times of shorter ones: (name for make-model, layers, weight).
Terms = list[tuple[str, int, float]]


def extrapolated(name: str, few: int, more: int, layers: int) -> Terms:
    steps = (layers - few) / (more - few)
    return [(name, few, 1 - steps), (name, more, steps)]


MODELS: dict[str, Terms] = {
    "Llama-3.2-1B": extrapolated("llama-3.2-1b", 1, 3, 16),
    "Qwen3-4B": extrapolated("qwen3-4b", 1, 3, 36),
    "Qwen3.5-0.8B": extrapolated("qwen35-0.8b", 4, 8, 24),
    # Three periods of five layers have a cache of their own, and four share one.
    "Gemma 4 E2B": [("gemma4-e2b", 5, -5), ("gemma4-e2b-unshared", 10, 2), ("gemma4-e2b", 10, 4)],
    "LFM2-1.2B": extrapolated("lfm2-1.2b", 3, 11, 16),
    "OLMoE-1B-7B": extrapolated("olmoe-1b-7b", 1, 2, 16),
}

# Others' measurements of silicon, as prefill / decode tokens a second. docs/speed.md gives their sources.
PUBLISHED = {
    ("Llama-3.2-1B", "sm8850"): ("890 / 64.6", "4232 / 74.4"),
    ("Qwen3-4B", "sm8750"): ("535 / 18.1", "1951 / 24.9"),
    ("Qwen3-4B", "sm8850"): ("690 / 21.6", "2639 / 28.8"),
    ("Qwen3-4B", "x1e80100"): ("345 / 12.5", "1310 / 21.8"),
    ("Qwen3.5-0.8B", "sm8850"): ("3477 / -", ""),
    ("Gemma 4 E2B", "sm8750"): ("1686 / 28.9", ""),
    ("Gemma 4 E2B", "sm8850"): ("1894 / 33.7", ""),
    ("Gemma 4 E2B", "x1e80100"): ("902 / 22.0", ""),
    ("LFM2-1.2B", "sm8750"): ("3175 / 35.6", ""),
}

# Microseconds: "us" by the clock, and the floors "dram_us", "hmx_us" and "integer_hmx_us".
Times = dict[str, float]

# The output layer is slow to emulate, so it is cut to this many rows, and the rest of it is timed only once.
SHORT_VOCABULARY = 1024


@dataclass(frozen=True)
class Bench:
    build: Path
    weights: str
    cache: str
    precision: str
    steps: list[str]

    def run(self, *command: object, **variables: str) -> str:
        words = [str(self.build / "bin" / str(command[0])), *map(str, command[1:])]
        finished = subprocess.run(
            words, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        if finished.returncode != 0:
            sys.exit(f"{' '.join(words)}: {finished.stderr}")
        return finished.stdout

    def model(self, name: str, layers: int, *vocabulary: int) -> Path:
        """Generates the file unless it is there, and for a short vocabulary its KV cache at each depth."""
        stem = "-".join(map(str, (name, layers, *vocabulary, self.weights)))
        path = self.build / "models" / f"{stem}.gguf"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            self.run("make-model", name, self.weights, path, layers, *vocabulary)
        for depth in {step.split("@")[1] for step in self.steps} - {"0"}:
            if vocabulary and not Path(f"{path}.{self.cache}.{depth}").exists():
                self.run("time-graphs", path, self.cache, f"save@{depth}", HEXATILE_COMPUTE="cpu")
        return path

    def files(self, terms: Terms) -> tuple[list[Path], Path]:
        """Each term's model with a short vocabulary, and the first's with its own."""
        short = [self.model(name, layers, SHORT_VOCABULARY) for name, layers, _ in terms]
        return short, self.model(*terms[0][:2])

    def emulate(self, model: Path, chip: str, steps: set[str]) -> dict[str, Times]:
        emulated = {"HEXATILE_COMPUTE": "npu", "HEXATILE_SIMULATE": chip, "HEXATILE_SIM_ENGINE": "emulator"}
        emulated["HEXATILE_PRECISION"] = self.precision
        lines = self.run("time-graphs", model, self.cache, *sorted(steps), **emulated).splitlines()
        return {row.pop("step"): row for row in map(json.loads, lines)}

    def times(self, terms: Terms, chip: str) -> dict[str, Times]:
        short, whole = self.files(terms)
        outputs = {output_step(step) for step in self.steps}
        parts = [
            self.emulate(path, chip, {*self.steps, *(outputs if path == short[0] else ())}) for path in short
        ]
        with_output = self.emulate(whole, chip, outputs)

        def total(step: str, key: str) -> float:
            layers = sum(weight * part[step][key] for (_, _, weight), part in zip(terms, parts, strict=True))
            return layers + with_output[output_step(step)][key] - parts[0][output_step(step)][key]

        return {step: {key: total(step, key) for key in parts[0][step]} for step in self.steps}


def output_step(step: str) -> str:
    """The cheapest step with as many rows of logits."""
    batch = step.split("@")[0]
    _, times, sequences = batch.partition("x")
    return f"{batch}@0" if batch.endswith("+") else f"1{times}{sequences}@0"


def tokens_of(step: str) -> int:
    tokens, _, sequences = step.split("@")[0].rstrip("+").partition("x")
    return int(tokens) * int(sequences or 1)


def cell(step: str, times: Times, integer: bool) -> str:
    """Tokens a second, and in brackets the limit that DRAM or HMX's products set."""
    hmx = 2 * times["integer_hmx_us"] if integer else times["hmx_us"]  # a token is two planes of bytes
    floor = max(times["dram_us"], hmx if tokens_of(step) > 16 else 0)
    if times["us"] < floor:
        sys.exit(f"{step} is modelled faster than its floor: {times}")
    speed, limit = (1e6 * tokens_of(step) / us for us in (times["us"], floor))
    return f"{speed:.0f} ({limit:.0f})" if speed >= 200 else f"{speed:.1f} ({limit:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--chips", nargs="+", default=["sm8550", "sm8750", "sm8850"])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS, metavar="MODEL")
    parser.add_argument(
        "--steps", nargs="+", default=["512@0", "512@4096", "1@0", "1@4096"], help="TOKENS@DEPTH"
    )
    parser.add_argument("--weights", default="q4_0_mix", help="a format of make-model")
    parser.add_argument("--cache", default="q8_0", choices=["f16", "q8_0"])
    parser.add_argument("--precision", default="auto", choices=["auto", "high", "fast"])
    parser.add_argument("--json", type=Path, help="also write the microseconds here")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    bench = Bench(options.build.resolve(), options.weights, options.cache, options.precision, options.steps)
    for model in options.models:
        bench.files(MODELS[model])

    print("Tokens a second at TOKENS@DEPTH: modelled by the clock, not measured. Limits are in brackets.")
    print(f"The cache is {options.cache}, and the precision is {options.precision}.")
    print("The last two columns are others' measurements of silicon, as prefill / decode.\n")
    header = ["Model", "Chip", *options.steps, "ggml-hexagon", "QAIRT"]
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    rows = [(model, chip) for model in options.models for chip in options.chips]
    results = {}
    with ThreadPoolExecutor(options.jobs) as pool:
        for row, times in zip(
            rows, pool.map(lambda row: bench.times(MODELS[row[0]], row[1]), rows), strict=True
        ):
            cells = [cell(step, times[step], integer=options.precision != "high") for step in options.steps]
            print("| " + " | ".join([*row, *cells, *PUBLISHED.get(row, ("", ""))]) + " |", flush=True)
            results[" on ".join(row)] = times
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
