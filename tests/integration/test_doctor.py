"""`hexatile doctor` on the simulator: a sound chip passes, and each fault fails its own probe."""

import json
import re
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from harness import ROOT, Build, Finished, Variables, run, succeeded

NO_DEVICE = 5
PROBE_FAILED = 7


@dataclass(frozen=True)
class DoctorRun:
    finished: Finished
    text: str

    @property
    def probes(self) -> dict[str, Any]:
        return {probe["name"]: probe for probe in json.loads(self.text)["probes"]}

    def named(self, verdict: str) -> set[str]:
        return {name for name, probe in self.probes.items() if probe["verdict"] == verdict}


def run_doctor(
    tool: Path, folder: Path, *arguments: object, chip: str = "sm8650", variables: Variables | None = None
) -> DoctorRun:
    report = folder / "the report.json"
    finished = run(tool, "doctor", "--simulate", chip, "--report", report, *arguments, variables=variables)
    return DoctorRun(finished, report.read_text())


@pytest.fixture(scope="module")
def whole(build: Build, tmp_path_factory: pytest.TempPathFactory) -> DoctorRun:
    # Settings for running a model must not lead doctor to the CPU.
    variables = {"HEXATILE_COMPUTE": "cpu", "HEXATILE_LLAMA_DIR": str(build.llama)}
    return run_doctor(build.tool, tmp_path_factory.mktemp("doctor"), variables=variables)


def test_a_sound_chip_passes(whole: DoctorRun) -> None:
    succeeded(whole.finished)
    assert whole.named("failed") == whole.named("warning") == set()
    assert whole.named("skipped") == {"oldest-library", "newer-chip"}
    assert whole.named("unknown") == {"map-cost", "clock-release", "idle-hvx-lock", "vtcm-release"}
    assert whole.probes["sessions"]["figures"]["sessions"] == 4
    assert 3190 <= whole.probes["address-space"]["figures"]["mib"] <= 3200
    assert "The simulated NPU passed its self-test on HVX and HMX." in whole.finished.stdout


def test_every_format_and_cache_type_has_its_probes(whole: DoctorRun) -> None:
    page = (ROOT / "docs/reference/support.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|.* (yes|no) \|$", page, re.MULTILINE)
    assert len(rows) >= 16
    wanted = {f"matmul-{unit}-{name.lower()}" for name, _ in rows for unit in ("hvx", "hmx")}
    wanted |= {f"attention-hvx-{name}" for name, is_cache in rows if is_cache == "yes"}
    assert wanted | {f"attention-hmx-{name}" for name in ("f16", "q8_0", "q4_0")} <= whole.named("ok")


def test_every_assumption_has_a_probe_of_its_own(whole: DoctorRun) -> None:
    section = (ROOT / "docs/architecture.md").read_text().split("## Assumptions that")[1].split("\n## ")[0]
    names = re.findall(r"`([\w-]+)`", section)
    assert len(set(names)) == len(names) > 20
    assert set(names) <= set(whole.probes)


def test_no_simulated_time_passes_for_a_measurement(whole: DoctorRun) -> None:
    timed = [
        line for line in (whole.finished.stdout + whole.text).splitlines() if re.search(r"\d us|\w/s\b", line)
    ]
    assert len(timed) >= 20
    assert all("no measurement of a chip" in line for line in timed)


