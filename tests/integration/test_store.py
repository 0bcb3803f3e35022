"""Downloads over a bad network, and the cache that `pull`, `list` and `rm` manage."""

import json
import os
import pty
import random
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import formatdate
from pathlib import Path

import pytest
from harness import Build, assert_refused, clean_environment, run, succeeded
from mock_hub import HEADER_BYTES, REPOSITORY, Hub, serving_hub, sha256

MIB = 1 << 20
GENERATE = ("--compute", "cpu", "-p", "Hi", "-n", 4, "--temp", 0, "--ignore-eos")
TOKEN = "made-up-token"


def version(build: Build, seed: int, size: int = 49 * MIB) -> bytes:
    """Versions have the same size and header, and differ throughout the rest."""
    model = build.model().read_bytes()
    return model + (random.Random(seed).randbytes(4096) * (size // 4096))[: size - len(model)]


@pytest.fixture
def big(build: Build, hub: Hub) -> bytes:
    hub.files = {"m-Q4_0.gguf": version(build, 1)}
    return hub.files["m-Q4_0.gguf"]


def stored(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def pause_at(hub: Hub, sent: int) -> tuple[threading.Event, threading.Event]:
    reached, resume = threading.Event(), threading.Event()

    def pause() -> None:
        reached.set()
        resume.wait(60)

    hub.events[sent] = pause
    return reached, resume


@pytest.mark.parametrize("at", [10 * MIB, 40 * MIB])
@pytest.mark.parametrize("kind", ["hub", "history rewritten", "mirror", "mirror without checksums"])
def test_a_file_that_changes_during_a_transfer_comes_as_one_version(
    build: Build, hub: Hub, big: bytes, kind: str, at: int
) -> None:
    hub.names_commits, hub.names_checksums = "mirror" not in kind, "without" not in kind

    def change() -> bool:
        hub.files = {"m-Q4_0.gguf": version(build, 2)}
        if kind == "history rewritten":
            hub.commits.clear()
        return False

    hub.events[at] = change
    succeeded(hub.tool("run", REPOSITORY, *GENERATE))
    (model,) = hub.json("list")["models"]
    assert sha256(Path(model["path"]).read_bytes()) == sha256(big if kind == "hub" else version(build, 2))


def test_a_wrong_checksum_is_never_cached(hub: Hub) -> None:
    hub.damage = lambda content: content[:-1] + b"?"
    finished = hub.tool("run", REPOSITORY, *GENERATE)
    assert (finished.returncode, finished.stdout, "checksum" in finished.stderr) == (3, "", True)
    assert hub.json("list") == {"models": [], "unfinished": [], "bytes": 0}


def test_pull_repairs_a_damaged_file(hub: Hub) -> None:
    content = hub.pulled()
    Path(hub.json("list")["models"][0]["path"]).write_bytes(content[:-1] + b"?")
    assert hub.pulled() == content
    Path(hub.json("list")["models"][0]["path"]).write_bytes(content[:-1])
    succeeded(hub.tool("run", REPOSITORY, *GENERATE))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGHUP])
def test_a_signal_leaves_no_token_and_the_next_run_resumes(
    build: Build, hub: Hub, big: bytes, number: int
) -> None:
    hub.token = TOKEN
    reached, resume = pause_at(hub, 40 * MIB)
    with hub.start(build.tool, "run", REPOSITORY, *GENERATE, HF_TOKEN=TOKEN) as process:
        assert reached.wait(60)
        assert Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text() == ""
        while sum(path.stat().st_size for path in stored(hub.cache)) < 40 * MIB:
            time.sleep(0.01)
        process.send_signal(number)
        assert TOKEN not in "".join(process.communicate())
    assert not any(TOKEN.encode() in path.read_bytes() for path in stored(hub.cache.parent))
    assert hub.json("list")["unfinished"] == [{"repository": REPOSITORY, "bytes": 40 * MIB}]
    hub.sent = 0
    assert hub.pulled(token=TOKEN) == big
    assert hub.sent == len(big) - 40 * MIB
    resume.set()


def test_the_token_goes_only_to_the_hub(hub: Hub) -> None:
    hub.token = TOKEN
    home = Path(hub.variables()["HF_HOME"])
    home.mkdir()
    (home / "token").write_text(f"\ufeff{TOKEN}\r\n")
    hub.pulled()
    assert {(url.startswith(hub.url + "/"), header) for _, url, header in hub.requests} == {
        (True, f"Bearer {TOKEN}"),
        (False, None),
    }
    assert_refused(hub.tool("pull", REPOSITORY, HF_HUB_DISABLE_IMPLICIT_TOKEN=1), 3, "HF_TOKEN")
    hub.requests.clear()
    hub.errors = [("/revision/", 307, {"Location": f"{hub.storage_url}/elsewhere"})]
    hub.tool("pull", REPOSITORY)
    assert [header for _, url, header in hub.requests if url.endswith("/elsewhere")] == [None]


def test_a_gated_repository_says_so(hub: Hub) -> None:
    hub.errors = [("/resolve/", 403, {"X-Error-Code": "GatedRepo"})]
    assert_refused(hub.tool("run", REPOSITORY), 3, "accept its terms")


@pytest.mark.parametrize("at", [MIB, 40 * MIB])
def test_two_commands_share_one_transfer(build: Build, hub: Hub, big: bytes, at: int) -> None:
    reached, resume = pause_at(hub, at)
    with hub.start(build.tool, "pull", REPOSITORY) as first:
        assert reached.wait(60)
        with hub.start(build.tool, "run", REPOSITORY, *GENERATE) as second:
            assert second.stderr is not None
            assert "waiting for another program" in second.stderr.readline()
            assert_refused(hub.tool("rm", REPOSITORY), 3, "is downloading")
            resume.set()
            assert (first.wait(), second.wait()) == (0, 0)
    assert hub.sent == len(big)


def test_a_link_that_keeps_dropping_gets_there(hub: Hub, big: bytes) -> None:
    hub.bytes_a_connection = 3 * MIB
    assert (hub.pulled(HEXATILE_RETRIES=0) == big, hub.sent) == (True, len(big))


@pytest.mark.parametrize("where", ["/revision/", "/tree/", "/resolve/", "/storage/"])
def test_a_passing_error_is_tried_again(hub: Hub, where: str) -> None:
    def pull(status: int) -> None:
        with serving_hub(hub.build, hub.cache / str(status)) as own:
            own.errors = [(where, status, {})]
            own.pulled()
            assert own.errors == []

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(pull, (408, 429, 500, 502, 503, 504)))


