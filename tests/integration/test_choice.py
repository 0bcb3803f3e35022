"""Which file of a repository an address means."""

import json
import struct
from pathlib import Path

import pytest
from harness import Build, assert_refused, run, succeeded
from mock_hub import REPOSITORY, Hub

URL = f"https://huggingface.co/{REPOSITORY}"


def offer(hub: Hub, *names: str) -> None:
    hub.files = dict.fromkeys((f"{name}.gguf" for name in names), hub.build.model().read_bytes())


def layers(build: Build, count: int, weights: str = "q4_0") -> bytes:
    return build.sparse_model("llama", count, weights).read_bytes()


@pytest.mark.parametrize(
    ("tag", "names", "expected"),
    [
        ("", "m-BF16 m-UD-IQ1_S m-UD-Q4_K_XL", "m-UD-Q4_K_XL"),
        ("", "m-BF16 m-MXFP4_MOE", "m-MXFP4_MOE"),
        (":MXFP4", "m-BF16 m-MXFP4_MOE", "m-MXFP4_MOE"),
        (":Q4_K_M", "m-UD-Q4_K_M m.Q4_K_M", "m.Q4_K_M"),
        (":ud-q4_k_m", "m-UD-Q4_K_M m.Q4_K_M", "m-UD-Q4_K_M"),
        (":Q4_K_M", "m.i1-Q4_K_M m.Q4_K_M", "m.Q4_K_M"),
        (":Q4_K_XL", "m-UD-Q4_K_XL m-Q4_K_M", "m-UD-Q4_K_XL"),
        (":latest", "m-Q8_0 m-Q4_0", "m-Q4_0"),
        (":LATEST", "m-Q8_0 m-Q4_0", "m-Q4_0"),
        (":", "m-Q8_0 m-Q4_0", "m-Q4_0"),
        (":q4km", "m-Q4_K_M m-Q4_K_S", "m-Q4_K_M"),
        (":Q4-K-S", "m-Q4_K_M m-Q4_K_S", "m-Q4_K_S"),
        (":Q6_K", "m-Q6_K m-Q6_K_L", "m-Q6_K"),
        (":fp16", "m-BF16 m-f16", "m-f16"),
        (":Q8_0", "model_q8_0 model_q4_0", "model_q8_0"),
        (":M-Q8_0", "m-Q8_0 n-Q8_0", "m-Q8_0"),
        ("", "m-F32 m-BF16 m-Q8_0 m-Q2_K", "m-Q8_0"),
        ("", "m-UD-IQ1_M m-UD-Q3_K_XL m-UD-IQ2_M", "m-UD-Q3_K_XL"),
        ("", "m-bf16-q4_0 m-bf16", "m-bf16-q4_0"),
        ("", "m-MTP-Q4_0 m-MTP-Q8_0", "m-MTP-Q4_0"),
        ("", "mtp-m-Q4_0 m-Q4_K_M", "mtp-m-Q4_0"),
        ("", "imatrix_unsloth m.imatrix m-imatrix-Q5_K_M mmproj-Q4_0", "m-imatrix-Q5_K_M"),
        ("", "BF16/m Q4_K_M/n", "n"),
        (":bf16", "BF16/m Q4_K_M/n", "m"),
        ("/BF16", "BF16/m Q4_K_M/n", "m"),
        ("/big:Q8_0", "big/m-Q8_0 small/n-Q8_0", "m-Q8_0"),
    ],
)
def test_names_decide(hub: Hub, tag: str, names: str, expected: str) -> None:
    offer(hub, *names.split())
    assert hub.chosen(REPOSITORY + tag) == f"{expected}.gguf"


@pytest.mark.parametrize(
    ("tag", "names"), [("Q4_K", "m-Q4_K_M m-Q4_K_S"), ("q8_0", "a-Q8_0 b-Q8_0"), ("Q4", "m-Q4_0 m-Q4_K_M")]
)
def test_an_ambiguous_tag_lists_the_choices(hub: Hub, tag: str, names: str) -> None:
    offer(hub, *names.split(), "other-F16")
    assert_refused(
        hub.tool("run", f"{REPOSITORY}:{tag}"), 3, ", ".join(f"{name}.gguf" for name in names.split())
    )


