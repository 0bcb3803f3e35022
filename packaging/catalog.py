"""List the archives in a folder: runtime-catalog.json in npu-optimize's format, and SHA256SUMS."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

from archive import TARGETS

ROOT = Path(__file__).resolve().parents[1]
VERSION = re.findall(r"project\(hexatile VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]


def release_date() -> int:
    """SOURCE_DATE_EPOCH, else the last commit's time, else now."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "")
    if not text and (ROOT / ".git").exists():
        text = subprocess.check_output(["git", "log", "-1", "--format=%ct"], cwd=ROOT, text=True).strip()
    if text and not text.isdecimal():
        sys.exit(f"dist: SOURCE_DATE_EPOCH is '{text}', not a count of seconds")
    return int(text or time.time())


def base_url() -> str:
    url = os.environ.get("BASE_URL", "").strip().rstrip("/")
    parts = urlsplit(url)
    if url and (parts.scheme not in ("http", "https") or not parts.netloc or re.search(r"[\s?#]", url)):
        sys.exit(f"dist: BASE_URL is '{url}': give the http or https address of the folder of the archives")
    return url


def write_catalog(folder: Path) -> None:
    catalog = json.loads((ROOT / "packaging/runtime-catalog.json").read_text(encoding="utf-8"))
    catalog["updated_at"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(release_date()))
    ours = next(source for source in catalog["sources"] if source["name"] == "hexatile")
    url = base_url()
    sums = []
    for target in TARGETS.values():
        path = folder / target.file(VERSION)
        # A client must not be sent to an archive that this release lacks.
        entry = ours["runtimes"].pop(target.catalog_id)
        if not path.exists():
            continue
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        entry |= {"version": f"v{VERSION}", "sha256": digest, "size_bytes": path.stat().st_size}
        ours["runtimes"][target.catalog_id] = entry | ({"download_url": f"{url}/{path.name}"} if url else {})
        sums.append(f"{digest}  {path.name}\n")
    if not sums:
        sys.exit(f"dist: {folder} has no archive of version {VERSION}")
    for path in sorted(folder.glob(f"hexatile[-_]{VERSION}*")):
        if path.suffix in (".whl", ".deb", ".aar"):
            sums.append(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n")
    (folder / "runtime-catalog.json").write_text(json.dumps(catalog, indent=2) + "\n", encoding="utf-8")
    (folder / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="BASE_URL says where they will be published."
    )
    parser.add_argument("folder", type=Path)
    write_catalog(parser.parse_args().folder)
