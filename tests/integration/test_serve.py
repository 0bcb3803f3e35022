"""`hexatile serve` and `run` with the real llama.cpp: clients, crashes, sessions and a rival backend."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from harness import Build, run, succeeded, units_used
from server import Server, serving

STREAMS = 4
TOKENS = 12
GENERATE = ("-p", "Hi", "-n", 4, "--temp", 0, "--ignore-eos", "-no-cnv", "--no-warmup")


def chat_at_once(server: Server, streams: int = STREAMS) -> list[str]:
    together = threading.Barrier(streams)

    def chat(index: int) -> str:
        with openai.OpenAI(
            base_url=f"http://127.0.0.1:{server.port}/v1", api_key="none", max_retries=0
        ) as client:
            model = client.models.list().data[0].id
            together.wait()
            chunks = list(
                client.chat.completions.create(
                    model=model,
                    messages=[{"role": "user", "content": "abcd"[index] * 3}],
                    max_tokens=TOKENS,
                    temperature=0,
                    stream=True,
                    stream_options={"include_usage": True},
                    extra_body={"ignore_eos": True},
                )
            )
        assert chunks[-1].usage is not None and chunks[-1].usage.completion_tokens == TOKENS
        pieces = [chunk.choices[0].delta.content for chunk in chunks if chunk.choices]
        assert sum(map(bool, pieces)) > 1
        return "".join(filter(None, pieces))

    with ThreadPoolExecutor(streams) as pool:
        return list(pool.map(chat, range(streams)))


def test_four_chats_stream_at_once_through_a_dsp_crash(build: Build, tmp_path: Path) -> None:
    stats = tmp_path / "stats.json"
    faulty = ("--simulate", "sm8650", "--compute", "npu", "--sim-fault", "die-after=8", "--stats", stats)
    with serving(build, build.model(), *faulty, "--metrics") as server:
        server.wait_until_ready()
        assert "new session" not in server.log.read_text()
        assert len(set(chat_at_once(server))) > 1
        assert "new session" in server.log.read_text()
        assert all("id_task" in slot for slot in server.ask("/slots")[1])  # each of the four has worked
        assert chat_at_once(server, 1) != [""]
    assert json.loads(stats.read_text())["npu"]["faults"] == 1
    assert "cpu" not in units_used(stats)


def test_the_servers_calls_replan_little_and_restore_state(build: Build, tmp_path: Path) -> None:
    """Chats of changing lengths alternate, so that their state is saved to the prompt cache and restored."""
    stats = tmp_path / "stats.json"
    words = random.Random(1)
    chats = [[words.randrange(3, 300) for _ in range(20 + 7 * index)] for index in range(3)]
    rounds = 4
    with serving(
        build, build.model(), "--compute", "cpu", "--stats", stats, "-np", 1, "--cache-ram", 8
    ) as server:
        server.wait_until_ready()
        for turn in range(rounds):
            for chat in chats:
                answer = server.complete(chat, 40)
                assert answer["timings"]["prompt_n"] == (len(chat) if turn == 0 else 1 + turn)
                chat += [words.randrange(3, 300) for _ in range(2 + turn)]
    plans = json.loads(stats.read_text())["plans"]
    # One for each length of prompt, and a few for decoding and warming up: none for a token or a restore.
    assert plans["lowered"] <= len(chats) + (rounds - 1) + 4
    assert plans["reused"] >= rounds * len(chats) * 39


@pytest.mark.parametrize(("granted", "devices"), [(4, "HTP0,HTP1,HTP2"), (2, "HTP0,HTP1"), (1, "HTP0")])
def test_sessions_are_chosen_by_trying(build: Build, tmp_path: Path, granted: int, devices: str) -> None:
    model = tmp_path / "deep.gguf"
    succeeded(run(build.folder / "bin/make-model", "llama", "f16", model, 12))
    command = (
        build.tool,
        "run",
        model,
        "--simulate",
        "sm8850",
        "--compute",
        "npu",
        "-c",
        256,
        "-ub",
        8,
        "--window-kib",
        1024,
        *GENERATE,
    )
    finished = succeeded(run(*command, "--sim-fault", f"sessions={granted},address-space=6M", "-lv", 4))
    assert f"running on {devices} (" in finished.stderr
    assert finished.stderr.count("model buffer size") == len(devices.split(","))
    assert ("the device grants" in finished.stderr) == (granted < 3)
    assert "CPU engine" not in finished.stderr
    assert finished.stdout == succeeded(run(*command)).stdout


@pytest.mark.parametrize("kind", ["draft", "lookup"])
def test_speculation_guesses_tokens_and_changes_none(build: Build, kind: str) -> None:
    speculation = ("--draft", build.model()) if kind == "draft" else ("--lookup",)
    answers = []
    for options in ((), speculation):
        with serving(build, build.model(), "--compute", "cpu", "--spec-draft-p-min", 0, *options) as server:
            server.wait_until_ready()
            answers.append(server.complete([5, 6, 7] * 8, 64))
    plain, guessed = answers
    assert guessed["content"] == plain["content"]
    assert guessed["timings"]["draft_n"] > 0
    assert "draft_n" not in plain["timings"]


def test_a_plan_counts_the_draft_and_a_single_answer_says_that_it_has_none(build: Build) -> None:
    alone, both = (
        build.plan(build.model(), *options)["memory"]["weights"]
        for options in ((), ("--draft", build.model()))
    )
    assert both == 2 * alone
    finished = succeeded(run(build.tool, "run", build.model(), "--lookup", *GENERATE))
    assert "only in a chat or a server" in finished.stderr


def test_a_launch_self_tests_the_npu_once(build: Build, tmp_path: Path) -> None:
    """The listing tests it. Here the DSP then turns faulty, which only a second self-test would notice."""
    wrapper = tmp_path / "llama-completion"
    wrapper.write_text("""#!/bin/sh
        [ "$1" = --list-devices ] && export HEXATILE_SIM_FAULT=$LISTING || export HEXATILE_SIM_FAULT=bad-hmx
        exec "$LLAMA" "$@"
        """)
    wrapper.chmod(0o755)
    command = (build.tool, "run", build.model(), "--simulate", "sm8650", "--compute", "npu", *GENERATE)
    variables = {"HEXATILE_LLAMA_DIR": tmp_path, "LLAMA": build.llama / wrapper.name}
    assert "self-test" not in succeeded(run(*command, variables=variables)).stderr
    # A unit that the listing did not pass is still tested.
    assert (
        "failed its self-test"
        in succeeded(run(*command, variables={**variables, "LISTING": "no-hmx"})).stderr
    )


def test_llama_cpps_own_hexagon_backend_is_left_alone(
    build: Build, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(build.folder / "decoy")
    assert build.run_llama("llama-completion", *GENERATE, variables={}).returncode == 77  # the decoy bites
    stats = tmp_path / "stats.json"
    finished = succeeded(
        run(build.tool, "run", build.model(), "--compute", "cpu", "--stats", stats, *GENERATE)
    )
    assert "running on HXT0 (" in finished.stderr
    assert units_used(stats) == {"cpu"}
    with serving(
        build, build.model(), "--compute", "cpu", "-md", build.model(), "--spec-type", "draft-simple"
    ) as server:
        server.wait_until_ready()
        server.complete([5, 6, 7], 8)
