"""Runs the x64 Windows build of detection under Wine. `make test-windows` runs this; `make test` does not."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from detect_report import Report, checked, verdict
from devices import DEVICES, WINDOWS_LIBRARY, X_ELITE, registry, write_tree
from harness import Build, Finished, run, succeeded


@dataclass(frozen=True)
class Wine:
    prefix: Path
    programs: Path

    @property
    def library(self) -> Path:
        return self.prefix / "drive_c" / WINDOWS_LIBRARY.replace("Windows/System32", "windows/system32")

    def run(self, *command: object, **variables: str) -> Finished:
        quiet = {
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
            "DISPLAY": "",
        }
        return run(*command, variables={"WINEPREFIX": self.prefix, **quiet, **variables})

    def restart(self) -> None:
        self.run("wineserver", "--kill")
        self.run("wineserver", "--wait")
        # Wine's own processes outlive the command, and must not hold its pipes.
        succeeded(self.run("sh", "-c", "(wineserver --persistent=300 && wineboot) >/dev/null 2>&1"))

    def prepare(self, export: bytes) -> None:
        (self.prefix / "prepared.reg").write_bytes(export)
        succeeded(self.run("wine", "reg", "import", self.prefix / "prepared.reg"))

    def detect(self, *arguments: object, **variables: str) -> Report:
        return checked(self.run("wine", self.programs / "detect-only.exe", *arguments, **variables))


@pytest.fixture(scope="module")
def bare(build: Build, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Wine]:
    wine = Wine(tmp_path_factory.mktemp("wine"), build.folder / "bin")
    wine.restart()
    yield wine
    wine.run("wineserver", "--kill")
    wine.run("wineserver", "--wait")
    shutil.rmtree(wine.prefix)


@pytest.fixture(scope="module")
def booted(bare: Wine) -> Wine:
    """Services are read at boot, which also rewrites the processors' keys."""
    bare.prepare(registry(X_ELITE))
    bare.restart()
    return bare


@pytest.fixture
def laptop(booted: Wine) -> Wine:
    booted.prepare(registry(X_ELITE))
    booted.library.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(booted.programs / "libcdsprpc.dll", booted.library)
    return booted


def test_a_pc_has_no_npu_and_a_snapdragon_needs_its_driver(bare: Wine) -> None:
    report = bare.detect()
    assert verdict(report)[:3] == (None, None, "absent")
    assert (report["hardware"]["platform"], report["hardware"]["arch"]) == ("windows", "x64")
    assert report["hardware"]["ram_total_mb"] > 0
    bare.prepare(registry(X_ELITE, service=False))
    assert verdict(bare.detect())[:3] == ("X1E80100", "v73", "no_library")


def test_the_driver_outranks_the_table(laptop: Wine) -> None:
    report = laptop.detect()
    assert verdict(report) == ("X1E80100", "v79", "usable", "windows-hexagon-arm64")
    assert "the chip table has v73" in report["warnings"][0]
    assert verdict(laptop.detect(STAND_IN_FASTRPC="refuse"))[1:3] == ("v73", "usable")


def test_setupapi_finds_a_disabled_npu(laptop: Wine) -> None:
    laptop.prepare(registry(X_ELITE, flags=1))
    report = laptop.detect(STAND_IN_FASTRPC="refuse")
    assert verdict(report)[2] == "stopped"
    assert r"device ACPI\QCOM0D0A\0" in [item["source"] for item in report["evidence"]]


@pytest.mark.parametrize("fault", ["crash", "hang", "hang-on-load"])
def test_a_bad_driver_is_reported(laptop: Wine, fault: str) -> None:
    hangs = fault.startswith("hang")
    report = laptop.detect(STAND_IN_FASTRPC=fault, HEXATILE_TIMEOUT_MS="2000" if hangs else "300000")
    assert verdict(report)[2] == ("driver_hung" if hangs else "driver_crashed")


def test_a_broken_or_missing_library_is_reported(laptop: Wine) -> None:
    laptop.library.write_text("not a library")
    assert verdict(laptop.detect())[2] == "bad_library"
    laptop.library.unlink()
    assert verdict(laptop.detect())[2] == "no_library"


def test_a_capture_reads_back(laptop: Wine, tmp_path: Path) -> None:
    live = laptop.detect("", tmp_path, STAND_IN_FASTRPC="refuse")
    assert laptop.detect(tmp_path)["hardware"]["npu"] == live["hardware"]["npu"]


@pytest.mark.parametrize("name", ["8 Elite", "X2 Elite", "only a stale DLL"])
def test_a_tree_is_read_on_windows_too(bare: Wine, tmp_path: Path, name: str) -> None:
    device = DEVICES[name]
    report = bare.detect(write_tree(tmp_path, device.files))
    assert verdict(report) == (device.soc, device.arch, device.state, device.runtime)
