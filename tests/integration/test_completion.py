"""Help, and completion in real shells."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import Build, Variables, run, succeeded


def candidates(build: Build, *words: str) -> set[str]:
    answer = succeeded(run(build.tool, "__complete", *words[:-1], f"+{words[-1]}")).stdout
    return {line.split("\t")[0] for line in answer.splitlines()}


def test_every_command_has_help_with_examples_and_its_options_complete(build: Build) -> None:
    overview = succeeded(run(build.tool, "help")).stdout
    commands = set(re.findall(r"^  (\w+) ", overview.split("Subcommands:")[1].split("\n\n")[0], re.MULTILINE))
    assert commands == candidates(build, "") == candidates(build, "help", "") > {"run", "doctor"}
    for command in commands:
        text = succeeded(run(build.tool, "help", command)).stdout
        assert text == run(build.tool, command, "--help").stdout
        assert "Examples" in text
        options = re.findall(r"^  (?:-\w,)*(--[\w,-]+)", text, re.MULTILINE)
        assert set(",".join(options).split(",")) == candidates(build, command, "--")


def test_the_simulator_has_its_own_help(build: Build) -> None:
    topic = succeeded(run(build.tool, "help", "simulator")).stdout
    text = succeeded(run(build.tool, "run", "--help")).stdout
    assert "hexatile help simulator" in text
    for word in ("--sim-engine", "--sim-fault", "die-after=N", "sm8850"):
        assert (word in topic, word in text) == (True, False)
    assert candidates(build, "help", "si") == {"simulator"}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["run", "--compute", ""], {"auto", "npu", "hybrid", "cpu", "gpu"}),
        (["run", "--decode", ""], {"auto", "npu", "cpu", "both"}),
        (["run", "m.gguf", "--simulate=sm88"], {"--simulate=sm8845", "--simulate=sm8850"}),
        (["run", "--sim-fault", "seed=1,die-a"], {"seed=1,die-after="}),
        (["run", "--sim-fault", "refuse"], {"refuse-power"}),
        (["run", "--timeout-ms", ""], set()),
        (["run", "--stats", ""], {":files"}),
        (["run", "--simulate", "sm8650", ""], {":files"}),
        (["run", "--", "--sim"], {":files"}),
        (["bench", "--rounds", ""], set()),
        (["doctor", "--only", "rates,hmx-w"], {"rates,hmx-words"}),
        (["completion", ""], {"bash", "zsh", "fish", "powershell"}),
        (["completion", "bash", ""], set()),
        (["walk", ""], set()),
    ],
)
def test_values(build: Build, words: list[str], expected: set[str]) -> None:
    assert candidates(build, *words) == expected


def test_a_wrong_command_or_shell_is_told_the_right_ones(build: Build) -> None:
    for arguments, said in [
        (["doktor"], "doctor"),
        (["help", "walk"], "run"),
        (["completion", "csh"], "fish"),
    ]:
        finished = run(build.tool, *arguments)
        assert (finished.returncode, finished.stdout) == (2, "")
        assert re.fullmatch(f"hexatile: .*{arguments[-1]}.*{said}.*\n", finished.stderr)


# What is typed before Tab, and what the line then is.
LINES = {
    "hexatile doc": "hexatile doctor",
    "hexatile run --simu": "hexatile run --simulate",
    "hexatile run --compute hy": "hexatile run --compute hybrid",
    "hexatile run --compute=hy": "hexatile run --compute=hybrid",
    "hexatile run --sim-fault seed=1,bad-h": "hexatile run --sim-fault seed=1,bad-hmx",
    "hexatile run ./my": "hexatile run './my model.gguf'",
}


def press_tab(shell: list[str], set_up: str, variables: Variables) -> list[str]:
    """Types each line and Tab into a terminal, then has the shell print the line instead of running it."""
    keys = f"{set_up}\n" + "".join(f"{line}\t\x01printf '<%s> ' \x05; echo\n" for line in LINES) + "exit\n"
    ours, theirs = pty.openpty()
    environment = {name: str(value) for name, value in variables.items()} | {"TERM": "dumb", "PS1": "ready"}
    output = b""
    with subprocess.Popen(
        shell, stdin=theirs, stdout=theirs, stderr=theirs, env=environment, start_new_session=True
    ):
        while b"ready" not in output and select.select([ours], [], [], 60)[0]:
            output += os.read(ours, 4096)
        os.write(ours, keys.encode())
        while output.count(b"<hexatile>") < len(LINES) and select.select([ours], [], [], 60)[0]:
            output += os.read(ours, 4096)
        while select.select([ours], [], [], 0.2)[0]:
            output += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return [shlex.join(re.findall("<(.*?)>", line)) for line in re.findall("<hexatile>.*", output.decode())]


def in_bash(variables: Variables) -> list[str]:
    return press_tab(["bash", "--norc"], 'eval "$(hexatile completion bash)"', variables)


def in_zsh(variables: Variables) -> list[str]:
    set_up = 'bindkey -e; autoload compinit; compinit -uD; eval "$(hexatile completion zsh)"'
    return press_tab(["zsh", "-f"], set_up, variables)


def in_fish(variables: Variables) -> list[str]:
    script = "hexatile completion fish | source; for line in $argv; complete -C $line; end"
    words = succeeded(run("fish", "-N", "-c", script, *LINES, variables=variables)).stdout.splitlines()
    pairs = zip(LINES, words, strict=True)
    return [shlex.join([*line.split()[:-1], word.split("\t")[0]]) for line, word in pairs]


def in_powershell(variables: Variables) -> list[str]:
    script = f"""hexatile completion powershell | Out-String | Invoke-Expression
        foreach ($line in {", ".join(map(repr, LINES))}) {{
            $found = TabExpansion2 $line $line.Length
            $line.Substring(0, $found.ReplacementIndex) + ($found.CompletionMatches.CompletionText -join '|')
        }}"""
    return succeeded(run("pwsh", "-NoProfile", "-Command", script, variables=variables)).stdout.splitlines()


NEEDS_POWERSHELL = pytest.mark.skipif(shutil.which("pwsh") is None, reason="Debian has no PowerShell")


@pytest.mark.parametrize(
    "shell", [in_bash, in_zsh, in_fish, pytest.param(in_powershell, marks=NEEDS_POWERSHELL)]
)
def test_tab_completes(
    build: Build, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, shell: Callable[[Variables], list[str]]
) -> None:
    (tmp_path / "my model.gguf").touch()
    monkeypatch.chdir(tmp_path)
    variables: Variables = {
        "PATH": f"{build.tool.parent}:{os.environ['PATH']}",
        "HOME": tmp_path,
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }
    assert shell(variables) == list(LINES.values())
