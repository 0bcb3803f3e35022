"""The shipped DSP libraries in the emulator: that they are what runs, and what the clock says of them."""

import json
import re
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from harness import ENGINES, Build, run, succeeded

EMULATOR = ENGINES["emulator"]


def answer(build: Build, plugin: Path, stats: Path, **more: str) -> subprocess.CompletedProcess[str]:
    arguments = (
        "-p",
        "A prompt that is long enough for HMX",
        "-n",
        12,
        "--temp",
        0,
        "-no-cnv",
        "--no-warmup",
    )
    variables = {**EMULATOR, "GGML_BACKEND_PATH": plugin, "HEXATILE_STATS": stats, **more}
    return build.run_llama("llama-completion", *arguments, variables=variables)


def mend_crc(image: bytearray) -> None:
    table, sections, _, _, _, count, _, section_count = struct.unpack_from("<IIIHHHHH", image, 28)
    crc = 0
    for index in range(count):
        kind, offset, _, _, in_file, in_memory = struct.unpack_from("<6I", image, table + 32 * index)
        if kind == 1:
            crc = zlib.crc32(image[offset : offset + in_file].ljust(in_memory, b"\0"), crc)
    struct.pack_into(
        "<I", image, struct.unpack_from("<I", image, sections + 40 * (section_count - 1) + 16)[0] + 4, crc
    )


def test_one_changed_instruction_is_noticed(build: Build, tmp_path: Path) -> None:
    folder = shutil.copytree(build.plugin.parent, tmp_path / "lib")
    plugin, library, stats = (
        folder / build.plugin.name,
        folder / "libhexatile-htp-v73.so",
        tmp_path / "stats.json",
    )
    expected = succeeded(answer(build, plugin, stats)).stdout

    # The self-test does not run RoPE, so the change reaches the model.
    listing = succeeded(run("llvm-objdump-22", "-dC", library)).stdout
    rope = re.search(r"^\w+ <[^\n]*rotate_neighbours[^\n]*>:\n.*?\n\n", listing, re.M | re.S)
    assert rope
    original = library.read_bytes()

    def is_noticed(address: str) -> bool:
        image = bytearray(original)
        image[int(address, 16) + 1] ^= 1  # the neighbour of its first source register
        library.write_bytes(image)
        refused = answer(build, plugin, stats)
        assert refused.returncode != 0
        assert "its CRC is missing or wrong" in refused.stderr

        mend_crc(image)
        library.write_bytes(image)
        changed = answer(build, plugin, stats)
        assert "CRC" not in changed.stderr
        return changed.returncode != 0 or changed.stdout != expected

    # Some of the products are in loops for shapes that this model lacks.
    assert any(map(is_noticed, re.findall(r"^ *(\w+):[^\n]*qf32 = vmpy\(v\d+\.sf", rope[0], re.M)))
    assert succeeded(answer(build, plugin, stats, HEXATILE_SIM_ENGINE="native")).stdout == expected


def test_only_the_emulator_has_a_clock_and_qemu_is_its_other_name(build: Build, tmp_path: Path) -> None:
    clocks = {}
    for engine in ("native", "emulator", "qemu"):
        succeeded(answer(build, build.plugin, tmp_path / "stats.json", HEXATILE_SIM_ENGINE=engine))
        clocks[engine] = (
            json.loads((tmp_path / "stats.json").read_text()).get("clock", {}).get("microseconds")
        )
    assert clocks["native"] is None
    # Twelve graphs, each with a round trip.
    assert 12 * 215 < clocks["emulator"] < 12 * 1000
    assert clocks["qemu"] == pytest.approx(clocks["emulator"], rel=0.03)


def test_profile_has_a_track_for_each_unit_and_the_hottest_functions(build: Build, tmp_path: Path) -> None:
    trace = tmp_path / "trace.json"
    table = succeeded(
        run(build.tool, "profile", build.model(), "--profile", trace, "-n", 3, variables=EMULATOR)
    ).stdout
    assert "modelled by the emulator's clock, not measured" in table
    assert re.search(r"function \(summed over threads\)\n( +[\d.]+  \S.*\n){15}", table)
    assert list(tmp_path.iterdir()) == [trace]
    events = json.loads(trace.read_text())["traceEvents"]
    tracks = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert {"HMX", "DRAM through L2"} < tracks
    assert len([track for track in tracks if track.startswith("DMA")]) == 4
    assert len([track for track in tracks if track.startswith("hexatile-")]) == 5


@pytest.mark.parametrize("chip", ["sm8550", "sm8850"])
def test_no_command_is_faster_than_dram_or_hmx_allows(build: Build, tmp_path: Path, chip: str) -> None:
    model = tmp_path / "model.gguf"
    succeeded(run(build.folder / "bin/make-model", "llama", "q8_0", model))
    variables = {**EMULATOR, "HEXATILE_SIMULATE": chip}
    lines = succeeded(
        run(build.folder / "bin/time-graphs", model, "f16", "1@0", "512@0", variables=variables)
    ).stdout
    for step in map(json.loads, lines.splitlines()):
        assert step["us"] - 215 > max(step["dram_us"], step["integer_hmx_us"]) > 1


def test_bench_labels_the_clocks_figures(build: Build) -> None:
    command = (build.tool, "bench", build.model(), "-p", 32, "-n", 4, "-r", 1, "-d", 8, "--json")
    rows = json.loads(succeeded(run(*command, variables=EMULATOR)).stdout)["results"]
    assert [row["name"] for row in rows if row["modelled"]] == ["npu"]
    assert 1000 < rows[0]["decode_tokens_per_second"] < 1e6 / 215 < rows[0]["prefill_tokens_per_second"]
