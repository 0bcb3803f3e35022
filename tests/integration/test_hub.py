"""Repository names, against a stand-in for the Hugging Face hub on the loopback interface."""

from pathlib import Path

import pytest
from harness import Build, assert_refused, run, succeeded
from mock_hub import HEADER_BYTES, REPOSITORY, Hub

GENERATE = ("--compute", "cpu", "-p", "Hi", "-n", 4, "--temp", 0, "--ignore-eos")


def test_a_repository_runs_as_its_file_does_and_then_needs_no_hub(build: Build, hub: Hub) -> None:
    first = succeeded(hub.tool("run", REPOSITORY, *GENERATE))
    assert "downloading tiny #1.Q4_0.gguf" in first.stderr
    assert first.stdout == succeeded(run(build.tool, "run", build.model(), *GENERATE)).stdout
    hub.token = "now locked"
    assert succeeded(hub.tool("run", REPOSITORY, *GENERATE)).stdout == first.stdout


def test_the_choice_of_file(build: Build, hub: Hub) -> None:
    names = ["a-BF16", "b-F16", "c-Q4_0_4_4", "d-Q4_K_M", "e-Q8_0", "f-mmproj-Q4_0", "../g-Q4_0"]
    hub.files = dict.fromkeys((f"{name}.gguf" for name in names), build.model().read_bytes())
    assert hub.chosen(REPOSITORY) == "d-Q4_K_M.gguf"
    assert hub.chosen(f"hf.co/{REPOSITORY}:f16") == "b-F16.gguf"
    assert hub.chosen(f"https://huggingface.co/{REPOSITORY}:e-Q8_0.gguf") == "e-Q8_0.gguf"
    assert_refused(hub.tool("serve", f"{REPOSITORY}:Q4_0"), 3, "it has a-BF16.gguf, b-F16.gguf")


def test_every_part_of_a_split_model_comes(build: Build, hub: Hub, tmp_path: Path) -> None:
    succeeded(run(build.llama / "llama-gguf-split", "--split-max-tensors", 8, build.model(), tmp_path / "m"))
    hub.files = {f"Q4_0/{path.name}": path.read_bytes() for path in tmp_path.glob("m-*")}
    lost = hub.files.popitem()
    assert_refused(hub.tool("run", REPOSITORY), 3, "2 of the 3 parts")
    hub.files.update([lost])
    succeeded(hub.tool("run", REPOSITORY, *GENERATE))


def test_a_download_follows_the_plan_and_resumes(build: Build, hub: Hub) -> None:
    content = build.model().read_bytes().ljust(HEADER_BYTES + 3000, b"x")
    hub.files = {"big.gguf": content}
    assert hub.tool("serve", REPOSITORY, "--ram", "1G").returncode == 6
    assert hub.sent == HEADER_BYTES
    hub.allowance = HEADER_BYTES + 1000
    broken = hub.tool("run", REPOSITORY, *GENERATE)
    assert (broken.returncode, "cannot download big.gguf" in broken.stderr) == (3, True)
    hub.allowance = 1 << 40
    succeeded(hub.tool("run", REPOSITORY, *GENERATE))
    assert hub.sent == len(content)
    assert [path.read_bytes() == content for path in hub.cache.rglob("*.gguf")] == [True]


def test_another_version_does_not_continue_the_last(build: Build, hub: Hub) -> None:
    hub.files = {"m.gguf": bytes(build.model().stat().st_size)}
    hub.allowance = 1000
    assert hub.tool("run", REPOSITORY).returncode == 3
    hub.files = {"m.gguf": build.model().read_bytes()}
    hub.allowance = 1 << 40
    succeeded(hub.tool("run", REPOSITORY, *GENERATE))


def test_a_gated_repository_needs_its_token_which_is_not_kept(hub: Hub) -> None:
    hub.token = "made-up"
    assert_refused(hub.tool("run", REPOSITORY), 3, "HF_TOKEN")
    succeeded(hub.tool("run", REPOSITORY, *GENERATE, token=hub.token))
    assert not any(b"made-up" in path.read_bytes() for path in hub.cache.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "listing", [b"<html>", b"{}", b"[1]", b'[{"path": 1}]', b"[" * 100_000], ids=range(5)
)
def test_a_malformed_listing(hub: Hub, listing: bytes) -> None:
    hub.listing = listing
    assert_refused(hub.tool("run", REPOSITORY), 3, "malformed")


def test_what_is_not_there(hub: Hub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    assert_refused(hub.tool("run", "owner/other"), 3, "not found")
    hub.files = {"model.safetensors": b"x"}
    assert_refused(hub.tool("run", REPOSITORY), 3, "no GGUF model")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for path in ("folder/missing.gguf", "models/missing", "./folder/missing", "../missing"):
        assert_refused(hub.tool("run", path), 3, "No such file")
