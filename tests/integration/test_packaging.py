"""Installing, the checks and the catalog of `make dist`, and the files for Windows and Android."""

import hashlib
import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from archive import DSP_LIBRARIES, PROGRAMS, TARGETS, faults, inf_faults, pack
from catalog import VERSION
from harness import ROOT, Build, Finished, Variables, run, succeeded, units_used

PACKAGING = ROOT / "packaging"
INF = PACKAGING / "windows/libhexatile-htp.inf"
LINUX = TARGETS["linux-arm64" if os.uname().machine == "aarch64" else "linux-x64"]
FEW_TOKENS = ("-p", "a b c", "-n", 2, "-c", 256, "-t", 1)


@pytest.fixture(scope="module")
def installed(build: Build, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Installed in one place and then moved."""
    folder = tmp_path_factory.mktemp("installed")
    succeeded(run("cmake", "--install", build.folder, "--prefix", folder / "first"))
    return (folder / "first").rename(folder / "a prefix")


def test_an_installed_tree_runs_on_the_simulator(build: Build, installed: Path, tmp_path: Path) -> None:
    stats = tmp_path / "stats.json"
    npu = ("--compute", "npu", "--simulate", "sm8650", "--stats", stats)
    succeeded(run(installed / "bin/hexatile", "run", build.model(), *npu, *FEW_TOKENS))
    assert "hvx" in units_used(stats)
    for file in (installed / "bin/hexatile", installed / "lib/libggml-hexatile.so"):
        assert f"{build.folder}/lib" not in succeeded(run("llvm-readobj-22", "--dynamic-table", file)).stdout


def test_the_npu_opens_as_it_would_in_an_app(build: Build, installed: Path, tmp_path: Path) -> None:
    """Every library is in one folder, no variable names it, and nothing may be written."""
    libraries = shutil.copytree(installed / "lib", tmp_path / "lib/arm64")
    (working := tmp_path / "working").mkdir(0o555)
    variables = (f"GGML_BACKEND_PATH={libraries}/libggml-hexatile.so", "HEXATILE_SIMULATE=sm8750")
    before = sorted(tmp_path.rglob("*"))
    listing = run("env", "-i", "-C", working, *variables, build.llama / "llama-bench", "--list-devices")
    assert "v79" in next(line for line in succeeded(listing).stdout.splitlines() if "HTP0:" in line)
    assert sorted(tmp_path.rglob("*")) == before


def test_another_project_finds_the_cmake_package(installed: Path, tmp_path: Path) -> None:
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(app C)
        find_package(hexatile 0.1 REQUIRED)
        add_executable(app app.c)
        target_link_libraries(app hexatile::hexatile)""")
    (tmp_path / "app.c").write_text("""#include <hexatile.h>
        int main(void) { return hexatile_set_option("compute", "cpu") || hexatile_counter("commands"); }""")
    flags = f"-DCMAKE_C_FLAGS=-std=c11 -Wall -Wextra -Werror -isystem {ROOT}/.deps/llama/include"
    succeeded(run("cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={installed}", flags))
    succeeded(run("cmake", "--build", tmp_path))
    succeeded(run(tmp_path / "app"))


def test_the_termux_recipe_installs_the_archive(tree: Path, tmp_path: Path) -> None:
    for folder in ("include", "share"):
        (tree / folder).mkdir()
        (tree / folder / "file").touch()
    pack(tree, tmp_path / TARGETS["android-arm64"].file(VERSION), 0)
    folders = {"TERMUX_PKG_BUILDER_DIR": ".", "TERMUX_PKG_SRCDIR": "source", "TERMUX_PREFIX": "usr"}
    steps = '. "$0" && termux_step_post_get_source && termux_step_make_install'
    variables = {name: tmp_path / folder for name, folder in folders.items()}
    succeeded(run("bash", "-euc", steps, PACKAGING / "termux/build.sh", variables=variables))
    assert (tmp_path / "usr/bin/hexatile").resolve() == tmp_path / "usr/opt/hexatile/bin/hexatile"
    assert (tmp_path / "usr/opt/hexatile/lib/libggml-hexatile.so").exists()