@pytest.mark.parametrize("form", ["seconds", "date", "rate limit"])
def test_the_wait_is_as_the_hub_says(hub: Hub, form: str) -> None:
    headers = {
        "seconds": {"Retry-After": "1"},
        "date": {"Retry-After": formatdate(time.time() + 2, usegmt=True)},
        "rate limit": {"RateLimit": '"api";r=0;t=1'},
    }
    hub.errors = [("/revision/", 429, headers[form])]
    hub.pulled()
    assert hub.requests[1][0] - hub.requests[0][0] >= 1  # the back-off alone is 0.5 s


def test_an_error_that_stays_is_named(hub: Hub) -> None:
    hub.errors = [("/revision/", 408, {})] * 2
    assert_refused(hub.tool("pull", REPOSITORY), 3, "HTTP 408")
    hub.errors = [("/revision/", 429, {"Retry-After": "7200"})]
    assert "120 minutes" in hub.tool("pull", REPOSITORY).stderr


def test_every_page_of_the_listing_is_read(hub: Hub) -> None:
    hub.files = {f"{index}.md": b"x" for index in range(7)} | hub.files
    hub.page_size = 2
    assert hub.chosen(REPOSITORY) == "tiny #1.Q4_0.gguf"


def test_a_mirror_that_ignores_ranges_works(hub: Hub, big: bytes) -> None:
    hub.ignores_range = True
    hub.events[HEADER_BYTES + 45 * MIB] = lambda: False
    assert hub.pulled() == big


