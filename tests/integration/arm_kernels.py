"""For `make test-arm`: the accuracy bound and a sample of ggml's suite, on each Arm kernel set in QEMU."""

from pathlib import Path

import pytest
from harness import ENGINES, ROOT, Build, run, succeeded
from peer_conformance import check_sample

PEER = ROOT / ".deps/peer-arm64"
LIBRARIES = PEER / "root/usr/lib/aarch64-linux-gnu"
BUILD = ROOT / "build-driver"
# As on a Snapdragon, there is no SVE.
QEMU_CPUS = {"dotprod": "cortex-a76", "i8mm": "max,sve=off,sme=off,pauth-impdef=on"}


def variables_for(kernels: str) -> dict[str, str | Path]:
    plugin = BUILD / "lib/libggml-hexatile.so"
    return {**ENGINES["cpu"], "QEMU_CPU": QEMU_CPUS[kernels], "GGML_BACKEND_PATH": plugin}


@pytest.mark.parametrize("kernels", QEMU_CPUS)
def test_accuracy(build: Build, kernels: str) -> None:
    """One token, a few, and enough for long sums."""
    models = [build.model("llama", weights) for weights in ("q4_0", "q4_k_m", "q8_0", "f16")]
    loader = ["qemu-aarch64", LIBRARIES / "ld-linux-aarch64.so.1", "--library-path"]
    checker = [f"{LIBRARIES}:{LIBRARIES}/llama", BUILD / "bin/check-accuracy"]
    options = ["--ubatch", "1,5,512", "--tokens", 40, "--threads", 1, "--references", BUILD / "references"]
    finished = succeeded(run(*loader, *checker, *models, *options, variables=variables_for(kernels)))
    assert f"({kernels})" in finished.stdout


@pytest.mark.parametrize("kernels", QEMU_CPUS)
def test_conformance(pytestconfig: pytest.Config, tmp_path: Path, kernels: str) -> None:
    variables = {**variables_for(kernels), "HEXATILE_CPU_KERNELS": kernels}
    count = max(1, pytestconfig.getoption("cases") // 3)
    units = check_sample(PEER, variables, tmp_path, count, pytestconfig.getoption("seed"), share_of_sizes=0.5)
    assert units == {"cpu"}
