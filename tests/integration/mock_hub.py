"""A stand-in for the Hugging Face hub on loopback. test_store.py runs huggingface_hub against it too."""

import hashlib
import json
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from harness import Build, Finished, clean_environment, run, succeeded

REPOSITORY = "owner/Tiny-GGUF"
HEADER_BYTES = 32 << 20


@lru_cache(maxsize=32)
def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass
class Hub:
    """The hub redirects downloads to its storage, which is another origin."""

    build: Build
    cache: Path
    files: dict[str, bytes] = field(default_factory=dict)  # the main branch
    branches: dict[str, dict[str, bytes]] = field(default_factory=dict)
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)
    url: str = ""
    storage_url: str = ""
    listing: bytes | None = None  # replaces the list of files
    page_size: int = 1000
    token: str = ""
    is_down: bool = False
    names_commits: bool = True  # some mirrors do not
    names_checksums: bool = True
    ignores_range: bool = False
    allowance: int = 1 << 40  # after so many bytes of files, connections break
    bytes_a_connection: int = 1 << 40
    sent: int = 0
    # Each is (a part of the path, status, headers), and answers one request.
    errors: list[tuple[str, int, dict[str, str]]] = field(default_factory=list)
    # When `sent` reaches a key, its function runs. It returns False to break the connection.
    events: dict[int, Callable[[], object]] = field(default_factory=dict)
    damage: Callable[[bytes], bytes] = bytes
    requests: list[tuple[float, str, str | None]] = field(default_factory=list)  # time, URL, Authorization

    def commit(self, revision: str = "main") -> str | None:
        files = self.files if revision == "main" else self.branches.get(revision)
        if files is None:
            return revision if revision in self.commits else None
        name = hashlib.sha1(
            repr([(path, sha256(content)) for path, content in files.items()]).encode()
        ).hexdigest()
        self.commits[name] = dict(files)
        return name

    def variables(self, **more: object) -> dict[str, str]:
        variables = {
            "HF_ENDPOINT": self.url,
            "HF_HUB_OFFLINE": "",
            "HF_HOME": self.cache.parent / "hf home",
            "HEXATILE_CACHE": self.cache,
            "HEXATILE_RETRIES": 1,
            "no_proxy": "*",
        }
        return {name: str(value) for name, value in (variables | more).items()}

    def tool(self, *arguments: object, token: str = "", **variables: object) -> Finished:
        return run(self.build.tool, *arguments, variables=self.variables(**({"HF_TOKEN": token} | variables)))

    def start(self, *command: object, **variables: object) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [str(word) for word in command],
            env=clean_environment(self.variables(**variables)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def json(self, *arguments: object, **variables: Any) -> Any:
        return json.loads(succeeded(self.tool(*arguments, "--json", **variables)).stdout)

    def chosen(self, name: str, *arguments: object, **variables: Any) -> str:
        return Path(self.json("plan", name, *arguments, **variables)["model"]["path"]).name

    def pulled(self, name: str = REPOSITORY, **variables: Any) -> bytes:
        return Path(self.json("pull", name, **variables)["path"]).read_bytes()


class Handler(BaseHTTPRequestHandler):
    hub: Hub
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status: int, body: bytes = b"", **headers: object) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def send_file(self, content: bytes) -> None:
        hub = self.hub
        wanted = (
            None if hub.ignores_range else re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        )
        first, end = (
            (int(wanted[1]), min(int(wanted[2] or 1 << 60) + 1, len(content)))
            if wanted
            else (0, len(content))
        )
        if first >= end:
            return self.answer(416)
        span = {"Content_Range": f"bytes {first}-{end - 1}/{len(content)}"} if wanted else {}
        self.answer(206 if wanted else 200, b"", Content_Length=end - first, **span)
        body = memoryview(hub.damage(content))[first:end][: hub.bytes_a_connection]
        self.close_connection = len(body) < end - first
        while body and self.command != "HEAD":
            count = min(
                len(body), 1 << 20, *(at - hub.sent for at in (hub.allowance, *hub.events) if at >= hub.sent)
            )
            hub.sent += count
            self.wfile.write(body[:count])
            body = body[count:]
            event = hub.events.pop(hub.sent, None)
            if (event and event() is False) or hub.sent >= hub.allowance:
                self.close_connection = True
                return

    def send_tree(self, revision: str, files: dict[str, bytes], start: int) -> None:
        hub = self.hub
        entries: list[object] = [
            {"type": "directory", "path": folder, "size": 0, "oid": "0" * 40}
            for folder in sorted({name.rpartition("/")[0] for name in files} - {""})
        ]
        for name, content in files.items():
            lfs = (
                {"lfs": {"oid": sha256(content), "size": len(content), "pointerSize": 134}}
                if self.is_lfs(name)
                else {}
            )
            entries.append(
                {"type": "file", "path": name, "size": len(content), "oid": sha256(content)[:40], **lfs}
            )
        end = start + hub.page_size
        following = f"{hub.url}/api/models/{REPOSITORY}/tree/{revision}?recursive=true&cursor={end}"
        link = {"Link": f'<{following}>; rel="next"'} if end < len(entries) else {}
        self.answer(200, hub.listing or json.dumps(entries[start:end]).encode(), **link)

    def is_lfs(self, name: str) -> bool:
        return self.hub.names_checksums and not name.endswith(".md")

    def serve_hub(self, path: str, query: dict[str, list[str]]) -> None:
        hub = self.hub
        found = re.fullmatch(r"/api/models/([^/]+/[^/]+)/(tree|revision)/([^/]+)()", path)
        found = found or re.fullmatch(r"/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)", path)
        if not found or (found[2] == "revision" and not hub.names_commits):
            return self.answer(404)
        if found[1].lower() != REPOSITORY.lower() or (
            hub.token and self.headers["Authorization"] != f"Bearer {hub.token}"
        ):
            return self.answer(
                401, X_Error_Code="RepoNotFound", X_Error_Message="Invalid username or password."
            )
        if found[1] != REPOSITORY:
            return self.answer(307, Location=self.path.replace(found[1], REPOSITORY))
        commit, name = hub.commit(unquote(found[3])), unquote(found[4])
        if commit is None:
            self.answer(404, X_Error_Code="RevisionNotFound")
        elif found[2] == "revision":
            siblings = [{"rfilename": each} for each in hub.commits[commit]]
            self.answer(200, json.dumps({"id": REPOSITORY, "sha": commit, "siblings": siblings}).encode())
        elif found[2] == "tree":
            self.send_tree(found[3], hub.commits[commit], int(query.get("cursor", ["0"])[0]))
        elif name not in hub.commits[commit]:
            self.answer(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        else:
            content = hub.commits[commit][name]
            etag = sha256(content)[: 64 if self.is_lfs(name) else 40]
            location = f"{hub.storage_url}/storage/{commit}/{quote(name)}"
            self.answer(
                302,
                Location=location,
                X_Repo_Commit=commit,
                X_Linked_Etag=f'"{etag}"',
                X_Linked_Size=len(content),
            )

    def do_GET(self) -> None:
        hub = self.hub
        url = urlsplit(self.path)
        hub.requests.append(
            (time.monotonic(), f"http://{self.headers['Host']}{self.path}", self.headers["Authorization"])
        )
        if hub.is_down:
            self.close_connection = True
        elif hub.errors and hub.errors[0][0] in url.path:
            _, status, headers = hub.errors.pop(0)
            self.answer(status, b"an error page", **headers)
        elif url.path.startswith("/storage/"):
            _, _, commit, name = url.path.split("/", 3)
            self.send_file(hub.commits[commit][unquote(name)])
        else:
            self.serve_hub(url.path, parse_qs(url.query))

    do_HEAD = do_GET

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving_hub(build: Build, folder: Path) -> Iterator[Hub]:
    hub = Hub(
        build, folder / "a cache", {"README.md": b"Tiny", "tiny #1.Q4_0.gguf": build.model().read_bytes()}
    )
    handler = type("BoundHandler", (Handler,), {"hub": hub})
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as storage,
    ):
        hub.url, hub.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in (site, storage))
        for server in (site, storage):
            threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield hub
        finally:
            site.shutdown()
            storage.shutdown()