def test_free_space_is_checked_first(hub: Hub) -> None:
    hub.listing = json.dumps([{"type": "file", "path": "m.gguf", "size": 1 << 52, "oid": "1" * 40}]).encode()
    assert_refused(hub.tool("pull", REPOSITORY), 3, "make room")
    assert not any("/resolve/" in url for _, url, _ in hub.requests)


def test_a_terminal_gets_a_bar_with_rate_and_time_left(build: Build, hub: Hub, big: bytes) -> None:
    hub.events[40 * MIB] = lambda: time.sleep(0.6)
    ours, terminal = pty.openpty()
    subprocess.run(
        [build.tool, "pull", REPOSITORY],
        env=clean_environment(hub.variables()),
        stdout=subprocess.PIPE,
        stderr=terminal,
        check=True,
    )
    os.close(terminal)
    assert re.search(r"\[#+\.+\] +\d+% of 49 MiB, [\d.]+ MiB/s, 0:\d\d left", os.read(ours, 4096).decode())
    os.close(ours)


def test_a_cached_model_outlives_changes_on_the_hub(build: Build, hub: Hub) -> None:
    model = build.model().read_bytes()
    hub.files = {"m-Q4_0.gguf": model, "m-Q8_0.gguf": model + b"8"}
    hub.pulled(f"{REPOSITORY}:Q4_0")
    hub.files["m-Q4_0.gguf"] = model + b"changed"
    hub.pulled(f"{REPOSITORY}:Q8_0")
    hub.is_down = True
    for address in (f"{REPOSITORY}:Q4_0", REPOSITORY, REPOSITORY.lower()):
        assert Path(hub.json("plan", address)["model"]["path"]).read_bytes() == model
    hub.is_down = False
    assert hub.pulled(f"{REPOSITORY}:Q4_0") == model + b"changed"
    assert Path(hub.json("plan", f"{REPOSITORY}:Q4_0")["model"]["path"]).read_bytes() == model + b"changed"
    assert len(hub.json("list")["models"]) == 3


@pytest.mark.parametrize("value", ["1", "true", "ON"])
def test_offline_means_no_request(hub: Hub, value: str) -> None:
    assert_refused(hub.tool("run", REPOSITORY, HF_HUB_OFFLINE=value), 3, "HF_HUB_OFFLINE")
    assert hub.requests == []
    content = hub.pulled(f"{REPOSITORY}:Q4_0")
    hub.requests.clear()
    assert hub.pulled(HF_HUB_OFFLINE=value) == content
    assert_refused(hub.tool("run", f"{REPOSITORY}:Q8_0", HF_HUB_OFFLINE=value), 3, "only tiny #1.Q4_0.gguf")
    assert hub.requests == []


def huggingface_hub(hub: Hub, code: str, **variables: object) -> str:
    script = f"import huggingface_hub as hf; print({code})"
    return succeeded(
        run(sys.executable, "-c", script, variables=hub.variables(HF_HUB_DISABLE_XET=1, **variables))
    ).stdout.strip()


@pytest.mark.parametrize("links", ["", "1"])
def test_the_cache_is_shared_with_huggingface_hub(build: Build, hub: Hub, links: str) -> None:
    model = build.model().read_bytes()
    hub.files = {"README.md": b"Tiny", "ours/m-Q4_0.gguf": model, "m-Q8_0.gguf": model + b"8"}
    shared = {"HEXATILE_CACHE": "", "HF_HUB_DISABLE_SYMLINKS": links}
    ours = hub.json("pull", REPOSITORY, **shared)["path"]
    assert (
        huggingface_hub(hub, f"hf.hf_hub_download('{REPOSITORY}', 'ours/m-Q4_0.gguf')", HF_HUB_OFFLINE=1)
        == ours
    )
    theirs = huggingface_hub(
        hub,
        f"[hf.hf_hub_download('{REPOSITORY}', name) for name in ('README.md', 'm-Q8_0.gguf')][1]",
        **shared,
    )
    hub.sent = 0
    # With HEXATILE_CACHE set, too.
    assert (
        hub.json("pull", f"{REPOSITORY}:Q8_0", **shared)["path"]
        == hub.json("pull", f"{REPOSITORY}:Q8_0")["path"]
        == theirs
    )
    assert hub.sent == 0
    assert hub.json("rm", REPOSITORY, "--all", **shared)["freed_bytes"] == 2 * len(model) + 1
    assert huggingface_hub(hub, "(scan := hf.scan_cache_dir()).warnings, scan.size_on_disk") == "[] 4"