def test_the_sample_manifest_declares_the_driver_and_unpacks_libraries() -> None:
    android = "{http://schemas.android.com/apk/res/android}"
    application = ElementTree.parse(PACKAGING / "android/AndroidManifest.xml").find("application")
    assert application is not None
    assert application.get(f"{android}extractNativeLibs") == "true"
    declared = [library.attrib for library in application.findall("uses-native-library")]
    assert declared == [{f"{android}name": "libcdsprpc.so", f"{android}required": "false"}]


def test_the_inf_lists_each_dsp_library_that_is_built(installed: Path) -> None:
    built = sorted(path.name for path in installed.glob("lib/*-htp-*"))
    assert built == DSP_LIBRARIES
    assert list(inf_faults(INF, built)) == []
    assert f",{VERSION}.0\n" in INF.read_text()


@pytest.mark.parametrize("line", ["libhexatile-htp-v79.so\n", "libhexatile-htp-v79.so = 1\n"])
def test_a_library_left_out_of_the_inf_is_found(line: str, tmp_path: Path) -> None:
    (inf := tmp_path / INF.name).write_text(INF.read_text().replace(line, ""))
    (fault,) = inf_faults(inf, DSP_LIBRARIES)
    assert fault.endswith("leaves out libhexatile-htp-v79.so")


def link_library(path: Path, *flags: object, source: str = "") -> None:
    command = (
        "clang-22",
        "-xc",
        "-",
        "-shared",
        "-nostdlib",
        "-fuse-ld=lld",
        "-Wl,--no-as-needed",
        "-o",
        path,
    )
    succeeded(run(*command, *flags, stdin=source))


