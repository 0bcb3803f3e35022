"""Shares a cache with huggingface_hub on the real hub. `make test-hub` runs this; `make test` does not."""

import json
import os
import sys
from pathlib import Path

from harness import Build, run, succeeded
from mock_hub import sha256

REPOSITORY, FILE = os.environ.get(
    "HUB_FILE", "sentence-transformers/all-MiniLM-L6-v2:model.safetensors"
).split(":")
DOWNLOAD = f"import huggingface_hub as hf; print(hf.hf_hub_download('{REPOSITORY}', '{FILE}'))"


def online(home: Path) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("HF_HUB_") and "CACHE" not in name
    }
    return inherited | {"HF_HOME": str(home), "HF_HUB_OFFLINE": ""}


def pull(build: Build, home: Path) -> tuple[Path, str]:
    finished = succeeded(run(build.tool, "pull", f"{REPOSITORY}/{FILE}", "--json", variables=online(home)))
    return Path(json.loads(finished.stdout)["path"]), finished.stderr


def test_huggingface_hub_finds_what_we_fetched(build: Build, tmp_path: Path) -> None:
    path, said = pull(build, tmp_path)
    assert "downloading" in said
    assert sha256(path.read_bytes()) == path.resolve().name
    found = succeeded(
        run(sys.executable, "-c", DOWNLOAD, variables={"HF_HOME": tmp_path, "HF_HUB_OFFLINE": "1"})
    )
    assert found.stdout.strip() == str(path)


def test_we_find_and_verify_what_huggingface_hub_fetched(build: Build, tmp_path: Path) -> None:
    theirs = Path(succeeded(run(sys.executable, "-c", DOWNLOAD, variables=online(tmp_path))).stdout.strip())
    path, said = pull(build, tmp_path)
    assert (path, "downloading" in said) == (theirs, False)
    with theirs.open("r+b") as file:
        file.write(b"damage")
    path, said = pull(build, tmp_path)
    assert "downloading" in said
    assert sha256(path.read_bytes()) == path.resolve().name
