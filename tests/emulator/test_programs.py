"""hexatile-emulate on compiled programs, and what it says about those that it cannot run."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from oracle import CHIPS, Runner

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
        assert runner.unsupported(library, int(library.stem[-2:])) == []


def program_of(runner: Runner, body: str, version: int = 73) -> Path:
    return runner.link(
        f".globl _start\n_start: call worker\n{EXIT}.type worker,@function\nworker:\n{body}\njumpr r31\n",
        version,
    )


def cycles_of(runner: Runner, body: str) -> int:
    finished = runner.emulate(program_of(runner, body))
    assert (finished.returncode, finished.stdout) == (7, b"")
    printed = re.fullmatch(
        rb"hexatile-emulate: (\d+) cycles \(modelled, not measured\).* on sm8550\n", finished.stderr
    )
    assert printed, finished.stderr
    return int(printed[1])


def test_it_returns_the_exit_code_and_prints_modelled_cycles(runner: Runner) -> None:
    loop = "loop0(top,#{})\ntop: {{ r1=add(r1,#1) }}:endloop0"
    assert cycles_of(runner, loop.format(1001)) - cycles_of(runner, loop.format(1)) == 2000


def test_moving_a_vectors_lane_to_a_scalar_takes_time(runner: Runner) -> None:
    assert cycles_of(runner, "r0=vextract(v0,r1)") - cycles_of(runner, "nop") == 30
    # The load misses L1, but not before the store has reached L2.
    store = "r1=add(r29,#-128)\nvmem(r1+#0)=v0\n"
    assert cycles_of(runner, store + "r0=memw(r1+#0)") - cycles_of(runner, store) == 30 + 20


def test_a_store_of_part_of_a_line_reads_the_rest_from_dram(runner: Runner) -> None:
    def store_and_load(mask: str) -> int:
        return cycles_of(
            runner, f"r1=add(r29,#-128)\nr2=#{mask}\nq0=vsetq2(r2)\nif (q0) vmem(r1+#0)=v0\nv1=vmem(r1+#0)"
        )

    assert store_and_load("127") > store_and_load("128") + 50


def error_of(runner: Runner, *arguments: str | Path, **options) -> str:
    """The one line with which the emulator refuses or stops."""
    command = [runner.emulator, *arguments]
    finished = subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=60, check=False, **options)
    assert finished.returncode == 125, finished.stderr
    assert re.fullmatch(r"hexatile-emulate: .*\n", finished.stderr)
    return finished.stderr


@pytest.mark.parametrize(
    ("body", "built_for", "run_on", "message"),
    [
        ("brkpt", 73, 73, "the emulator lacks the instruction `brkpt` (in worker at 0x"),
        ("v0.sf=v1.w", 73, 69, "Hexagon v69 has no instruction { v0.sf = v1.w } (in worker"),
        (
            "label: v0.sf=vadd(v1.sf,v2.sf)",
            75,
            79,
            "v79 has no instruction { v0.sf = vadd(v1.sf,v2.sf) } (in worker",
        ),
        (".word 0xa6e0da10", 73, 69, "Hexagon v69 has no instruction { mxconvert(r0):hf } (in worker"),
        (".word 0x00c0c000", 73, 73, "has no instruction { .word 0x00c0c000 } (in worker"),
        ("r1=#64\nr0=memw(r1+#0)", 73, 73, "a load or store at 0x40, which is unmapped (in worker"),
        ("r1=#-4\nv0=vmemu(r1+#0)", 73, 73, "which is unmapped (in worker"),
        ("memw(r31+#0)=r0", 73, 73, "which is read-only or unmapped (in worker"),
        ("r1=add(r29,#2)\nr0=memw(r1+#0)", 73, 73, "misaligned access"),
        ("nop\nlabel: jumpr r29", 73, 73, "which is not code (in worker"),
        ("r0=#0\ncallr r0", 73, 73, "a jump to 0x0, which is not code (in worker"),
        ("allocframe(#1024)\ncall worker", 73, 73, "stack overflow"),
        ("r6=#220\ntrap0(#1)", 73, 73, "lacks system call 220"),
        ("dmstart(r29)", 73, 73, "was not published"),
    ],
)
def test_what_cannot_run_is_named(
    runner: Runner, body: str, built_for: int, run_on: int, message: str
) -> None:
    assert message in error_of(runner, "--chip", CHIPS[run_on], program_of(runner, body, built_for))


def test_cache_and_dma_instructions_work_on_a_programs_own_memory(runner: Runner) -> None:
    body = """r0=##descriptor\ndccleana(r0)\ndccleaninva(r0)\nrelease(r0):at\ndmstart(r0)\nr1=dmwait
        r0=memw(##to)\nr6=#93\ntrap0(#1)
        .data\n.p2align 4\ndescriptor: .word 0, 4, from, to\nfrom: .word 33\nto: .word 0\n.text"""
    finished = runner.emulate(program_of(runner, body))
    assert finished.returncode == 33, finished.stderr


def test_a_file_that_is_no_program_is_refused(runner: Runner) -> None:
    whole = program_of(runner, "nop").read_bytes()
    folder = runner.folder
    for length in (0, 20, 70, 200):
        (folder / str(length)).write_bytes(whole[:length])
    for name, option in {"pie": "-pie", "shared": "-shared", "no-entry": "--entry=0"}.items():
        subprocess.run(["ld.lld-22", option, "program.o", "-o", name], cwd=folder, check=True)
    os.mkfifo(folder / "fifo")
    for reason, paths in {
        "No such file": ["absent"],
        "not a regular file": [".", "fifo", "/dev/zero"],
        "not an ELF file": ["0", "program.s"],
        "cut short": ["20", "70", "200"],
        "not for Hexagon": [str(runner.emulator)],
        "not a static executable": ["program.o"],
        "link it with -static": ["pie", "shared"],
        "does it define _start?": ["no-entry"],
    }.items():
        for path in paths:
            assert reason in error_of(runner, folder / path), path


def test_a_wrong_command_line_or_a_missing_llvm_is_refused(runner: Runner) -> None:
    program = program_of(runner, "nop")
    assert "PROGRAM is required" in error_of(runner)
    assert "--chip is 'z80', but must be one of" in error_of(runner, "--chip", "z80", program)
    assert "--max-cycles" in error_of(runner, "--max-cycles", "-1", program)
    (runner.folder / "libLLVM.so.22.1").touch()
    assert "needs LLVM 22" in error_of(runner, program, env={"LD_LIBRARY_PATH": str(runner.folder)})


def test_an_endless_program_can_be_stopped(runner: Runner) -> None:
    program = program_of(runner, "r0=#1\nr1=r31\nr2=#4\nr6=#64\ntrap0(#1)\njump worker")
    assert "still running after 999 cycles (in worker" in error_of(
        runner, "--max-cycles=999", program, stdout=subprocess.DEVNULL
    )
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed_pipe, Path("/dev/full").open("wb") as full_disk:
        assert "output: Broken pipe" in error_of(runner, program, stdout=closed_pipe)
        assert "output: No space left" in error_of(runner, program, stdout=full_disk)
