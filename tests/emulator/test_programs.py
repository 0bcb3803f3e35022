"""hexatile-emulate on compiled programs, and what it says about those that it cannot run."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from oracle import Runner

HERE = Path(__file__).parent
EXIT = "r0=#7\nr6=#93\ntrap0(#1)\n"


@pytest.fixture(scope="module")
def host_output(tmp_path_factory: pytest.TempPathFactory) -> bytes:
    program = tmp_path_factory.mktemp("host") / "ordinary"
    subprocess.run(
        ["clang++-22", "-std=c++20", "-ffp-contract=off", HERE / "ordinary.cpp", "-o", program], check=True
    )
    return subprocess.run([program], capture_output=True, check=False).stdout


@pytest.mark.parametrize(
    ("version", "level"), [(68, "-O3"), (69, "-Os"), (73, "-O0"), (75, "-O1"), (79, "-O2"), (81, "-O3")]
)
def test_ordinary_cpp_gives_the_hosts_results(
    runner: Runner, host_output: bytes, version: int, level: str
) -> None:
    commands = json.loads((runner.build / "hexagon/compile_commands.json").read_text())
    flags = next(entry["arguments"] for entry in commands if entry["file"].endswith("ordinary.cpp"))
    dropped = re.compile(r"-c|-mv\d+|-O2|-fPIC|-fno-(slp-)?vectorize|-fno-jump-tables")
    command = [word for word in flags if not dropped.fullmatch(word)]
    command += [
        f"-mv{version}",
        level,
        "-fvectorize",
        "-mllvm",
        "-spill-func-threshold-Os=99",
        "-c",
        HERE.parent / "guest/start.cpp",
    ]
    subprocess.run(command, cwd=runner.folder, check=True)
    objects = [*runner.folder.glob("*.o"), *(runner.build / "hexagon/hexagon_runtime").glob("*.o")]
    program = runner.folder / "ordinary"
    subprocess.run(["ld.lld-22", *objects, "-o", program], check=True)
    finished = runner.emulate(program, version)
    assert (finished.returncode, finished.stdout.hex(" ", 4)) == (42, host_output.hex(" ", 4)), (
        finished.stderr
    )


def test_every_packet_of_a_shipped_library_is_supported(runner: Runner) -> None:
    libraries = list(runner.build.glob("lib/libhexatile-htp-v*.so"))
    assert libraries
    for library in libraries:
        command = [runner.build / "bin/list-unsupported", library.stem[-2:], library]
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == ""


def program_of(runner: Runner, body: str, version: int = 73) -> Path:
    return runner.link(
        f".globl _start\n_start: call worker\n{EXIT}.type worker,@function\nworker:\n{body}\njumpr r31\n",
        version,
    )


def test_it_returns_the_exit_code_and_prints_modelled_cycles(runner: Runner) -> None:
    def cycles(iterations: int) -> int:
        finished = runner.emulate(
            program_of(runner, f"loop0(top,#{iterations})\ntop: {{ r1=add(r1,#1) }}:endloop0")
        )
        assert (finished.returncode, finished.stdout) == (7, b"")
        printed = re.fullmatch(
            rb"hexatile-emulate: (\d+) cycles \(modelled, not measured\).* on sm8550\n", finished.stderr
        )
        assert printed, finished.stderr
        return int(printed[1])

    assert cycles(1001) - cycles(1) == 2000


@pytest.mark.parametrize(
    ("body", "built_for", "run_on", "message"),
    [
        (
            "r1:0=vconj(r3:2):sat",
            73,
            73,
            "the emulator lacks the instruction `r1:0 = vconj(r3:2):sat` (in worker",
        ),
        ("v0.sf=v1.w", 73, 69, "Hexagon v69 has no instruction { v0.sf = v1.w } (in worker"),
        (
            "v0.sf=vadd(v1.sf,v2.sf)",
            75,
            79,
            "Hexagon v79 has no instruction { v0.sf = vadd(v1.sf,v2.sf) } (in worker",
        ),
        (".word 0x00c0c000", 73, 73, "has no instruction { .word 0x00c0c000 } (in worker"),
        ("r1=#64\nr0=memw(r1+#0)", 73, 73, "a load or store at 0x40, which is unmapped (in worker"),
        ("r1=add(r29,#2)\nr0=memw(r1+#0)", 73, 73, "misaligned access"),
        ("jumpr r29", 73, 73, "which is not code"),
        ("r6=#220\ntrap0(#1)", 73, 73, "lacks system call 220"),
    ],
)
def test_what_cannot_run_is_named(
    runner: Runner, body: str, built_for: int, run_on: int, message: str
) -> None:
    finished = runner.emulate(program_of(runner, body, built_for), run_on)
    assert finished.returncode == 125
    assert message in finished.stderr.decode()


def test_a_file_that_is_no_program_is_refused(runner: Runner) -> None:
    program = program_of(runner, "nop")
    short = runner.folder / "short"
    short.write_bytes(program.read_bytes()[:200])
    for path, reason in {
        runner.folder / "absent": "No such file",
        runner.folder: "not a regular file",
        HERE / "ordinary.cpp": "not an ELF file",
        runner.emulator: "not for Hexagon",
        runner.folder / "program.o": "not a static executable",
        short: "cut short",
    }.items():
        finished = runner.emulate(path)
        assert (finished.returncode, reason in finished.stderr.decode()) == (125, True), finished.stderr