@pytest.mark.parametrize(
    ("faults", "only", "failed", "said"),
    [
        ("no-symbol=fastrpc_mmap", "session", {"detect", "driver"}, "fastrpc_mmap"),
        ("open-error=0x72", "self-test", {"library-load"}, "/dev/fastrpc-cdsp"),
        ("vtcm-busy=1000", "self-test", {"session"}, "no VTCM"),
        ("no-hmx", "self-test-hmx,op-norm", {"hmx-lock"}, "absent"),
        ("refuse-power", "self-test-hmx", {"hmx-lock"}, "refused power"),
        ("bad-hmx", "self-test-hmx,matmul-hmx,op-norm", {"hmx-words"}, "where the CPU gives"),
        (
            "bad-integer-hmx",
            "self-test-hmx,self-test-integer,matmul-integer",
            {"integer-words"},
            "where the CPU gives",
        ),
        ("die-in-hmx", "self-test-hmx,op-norm", {"hmx-words"}, "crashed"),
        ("hang-in-hmx", "self-test-hmx,op-norm", {"hmx-words"}, "hung"),
        ("drop-power", "self-test-hmx", {"hmx-lock"}, "caught a bug"),
        ("bad-dma", "start-up,op-norm", {"dma-to-vtcm"}, "where the CPU gives"),
        ("drop-dma-wait", "self-test-hvx", {"dma-copy"}, "caught a bug"),
        ("drop-flush", "self-test", {"host-cache"}, "caught a bug"),
        ("drop-invalidate", "self-test", {"host-cache"}, "caught a bug"),
        ("drop-host-flush", "self-test", {"host-cache"}, "caught a bug"),
        ("drop-host-invalidate", "self-test", {"host-cache"}, "where the CPU gives"),
        ("die-after=0", "self-test", {"host-cache"}, "crashed"),
        ("die-in-command=300", "long-graph,op-norm", {"long-graph"}, "crashed"),
        ("hang-in-command=300", "long-graph,op-norm", {"long-graph"}, "hung"),
    ],
)
def test_a_fault_fails_its_probe_and_no_other(
    build: Build, tmp_path: Path, faults: str, only: str, failed: set[str], said: str
) -> None:
    timeout = ["--timeout-ms", 1500] if "hang" in faults else []
    found = run_doctor(build.tool, tmp_path, "--sim-fault", faults, "--only", f"detect,{only}", *timeout)
    assert found.named("failed") == failed
    assert found.finished.returncode == (PROBE_FAILED if "session" in found.named("ok") else NO_DEVICE)
    assert said in found.finished.stdout
    assert all(found.probes[name]["fix"] in found.finished.stdout for name in failed)
    if "op-norm" in only:
        assert "op-norm" in found.named("ok")


@pytest.mark.parametrize(
    ("faults", "only", "warned", "figures"),
    [
        ("no-queue", "op-norm", {"driver", "queue"}, {"queue_is_usable": 0}),
        ("silent-queue", "op-norm", {"queue"}, {"queue_is_usable": 0}),
        ("callbacks-only", "op-norm", {"queue"}, {"queue_is_usable": 1}),
        ("no-capabilities", "op-norm", {"chip"}, {}),
        ("refuse-power=3", "clock-vote,power-requests", {"power-requests"}, {}),
        ("refuse-power=12", "clock-vote,power-requests", {"power-requests"}, {}),
        ("refuse-power=14", "clock-vote,power-requests", {"power-requests"}, {}),
        ("refuse-power=7,refuse-power=12", "clock-vote", {"clock-vote"}, {}),
        ("vtcm-page=1M,hvx-units=2", "vtcm-page", {"vtcm-page"}, {"page_kib": 1024, "hvx_threads": 2}),
        ("address-space=66M", "address-space", {"address-space"}, {"mib": 64}),
        ("buffer-limit=32M", "buffer-size", {"buffer-size"}, {"mib": 32}),
        ("one-session", "sessions,vtcm-release", set(), {"sessions": 1}),
        ("seed=1", "io-coherence,qfloat", set(), {"coherent": 0, "exact": 0}),
        ("coherent", "io-coherence", set(), {"coherent": 1}),
        ("hmx-infinity,vtcm-reclaim=3", "hmx-overflow,long-graph", set(), {}),
    ],
)
def test_what_hexatile_can_live_with_is_no_failure(
    build: Build, tmp_path: Path, faults: str, only: str, warned: set[str], figures: dict[str, int]
) -> None:
    found = run_doctor(build.tool, tmp_path, "--sim-fault", faults, "--only", only)
    succeeded(found.finished)
    assert (found.named("warning"), found.named("skipped")) == (warned, set())
    measured = {
        name: value for probe in found.probes.values() for name, value in probe.get("figures", {}).items()
    }
    assert figures.items() <= measured.items()


def test_a_fall_back_to_the_cpu_is_a_failure(build: Build, tmp_path: Path) -> None:
    # Only start-up runs that many graphs. Its results stay right, since the CPU engine takes over.
    found = run_doctor(build.tool, tmp_path, "--sim-fault", "die-after=12,open-limit=1", "--only", "start-up")
    assert (found.finished.returncode, found.named("failed")) == (PROBE_FAILED, {"start-up"})
    assert found.probes["start-up"]["detail"].startswith("CPU engine")


