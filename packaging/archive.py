"""What an archive is for each target, the checks that it must pass, and packing it."""

import configparser
import gzip
import os
import re
import subprocess
import tarfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

DSP_LIBRARIES = [f"libhexatile-htp-v{version}.so" for version in (68, 69, 73, 75, 79, 81)]
PROGRAMS = [
    "hexatile",
    "llama-completion",
    "llama-cli",
    "llama-server",
    "llama-bench",
    "llama-mtmd-cli",
    "llama-embedding",
]

GLIBC = r"lib(c|m|dl|rt|pthread|gcc_s|ssl|crypto)\.so\.\d|ld-linux-.*"
BIONIC = r"lib(c|m|dl|log)\.so"
WINDOWS = (
    r"(?i)(api-ms-win-.*|advapi32|bcrypt|cfgmgr32|crypt32|kernel32|ntdll|setupapi|shell32|user32|ws2_32)\.dll"
)
# Only the GPU backend needs it, and ggml skips a backend that does not load.
OPENCL = r"(lib)?OpenCL\.(dll|so(\.1)?)"


@dataclass(frozen=True)
class Target:
    name: str  # of its preset and its toolchain file
    catalog_id: str
    processor: str  # as llvm-readobj names it
    system_libraries: str  # a pattern for those that every installation has

    @property
    def is_windows(self) -> bool:
        return self.name.startswith("windows")

    def folder(self, version: str) -> str:
        return f"hexatile-{version}-{self.name}"

    def file(self, version: str) -> str:
        return self.folder(version) + (".zip" if self.is_windows else ".tar.gz")


TARGETS = {
    target.name: target
    for target in (
        Target("linux-x64", "linux-cpu-x64", "x86_64", GLIBC),
        Target("linux-arm64", "linux-hexagon-arm64", "aarch64", GLIBC),
        Target("windows-arm64", "windows-hexagon-arm64", "aarch64", WINDOWS),
        Target("android-arm64", "android-hexagon-arm64", "aarch64", BIONIC),
    )
}


def files_in(tree: Path) -> list[Path]:
    return sorted(path for path in tree.rglob("*") if path.is_symlink() or path.is_file())


def missing_files(tree: Path, target: Target) -> Iterator[str]:
    wanted = [f"bin/{name}{'.exe' if target.is_windows else ''}" for name in PROGRAMS]
    wanted += [f"lib/{name}" for name in DSP_LIBRARIES] + ["bin/*ggml-cpu*", "licenses/llama.cpp.txt"]
    if target.is_windows:
        wanted += [
            "bin/ggml-hexatile.dll",
            "bin/llama.dll",
            "bin/libcurl.dll",
            "lib/libhexatile-htp.inf",
            "sign.ps1",
        ]
    else:
        wanted += ["lib/libggml-hexatile.so"]
    return (f"{name} is missing" for name in wanted if not any(tree.glob(name)))


def inf_faults(inf: Path, libraries: Iterable[str]) -> Iterator[str]:
    """A library that the INF leaves out is not signed, and one too many stops Inf2Cat."""
    sections = configparser.ConfigParser(allow_no_value=True, interpolation=None)
    sections.read(inf, encoding="utf-8")
    present = set(libraries)
    for section in ("SourceDisksFiles", sections["DefaultInstall.NTarm64"]["CopyFiles"]):
        for name in sorted(present ^ set(sections[section])):
            fault = "leaves out" if name in present else "names the absent"
            yield f"[{section}] of {inf.name} {fault} {name}"


def binary_faults(tree: Path, path: Path, target: Target) -> Iterator[str]:
    """Whether a program or library would load with nothing else installed."""
    command: list[str | Path] = ["llvm-readobj-22", "--needed-libs", "--dynamic-table", path]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    processor = re.findall(r"^Arch: (\w+)", report, re.MULTILINE)[0]
    if processor == "hexagon":
        return
    if processor != target.processor:
        yield f"is for {processor}"
    searched = [path.parent] if target.is_windows else []
    for folder in ":".join(re.findall(r"Library r(?:un)?path: \[(.*)\]", report)).split(":"):
        if folder.startswith("$ORIGIN"):
            searched.append(Path(folder.replace("$ORIGIN", str(path.parent))))
        elif folder:
            yield f"looks for libraries in {folder}"
    for needed in " ".join(re.findall(r"NeededLibraries \[(.*?)\]", report, re.DOTALL)).split():
        bundled = any(
            (folder / needed).exists() for folder in searched if folder.resolve().is_relative_to(tree)
        )
        optional = "ggml-opencl" in path.name and re.fullmatch(OPENCL, needed)
        if not bundled and not optional and not re.fullmatch(target.system_libraries, needed):
            yield f"needs {needed}, which it will not find"


def faults(tree: Path, target: Target, private_folders: Iterable[str]) -> Iterator[str]:
    tree = tree.resolve()
    private = [os.fsencode(folder) for folder in private_folders]
    yield from missing_files(tree, target)
    for inf in tree.glob("lib/*.inf"):
        yield from inf_faults(inf, (path.name for path in inf.parent.glob("*.so")))
    for path in files_in(tree):
        name = path.relative_to(tree)
        if path.is_symlink():
            if not (path.exists() and path.resolve().is_relative_to(tree)):
                yield f"{name} links to nothing in the archive"
            continue
        content = path.read_bytes()
        yield from (f"{name} holds the path {os.fsdecode(each)}" for each in private if each in content)
        if content.startswith((b"\x7fELF", b"MZ")):
            yield from (f"{name} {fault}" for fault in binary_faults(tree, path, target))


def pack(tree: Path, archive: Path, date: int) -> None:
    """The same files give the same bytes: no owner, time or umask of this machine goes in."""
    unfinished = archive.with_name(archive.name + ".part")
    names = {path: path.relative_to(tree.parent).as_posix() for path in files_in(tree)}
    if archive.suffix == ".zip":
        with zipfile.ZipFile(unfinished, "w") as zipped:
            for path, name in names.items():
                record = zipfile.ZipInfo(name, max(time.gmtime(date)[:6], (1980, 1, 1, 0, 0, 0)))
                record.external_attr = 0o100644 << 16
                zipped.writestr(record, path.read_bytes(), zipfile.ZIP_DEFLATED)
    else:

        def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
            entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", date
            entry.mode = 0o755 if entry.mode & 0o100 else 0o644
            return entry

        with (
            unfinished.open("wb") as file,
            gzip.GzipFile("", "wb", 6, file, date) as compressed,
            tarfile.open(fileobj=compressed, mode="w") as tar,
        ):
            for path, name in names.items():
                tar.add(path, name, filter=anonymous)
    unfinished.replace(archive)
