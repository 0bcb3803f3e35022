"""Images, adapters and embeddings through the tool, on generated models."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from harness import ENGINES, Build, Variables, assert_refused, run, succeeded, units_used, values
from mock_hub import REPOSITORY, Hub
from numpy.typing import NDArray
from server import serving

GENERATE = ("-p", "Hi", "-n", 6, "-c", 512, "--temp", 0, "--ignore-eos", "--no-warmup")
ON_CPU = ("--compute", "cpu")
MEAN = ("--pooling", "mean")


@pytest.fixture(scope="module")
def image(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("an image") / "noise.ppm"
    path.write_bytes(b"P6 168 112 255\n" + np.random.default_rng(1).bytes(168 * 112 * 3))
    return path


@pytest.mark.parametrize("projector", ["gemma3-mmproj", "qwen2vl-mmproj"])
def test_a_projector_gives_the_same_embeddings(
    build: Build, image: Path, tmp_path: Path, projector: str
) -> None:
    dump, stats, profile = tmp_path / "embeddings", tmp_path / "stats.json", tmp_path / "profile.json"
    files = ("-m", build.model(), "--mmproj", build.model(projector, "f16"), "--image", image)

    def embeddings(*command: object, variables: Variables) -> NDArray[np.float32]:
        dump.unlink(missing_ok=True)
        succeeded(run(*command, *files, *GENERATE, variables={**variables, "MTMD_DEBUG_EMBEDDINGS": dump}))
        return np.fromfile(dump, np.float32, offset=8)

    theirs = embeddings(build.llama / "llama-mtmd-cli", "--jinja", "--no-mmproj-offload", variables={})
    for engine, unit in (("cpu", "cpu"), ("native", "hmx")):
        ours = embeddings(
            build.tool,
            "run",
            variables={**ENGINES[engine], "HEXATILE_STATS": stats, "HEXATILE_PROFILE": profile},
        )
        assert np.linalg.norm(ours - theirs) < 0.005 * np.linalg.norm(theirs)
        assert unit in units_used(stats)
        events = json.loads(profile.read_text())["traceEvents"]
        assert not any(event.get("cat") == "fallback" for event in events)
        assert any("IM2COL+MUL_MAT" in event["name"] for event in events)


def test_a_server_sees_images_with_an_adapter(build: Build, image: Path) -> None:
    files = ("--mmproj", build.model("gemma3-mmproj", "f16"), "--lora", build.model("llama-lora", "f16"))
    with serving(build, build.model(), *files, *ON_CPU, "-c", 512) as server:
        server.wait_until_ready()
        url = "data:image/x-portable-pixmap;base64," + base64.b64encode(image.read_bytes()).decode()
        message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
        status, answer = server.ask("/v1/chat/completions", {"messages": [message], "max_tokens": 1})
        assert status == 200, answer
        assert len(server.ask("/lora-adapters")[1]) == 1


def test_an_adapter_changes_the_answer(build: Build) -> None:
    command = (build.tool, "run", build.model(), *ON_CPU, *GENERATE)
    assert (
        succeeded(run(*command, "--lora", build.model("llama-lora", "f16"))).stdout
        != succeeded(run(*command)).stdout
    )


def test_run_and_serve_give_the_same_embeddings(build: Build) -> None:
    options = (build.model("bert", "f16"), "--embedding", *MEAN, *ON_CPU)
    printed = succeeded(run(build.tool, "run", *options, stdin="\ufeffone two\r\n\r\nthree\r\n")).stdout
    with serving(build, *options) as server:
        server.wait_until_ready()
        served = server.ask("/v1/embeddings", {"input": ["one two", "three"]})[1]["data"]
    assert np.allclose(np.loadtxt(printed.splitlines()), [each["embedding"] for each in served], atol=1e-3)


def test_the_plan_counts_projectors_and_adapters(build: Build) -> None:
    projector, adapter = build.model("gemma3-mmproj", "f16"), build.model("llama-lora", "f16")
    plain = build.plan(build.model(), "--ram", "8G")
    plan = build.plan(
        build.model(), "--ram", "8G", "--mmproj", projector, "--lora", adapter, "--lora", adapter
    )
    assert plan["memory"]["projector"] > projector.stat().st_size
    assert plan["memory"]["adapters"] == pytest.approx(2 * adapter.stat().st_size, rel=0.1)
    assert (
        plan["memory_bytes"] - plain["memory_bytes"]
        == plan["memory"]["projector"] + plan["memory"]["adapters"]
    )
    assert build.plan(build.model(), "--ram", "8G", "--reranking")["batch"] == 2048


def test_wrong_files_and_options_are_named(build: Build, image: Path) -> None:
    model, adapter = build.model(), build.model("llama-lora", "f16")
    for arguments, code, text in [
        (("run", model, "--image", image, "-p", "Hi"), 2, "--mmproj"),
        (("run", model, "--image", "lost.png", "-p", "Hi"), 2, "lost.png"),
        (("serve", model, "--image", image), 2, "each request"),
        (("serve", model, "--embedding", "--reranking"), 2, "not both"),
        (("run", model, "--reranking", "-p", "Why?"), 2, "a document on each line"),
        (("serve", model, "--mmproj", model), 3, "not a projector"),
        (("serve", model, "--lora", model), 3, "not a LoRA adapter"),
        (("serve", build.model("qwen3"), "--lora", adapter), 3, "the adapter is for llama"),
    ]:
        assert_refused(run(build.tool, *arguments), code, text)


def test_a_model_from_the_hub_brings_its_projector(build: Build, hub: Hub, image: Path) -> None:
    projector = build.model("gemma3-mmproj", "f16").read_bytes()
    others = ["mmproj-F32.gguf", "mmproj-other-F16.gguf", "other/mmproj-F16.gguf"]
    hub.files = {"m-Q4_0.gguf": build.model().read_bytes(), "mmproj-m-F16.gguf": projector} | dict.fromkeys(
        others, b"wrong"
    )
    plan = hub.json("plan", REPOSITORY)
    assert plan["memory"]["projector"] == len(projector)
    assert values(plan["command"]["arguments"], "--mmproj")[0].endswith("mmproj-m-F16.gguf")
    hub.json("pull", REPOSITORY, "--no-mmproj")
    assert [each["file"] for each in hub.json("list")["models"]] == ["m-Q4_0.gguf"]
    first = succeeded(hub.tool("run", REPOSITORY, "--image", image, *ON_CPU, *GENERATE))
    hub.is_down = True
    assert succeeded(hub.tool("run", REPOSITORY, "--image", image, *ON_CPU, *GENERATE)).stdout == first.stdout
    assert hub.json("plan", REPOSITORY, "--no-mmproj")["memory"]["projector"] == 0
    assert hub.json("rm", REPOSITORY)["removed"] == ["m-Q4_0.gguf", "mmproj-m-F16.gguf"]