def test_chips_that_are_too_old_or_newer_than_any_library(build: Build, tmp_path: Path) -> None:
    old = run_doctor(build.tool, tmp_path, chip="sm8250")
    assert (old.finished.returncode, old.named("failed")) == (NO_DEVICE, {"detect", "chip"})
    assert "expect models to run on the CPU" in old.finished.stdout
    new = run_doctor(build.tool, tmp_path, "--only", "newer-chip,oldest-library,qfloat", chip="future")
    assert set(new.probes) == new.named("ok")


def test_an_installed_tool_finds_its_libraries_and_reports_nothing_personal(
    build: Build, tmp_path: Path
) -> None:
    home = tmp_path / "Zelda Quux"
    installed = home / "my tools"
    (installed / "bin").mkdir(parents=True)
    (installed / "lib").mkdir()
    tool = Path(shutil.copy(build.tool, installed / "bin"))
    for name in ("libhexatile-sim.so", "hexatile-sim-native", "libhexatile-htp-v75.so"):
        shutil.copy(build.folder / "lib" / name, installed / "lib")
    variables: Variables = {
        "HOME": home,
        "USER": "zquux",
        "ADSP_LIBRARY_PATH": f"/media/Zelda Quux/SN4711;/vendor/dsp;/usr/lib/{socket.gethostname()}/zquux",
        "HEXATILE_LLAMA_DIR": "/srv/zquux/SN4711",
    }
    sound = run_doctor(tool, tmp_path, "--only", "detect,plugin", variables=variables)
    assert sound.named("failed") == {"plugin"}
    assert sound.probes["library-file"]["detail"] == "<installation>/lib/libhexatile-htp-v75.so"
    refused = run_doctor(tool, tmp_path, "--sim-fault", "open-error=0x80000406", variables=variables)
    assert "/vendor/dsp;/usr/lib/<host>/<user>" in refused.probes["library-load"]["fix"]
    (installed / "lib/libhexatile-htp-v75.so").unlink()
    missing = run_doctor(tool, tmp_path, "--only", "session", variables=variables)
    assert missing.named("failed") == {"library-file"}
    for found in (sound, refused, missing):
        assert not re.search(f"zelda|quux|SN4711|{re.escape(str(tmp_path))}", found.text, re.IGNORECASE)


@pytest.mark.parametrize("body", ["abort();", "exit(0);"])
def test_a_driver_that_ends_the_process_costs_one_probe(build: Build, tmp_path: Path, body: str) -> None:
    source = f"#include <stdlib.h>\n__attribute__((constructor)) static void load() {{ {body} }}"
    succeeded(run("g++", "-shared", "-xc++", "-", "-o", tmp_path / "libcdsprpc.so.1", stdin=source))
    report = tmp_path / "report.json"
    finished = run(
        build.tool, "doctor", "--json", "--report", report, variables={"LD_LIBRARY_PATH": tmp_path}
    )
    found = DoctorRun(finished, report.read_text())
    assert (finished.returncode, finished.stdout) == (NO_DEVICE, found.text)
    assert "crashed" in found.probes["driver"]["detail"]
    assert found.named("ok") <= {"detect"}


def test_skipping_a_probe_skips_those_that_need_it(build: Build, tmp_path: Path) -> None:
    found = run_doctor(build.tool, tmp_path, "--only", " Self-Test-HMX", "--skip", "hmx-lock")
    assert found.named("skipped") == {"hmx-lock", "hmx-words", "self-test-hmx"}
    assert "on HVX alone" in succeeded(found.finished).stdout


def test_bad_options_are_refused_and_no_file_is_lost(build: Build, tmp_path: Path) -> None:
    notes = tmp_path / "notes.json"
    notes.write_text("{}")
    for option, value, said in [
        ("--report", notes, "would be lost"),
        ("--report", tmp_path / "no/report.json", "cannot write"),
        ("--only", "matmu", "'matmu'"),
        ("--compute", "cpu", "--compute"),
    ]:
        finished = run(build.tool, "doctor", option, value)
        assert (finished.returncode, finished.stdout) == (2, "")
        assert re.fullmatch(f"hexatile: .*{said}.*\n", finished.stderr)
    assert notes.read_text() == "{}"
