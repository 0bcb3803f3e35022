"""`hexatile serve` with the demo model, for OpenAI's client and a browser. `make test-clients` runs this."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import openai
import pytest
from harness import ROOT, Build, units_used
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from server import DEADLINE_SECONDS, Server, serving

MODEL = ROOT / ".deps/demo.gguf"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["London", "Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}


def client_of(server: Server) -> openai.OpenAI:
    server.wait_until_ready()
    return openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="none", max_retries=0)


@pytest.fixture(scope="module")
def server(build: Build, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    stats = tmp_path_factory.mktemp("stats") / "stats.json"
    npu = ("--compute", "npu", "--simulate", "sm8750", "--stats", stats)
    with serving(build, MODEL, *npu, "--ctx", 2048, "-n", 24, "--temp", 0) as running:
        yield running
    assert units_used(stats) == {"hvx", "hmx"}


def test_streaming(server: Server) -> None:
    chunks = client_of(server).chat.completions.create(model="demo", messages=QUESTION, stream=True)
    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices]
    assert len(pieces) > 3
    assert "Paris" in "".join(pieces)


def test_a_json_schema(server: Server) -> None:
    schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": CITY}}
    answer = client_of(server).chat.completions.create(
        model="demo", messages=QUESTION, response_format=schema
    )
    assert json.loads(answer.choices[0].message.content or "") == {"city": "Paris"}


def test_a_tool_call(build: Build) -> None:
    """The demo model's own template has no tools, so it gets one that has."""
    template = ("--chat-template-file", ROOT / "tests/hosts/tools.jinja")
    with serving(build, MODEL, "--ctx", 1024, *template) as server:
        answer = client_of(server).chat.completions.create(
            model="demo",
            messages=[{"role": "user", "content": "What is the weather in Paris?"}],
            tools=[{"type": "function", "function": {"name": "weather", "parameters": CITY}}],
            tool_choice="required",
            parallel_tool_calls=False,
            temperature=0,
            max_tokens=64,
        )
    (call,) = answer.choices[0].message.tool_calls or []
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Paris"})


def test_embeddings(build: Build) -> None:
    texts = ["The cat sleeps on the sofa.", "A kitten naps on the couch.", "Interest rates rose by 2%."]
    with serving(build, MODEL, "--ctx", 512, "--embedding", "--pooling", "mean") as server:
        cat, kitten, rates = (
            row.embedding for row in client_of(server).embeddings.create(model="demo", input=texts).data
        )
    assert math.dist(cat, kitten) < math.dist(cat, rates)


def test_the_web_page_holds_a_chat(server: Server, tmp_path: Path) -> None:
    server.wait_until_ready()
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--disable-background-networking", "--no-proxy-server"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService("/usr/bin/chromedriver")) as browser:
        browser.get(f"http://127.0.0.1:{server.port}/")
        wait = WebDriverWait(browser, DEADLINE_SECONDS / 4)
        box = wait.until(lambda page: page.find_element(By.CSS_SELECTOR, "#user-in:enabled"))
        browser.execute_script(
            "Object.assign(document.gMe.apiRequestOptions, {temperature: 0, n_predict: 12, max_tokens: 12})"
        )
        for country, capital in (("France", "Paris"), ("Italy", "Rome")):
            box.send_keys(f"What is the capital of {country}?")
            browser.find_element(By.ID, "user-btn").click()
            wait.until(lambda _: box.is_enabled())
            assert capital in browser.find_element(By.ID, "chat-div").text
        assert "Paris" in browser.find_element(By.ID, "chat-div").text
        browser.save_screenshot(tmp_path / "chat.png")