@pytest.fixture
def tree(tmp_path: Path) -> Path:
    """The least that passes for an archive."""
    folder = tmp_path / LINUX.folder(VERSION)
    names = [f"bin/{name}" for name in (*PROGRAMS, "libggml-cpu.so")] + [
        f"lib/{name}" for name in DSP_LIBRARIES
    ]
    for name in (*names, "licenses/llama.cpp.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    (folder / "bin/hexatile").chmod(0o700)
    link_library(folder / "lib/libbase.so.1")
    (folder / "lib/libbase.so").symlink_to("libbase.so.1")
    link_library(folder / "lib/libggml-hexatile.so", f"-L{folder}/lib", "-lbase", "-lm", "-Wl,-rpath,$ORIGIN")
    return folder


def test_each_fault_of_an_archive_is_found(tree: Path) -> None:
    assert list(faults(tree, LINUX, ["/home/builder/"])) == []
    (tree / "bin/llama-server").unlink()
    link_library(tree / "lib/a.so", "-lstdc++")
    link_library(tree / "lib/b.so", f"-L{tree}/lib", "-lbase", "-Wl,-rpath,/opt/lib")
    link_library(tree / "lib/c.so", "--target=riscv64-linux-gnu")
    link_library(tree / "lib/d.so", source='const char file[] = "/home/builder/a.c";')
    (tree / "lib/e.so").symlink_to(INF)
    assert list(faults(tree, LINUX, ["/home/builder/"])) == [
        "bin/llama-server is missing",
        "lib/a.so needs libstdc++.so.6, which it will not find",
        "lib/b.so looks for libraries in /opt/lib",
        "lib/b.so needs libbase.so, which it will not find",
        "lib/c.so is for riscv64",
        "lib/d.so holds the path /home/builder/",
        "lib/e.so links to nothing in the archive",
    ]


def test_the_same_files_pack_to_the_same_bytes(tree: Path, tmp_path: Path) -> None:
    for name in ("a.tar.gz", "a.zip", "b.tar.gz", "b.zip"):
        pack(tree, tmp_path / name, 1_700_000_000)
        os.utime(tree / "bin/hexatile", (0, 0))
    for suffix in (".tar.gz", ".zip"):
        assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()
    with tarfile.open(tmp_path / "a.tar.gz") as tar, zipfile.ZipFile(tmp_path / "a.zip") as zipped:
        assert tar.getnames() == zipped.namelist()
        assert tar.getmember(f"{tree.name}/bin/hexatile").mode == 0o755
        assert tar.getmember(f"{tree.name}/lib/libbase.so").issym()


@pytest.mark.parametrize("url", ["", "https://example.org/v1/"])
def test_the_catalog_lists_the_archives_that_exist(url: str, tmp_path: Path) -> None:
    name = TARGETS["windows-arm64"].file(VERSION)
    (tmp_path / name).write_bytes(b"abc")
    succeeded(run(sys.executable, PACKAGING / "catalog.py", tmp_path, variables={"BASE_URL": url}))
    ours, *others = json.loads((tmp_path / "runtime-catalog.json").read_text())["sources"]
    assert others == json.loads((PACKAGING / "runtime-catalog.json").read_text())["sources"][1:]
    assert list(ours["runtimes"]) == ["windows-hexagon-arm64"]
    entry = ours["runtimes"]["windows-hexagon-arm64"]
    assert (entry["size_bytes"], entry["sha256"]) == (3, hashlib.sha256(b"abc").hexdigest())
    assert entry.get("download_url") == (url + name if url else None)
    succeeded(run("env", "-C", tmp_path, "sha256sum", "--check", "SHA256SUMS"))


@pytest.mark.parametrize(
    ("target", "variables", "cause"),
    [
        ("macos", {}, "no target 'macos'"),
        ("android-arm64", {"ANDROID_NDK_HOME": ""}, "set ANDROID_NDK_HOME"),
        ("linux-arm64", {"LLAMA_SOURCE": ROOT}, "not llama.cpp's source tree"),
        ("linux-arm64", {"BASE_URL": "example.org"}, "BASE_URL is 'example.org'"),
        ("linux-arm64", {}, "has ggml 0.11.0"),
    ],
)
def test_dist_refuses_before_it_builds(target: str, variables: Variables, cause: str, tmp_path: Path) -> None:
    for folder in ("ggml/include", "tools/server"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "ggml/include/ggml-backend.h").touch()
    version = {"MAJOR": 0, "MINOR": 11, "PATCH": 0}
    (tmp_path / "ggml/CMakeLists.txt").write_text(
        "".join(f"set(GGML_VERSION_{k} {v})\n" for k, v in version.items())
    )
    refusal = run(
        sys.executable, PACKAGING / "dist.py", target, variables={"LLAMA_SOURCE": tmp_path, **variables}
    )
    assert refusal.returncode == 1
    (line,) = refusal.stderr.splitlines()
    assert cause in line


# Stands in for adb and a phone: its shell reads the command again, as the phone's does.
MOCK_ADB = """#!/bin/sh
case $1 in
  get-state) [ -z "$UNPLUGGED" ] ;;
  push) shift 2 && cp -r "$@" ;;
  shell) exec env -i sh -c "$3" ;;
esac
"""
MOCK_TOOL = """#!/bin/sh
printf '%s\\0' "$HEXATILE_COMPUTE" "$@" "$(cat)" && exit 7
"""


def run_over_adb(folder: Path, *arguments: object, **more: str) -> Finished:
    for name, text in (
        ("path/adb", MOCK_ADB),
        ("an archive/bin/hexatile", MOCK_TOOL),
        ("an archive/lib/a", ""),
    ):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    script = shutil.copy(PACKAGING / "android/adb-run.sh", folder / "an archive")
    variables = {"PATH": f"{folder}/path:{os.environ['PATH']}", "ADB_RUN_FOLDER": f"{folder}/phone", **more}
    return run(script, *arguments, variables=variables, stdin="piped")


def test_adb_run_pushes_the_model_and_keeps_text_as_it_is(tmp_path: Path) -> None:
    parts = [f"it's a model-0000{part}-of-00002.gguf" for part in (1, 2)]
    for name in parts:
        (tmp_path / name).touch()
    prompt = 'it\'s "$(echo x)" `y` & \\n\n*; é'
    finished = run_over_adb(tmp_path, "run", tmp_path / parts[0], "-p", prompt, "", HEXATILE_COMPUTE="n p u")
    assert finished.returncode == 7, finished.stderr
    assert finished.stdout.split("\0")[:-1] == [
        "n p u",
        "run",
        f"models/{parts[0]}",
        "-p",
        prompt,
        "",
        "piped",
    ]
    assert sorted(path.name for path in (tmp_path / "phone/models").iterdir()) == parts
    assert (tmp_path / "phone/lib/a").exists()


def test_adb_run_says_when_there_is_no_phone(tmp_path: Path) -> None:
    finished = run_over_adb(tmp_path, "detect", UNPLUGGED="1")
    assert (finished.returncode, "no phone" in finished.stderr) == (5, True)
    assert not (tmp_path / "phone").exists()