def write_version_1_cache(folder: Path, files: dict[str, bytes], listed: dict[str, bytes]) -> None:
    """As release 0.1.0 left it: the listing, the finished files, and an interrupted one with its token."""
    entries = [
        {"type": "file", "path": name, "size": len(content), "oid": sha256(content)[:40]}
        for name, content in listed.items()
    ]
    others = {
        "files.json": json.dumps(entries).encode(),
        "unfinished-1f2e/m-F16.gguf": b"GGUF",
        "unfinished-1f2e/m-F16.gguf.77.token": TOKEN.encode(),
    }
    for name, content in (files | others).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HEXATILE_CACHE", ""), ("XDG_CACHE_HOME", "hexatile"), ("HOME", ".cache/hexatile")],
)
def test_the_first_releases_cache_still_opens(
    build: Build, hub: Hub, tmp_path: Path, variable: str, below: str
) -> None:
    succeeded(
        run(build.llama / "llama-gguf-split", "--split-max-tensors", 8, build.model(), tmp_path / "m-Q8_0")
    )
    hub.files |= {f"Q8_0/{path.name}": path.read_bytes() for path in tmp_path.glob("m-*")}
    folder = tmp_path / "old" / below / "models" / REPOSITORY
    write_version_1_cache(
        folder, {name: content for name, content in hub.files.items() if name != "README.md"}, hub.files
    )
    variables = {"HEXATILE_CACHE": "", "XDG_CACHE_HOME": "", variable: str(tmp_path / "old")}
    expected = succeeded(run(build.tool, "run", build.model(), *GENERATE)).stdout
    for hub.is_down in (True, False):
        for tag in ("", ":q8_0"):
            assert succeeded(hub.tool("run", REPOSITORY + tag, *GENERATE, **variables)).stdout == expected
    assert hub.json("pull", REPOSITORY, **variables)["path"] == str(folder / "tiny #1.Q4_0.gguf")
    assert hub.sent == 0
    assert not list(folder.rglob("*.token"))
    assert [model["parts"] for model in hub.json("list", **variables)["models"]] == [3, 1]
    (folder / "tiny #1.Q4_0.gguf").write_bytes(
        build.model().read_bytes()[:-1] + b"?"
    )  # that release could mix two versions
    assert hub.pulled(**variables) == build.model().read_bytes()
    hub.json("rm", REPOSITORY, "--all", **variables)
    assert not folder.exists()


def test_list_and_rm(build: Build, hub: Hub) -> None:
    model = build.model().read_bytes()
    hub.files = {"m-Q4_0.gguf": model, "copy-Q4_1.gguf": model, "mmproj-F16.gguf": b"any file"}
    assert (hub.tool("list").returncode, hub.tool("list").stdout) == (0, "")
    for name in hub.files:
        assert hub.pulled(f"{REPOSITORY}/{name}") == hub.files[name]
    listed = hub.json("list")["models"]
    assert {each["file"]: each["bytes"] for each in listed} == {
        name: len(content) for name, content in hub.files.items()
    }
    assert re.search(rf"^ +\d+ MiB  {REPOSITORY}/m-Q4_0.gguf$", hub.tool("list").stdout, re.MULTILINE)
    assert_refused(hub.tool("rm", REPOSITORY), 3, "--all")
    assert_refused(hub.tool("rm", f"{REPOSITORY}:Q8_0"), 3, "no file matches")
    assert hub.json("rm", f"{REPOSITORY}:q4_1")["freed_bytes"] == 0  # the other file has the same blob
    assert Path(listed[1]["path"]).read_bytes() == model
    assert hub.json("rm", listed[1]["name"]) == {
        "repository": REPOSITORY,
        "removed": ["m-Q4_0.gguf"],
        "freed_bytes": len(model),
    }
    hub.json("rm", REPOSITORY)
    assert not list(hub.cache.glob("models/models--*"))
    assert_refused(hub.tool("rm", REPOSITORY), 3, "not in the cache")