@pytest.mark.parametrize("head", ["mtp-tern-Q4_0", "MTP/tern-Q4_0", "tern-Q4_0-draft", "tern.eagle3.Q4_0"])
@pytest.mark.parametrize("tag", ["", ":Q4_0"])
def test_a_small_draft_head_is_not_the_model(build: Build, hub: Hub, head: str, tag: str) -> None:
    hub.files = {f"{head}.gguf": layers(build, 1), "tern-Q4_0.gguf": layers(build, 2)}
    assert hub.json("plan", REPOSITORY + tag)["model"]["layers"] == 2


@pytest.mark.parametrize("tag", ["", ":Q4_0"])
def test_the_header_decides_where_the_name_does_not(build: Build, hub: Hub, tag: str) -> None:
    model = build.model().read_bytes()
    others = {
        "a-head-Q4_0.gguf": model.replace(b"blk.0.", b"blk.2."),
        "b-vision-Q4_0.gguf": model.replace(b"block_count", b"block_other"),
        "c-weights-Q4_0.gguf": (b"GGUF" + struct.pack("<IQQ", 3, 0, 0)).ljust(len(model), b"\0"),
    }
    hub.files = others | {"z-Q4_0.gguf": model}
    assert hub.chosen(REPOSITORY + tag) == "z-Q4_0.gguf"
    hub.files = {"a-head-Q4_0.gguf": others["a-head-Q4_0.gguf"]}
    assert_refused(hub.tool("run", REPOSITORY + tag), 3, "a draft head")


def test_without_a_tag_the_best_that_fits_is_chosen_and_kept(build: Build, hub: Hub) -> None:
    hub.files = {f"m-{name.upper()}.gguf": layers(build, 24, name) for name in ("q8_0", "q4_0", "q2_k")}
    least = ("--for", "run", "--ctx", 512, "--compute", "cpu")
    needs = [
        build.plan(build.sparse_model("llama", 24, name), *least, "-ub", 128)["memory_bytes"]
        for name in ("q4_0", "q2_k")
    ]
    tight = f"{1024 + sum(needs) // 2 / (1 << 20):.2f}M"
    assert hub.chosen(REPOSITORY, *least, "--ram", "4G") == "m-Q4_0.gguf"
    hub.sent = 0
    finished = succeeded(hub.tool("pull", REPOSITORY, "--ctx", 512, "--ram", tight))
    assert "chose m-Q2_K.gguf" in finished.stderr
    assert "m-Q4_0.gguf needs" in finished.stderr
    assert hub.sent == len(hub.files["m-Q2_K.gguf"])  # Q8_0 is larger still, so its header is not fetched
    hub.requests.clear()
    assert (hub.chosen(REPOSITORY, "--ram", "4G"), hub.requests) == ("m-Q2_K.gguf", [])
    assert_refused(hub.tool("pull", REPOSITORY, "--ram", "1G"), 6, "--force")


def test_a_tagged_download_does_not_become_the_default(hub: Hub) -> None:
    offer(hub, "m-Q8_0", "m-Q4_0")
    hub.pulled(f"{REPOSITORY}:Q8_0")
    assert hub.chosen(REPOSITORY) == "m-Q4_0.gguf"
    hub.is_down = True
    assert hub.chosen(REPOSITORY) == "m-Q8_0.gguf"


@pytest.mark.parametrize(
    "address",
    [
        f"{URL}/blob/main/sub%20dir/m-Q8_0.gguf",
        f"{URL}/resolve/main/sub%20dir/m-Q8_0.gguf?download=true",
        f"{URL}/raw/main/sub dir/m-Q8_0.gguf#top",
        f"{URL}/tree/main/sub%20dir",
        f"{URL}?show_file_info=sub+dir%2Fm-Q8_0.gguf",
        f"{URL}:Q8_0",
        f" HTTP://WWW.HuggingFace.co/{REPOSITORY}/blob/main/sub%20dir/m-Q8_0.gguf\n",
        f"huggingface.co/{REPOSITORY}:q8_0",
        f"hf://{REPOSITORY}/sub dir/m-Q8_0.gguf",
        f"hf://models/{REPOSITORY}@main/sub dir/m-Q8_0.gguf",
        f"{REPOSITORY}/sub dir/m-Q8_0.gguf",
        f"{REPOSITORY}/resolve/main/sub dir/m-Q8_0.gguf",
        f"{REPOSITORY.upper()}:M-Q8_0.GGUF",
        f"MIRROR/{REPOSITORY}/blob/main/sub%20dir/m-Q8_0.gguf",
    ],
)
def test_addresses_of_a_file(hub: Hub, address: str) -> None:
    offer(hub, "m-Q4_0", "sub dir/m-Q8_0")
    assert hub.chosen(address.replace("MIRROR", hub.url)) == "m-Q8_0.gguf"


@pytest.mark.parametrize(
    "address",
    [
        f"{URL}/",
        f"{URL}.git",
        f"{URL}/tree/main",
        f"{URL}?library=llama-cpp-python",
        f"{URL}#usage",
        f"{URL}/discussions/3",
        f"git@hf.co:{REPOSITORY}",
    ],
)
def test_addresses_of_a_repository(hub: Hub, address: str) -> None:
    assert hub.chosen(address) == "tiny #1.Q4_0.gguf"


def test_a_revision_is_kept_apart_from_the_main_branch(hub: Hub) -> None:
    model = hub.build.model().read_bytes()
    hub.files, hub.branches = {"m.gguf": model}, {"refs/pr/2": {"m.gguf": model + b"2"}}
    for revision in ("refs%2Fpr%2F2", "refs/pr/2", hub.commit("refs/pr/2")):
        assert hub.pulled(f"{URL}/blob/{revision}/m.gguf") == model + b"2"
    assert Path(hub.json("plan", f"{REPOSITORY}/m.gguf")["model"]["path"]).parent.name == hub.commit()
    assert_refused(hub.tool("pull", f"{REPOSITORY}@other"), 3, "no such revision")


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("https://models.invalid/a/b", "not on the Hugging Face hub"),
        ("https://huggingface.co/datasets/a/b", "datasets"),
        ("https://huggingface.co/owner", "OWNER/NAME"),
        (f"{URL}/blob/main/%2E%2E/m.gguf", "not valid"),
        (f"{URL}/blob/main/other.gguf", "it has tiny #1.Q4_0.gguf"),
    ],
)
def test_wrong_addresses(hub: Hub, address: str, said: str) -> None:
    assert_refused(hub.tool("run", address), 3, said)


def test_any_part_names_a_split_model(build: Build, hub: Hub, tmp_path: Path) -> None:
    succeeded(
        run(build.llama / "llama-gguf-split", "--split-max-tensors", 8, build.model(), tmp_path / "m-Q8_0")
    )
    hub.files |= {f"Q8_0/{path.name}": path.read_bytes() for path in tmp_path.glob("m-*")}
    for address in (
        f"{URL}/blob/main/Q8_0/m-Q8_0-00002-of-00003.gguf",
        f"{REPOSITORY}:q8_0",
        f"{REPOSITORY}:m-Q8_0",
    ):
        assert hub.chosen(address) == "m-Q8_0-00001-of-00003.gguf"
    assert hub.json("pull", f"{REPOSITORY}:Q8_0")["parts"] == 3
    assert [model["parts"] for model in hub.json("list")["models"]] == [3]
    hub.json("rm", f"{REPOSITORY}:Q8_0")
    assert not list(hub.cache.glob("models/models--*"))


def test_only_a_path_that_exists_hides_a_repository(
    hub: Hub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    Path("owner").mkdir()
    assert hub.chosen(REPOSITORY) == "tiny #1.Q4_0.gguf"
    Path(REPOSITORY).symlink_to(hub.build.model())
    assert json.loads(hub.tool("plan", REPOSITORY, "--json").stdout)["model"]["path"] == REPOSITORY