FAULTS = ["kill", "terminate", "stall", "truncate", "change", "corrupt", "full disk", "error"]


def survive(build: Build, folder: Path, seed: int) -> str:
    """One transfer with a random fault at a random point, and then a healthy one."""
    choose = random.Random(seed)
    size = build.model().stat().st_size + 300_000
    versions = [version(build, index, size + choose.choice((0, 0, 5)) * index) for index in range(2)]
    fault, at = FAULTS[seed % len(FAULTS)], choose.randrange(1, size)
    address = choose.choice((REPOSITORY, f"{REPOSITORY}/m.gguf"))
    with serving_hub(build, folder / str(seed)) as hub:
        hub.files = {"m.gguf": versions[0]}
        hub.names_commits, hub.ignores_range = choose.random() < 0.7, choose.random() < 0.2
        started = threading.Event()

        def interfere() -> bool:
            started.wait()
            if fault in ("kill", "terminate"):
                time.sleep(choose.uniform(0, 0.02))
                getattr(process, fault)()
            elif fault == "stall":
                with suppress(subprocess.TimeoutExpired):
                    process.wait(2.5)
            elif fault == "change":
                hub.files = {"m.gguf": versions[1]}
            elif fault == "error":
                hub.errors = [("/", choose.choice((403, 404, 416, 503)), {})]
            return False

        limit = ["prlimit", f"--fsize={at}"] if fault == "full disk" else []
        if fault == "corrupt":
            hub.damage = lambda content: content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
            hub.allowance = choose.choice((at + 1, 1 << 40))
        elif not limit:
            # A signal may also come after the last byte, while the file is verified and moved.
            hub.events[choose.choice((at, size)) if fault in ("kill", "terminate") else at] = interfere
        retries = choose.randrange(2)
        with hub.start(
            *limit,
            build.tool,
            "pull",
            address,
            HEXATILE_RETRIES=retries,
            HF_HUB_DOWNLOAD_TIMEOUT=0.3 if fault == "stall" else 30,
        ) as process:
            started.set()
            output, errors = process.communicate()
        story = f"seed {seed}, {fault} at {at}: {errors}"
        assert process.returncode in ({"kill": -9, "terminate": -15}.get(fault, 3), 0), story
        offered = [Path(model["path"]) for model in hub.json("list")["models"]]
        offered += hub.cache.glob("models/*/snapshots/*/*")
        offered += [Path(output.strip())] if process.returncode == 0 else []
        assert all(path.read_bytes() in versions for path in offered), story
        for blob in hub.cache.glob("models/*/blobs/*"):
            assert blob.suffix == ".incomplete" or sha256(blob.read_bytes()) == blob.name, story
        assert fault != "full disk" or (process.returncode == 3 and "make room" in errors), story

        hub.damage, hub.allowance, hub.errors = bytes, 1 << 40, []
        hub.events.clear()
        assert hub.pulled(address) == hub.files["m.gguf"], story
        return f"{fault}: {process.returncode}"


def test_no_fault_makes_the_cache_offer_a_wrong_file(build: Build, tmp_path: Path) -> None:
    build.model()
    with ThreadPoolExecutor(8) as pool:
        outcomes = set(pool.map(lambda seed: survive(build, tmp_path, seed), range(200)))
    # The faults did strike.
    assert {
        "kill: -9",
        "terminate: -15",
        "corrupt: 3",
        "full disk: 3",
        "error: 3",
        "stall: 0",
        "change: 0",
    } <= outcomes
