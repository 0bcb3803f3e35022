#!/usr/bin/env python3
"""Writes docs/reference from the built programs, which print the tables in the code."""

import argparse
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs/reference"
NOTICE = "<!-- Generated from the code by `make docs`. Do not edit. -->\n"


def output(program: Path, *arguments: str) -> str:
    return subprocess.run([program, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def rows(text: str, heading: str) -> list[tuple[str, str]]:
    """The names and descriptions that are indented under a heading of a help text."""
    block = f"\n{text}".split(f"\n{heading}\n")[1]
    lines = re.split(r"^(?!  )", block, maxsplit=1, flags=re.MULTILINE)[0]
    return re.findall(r"^  (\S+) +(.+)$", lines, re.MULTILINE)


def table(name: str, meaning: str, items: list[tuple[str, str]]) -> str:
    return f"| {name} | {meaning} |\n|---|---|\n" + "".join(f"| `{key}` | {text} |\n" for key, text in items)


def commands(tool: Path) -> str:
    overview = output(tool, "--help")
    page = "# Commands\n\n`hexatile help COMMAND` also lists a command's [settings](settings.md).\n"
    shared = ("Settings (", "For the simulator's options", "Exit codes:")
    for name, _ in rows(overview, "Subcommands:"):
        paragraphs = re.split(r"\n\n+", output(tool, "help", name).strip())
        text = "\n\n".join(each for each in paragraphs if not each.startswith(shared))
        page += f"\n## {name}\n\n```\n{text}\n```\n"
    return f"{page}\n## Exit codes\n\n{table('Code', 'Meaning', rows(overview, 'Exit codes:'))}"


def settings(tool: Path) -> str:
    return (
        "# Settings\n\n"
        "The tool takes flags and variables, and a flag wins. The plugin reads the variables.\n"
        "Letter case (paths aside) and surrounding spaces do not matter. An empty variable is unset.\n\n"
    ) + output(tool, "settings")


def faults(tool: Path) -> str:
    return (
        "# Faults\n\n"
        "`--sim-fault` takes a comma list. A crash or hang strikes one session, unless `repeat` is given.\n\n"
    ) + table("Fault", "Effect", rows(output(tool, "help", "simulator"), "Faults:"))


def probes(tool: Path) -> str:
    listing = output(tool, "doctor", "--list")
    page = (
        "# Probes\n\n`hexatile doctor` runs these in order. `--only` and `--skip` take a step or a probe.\n"
    )
    for step in re.findall(r"^\S+$", listing, re.MULTILINE):
        page += f"\n## {step}\n\n{table('Probe', 'Question', rows(listing, step))}"
    return page


def pages(build: Path) -> dict[str, str]:
    """The text of each page, by its file's name."""
    texts = {page.__name__: page(build / "bin/hexatile") for page in (commands, settings, faults, probes)}
    texts |= {name: output(build / "bin/support-page", name) for name in ("support", "counters", "chips")}
    return {f"{name}.md": NOTICE + text for name, text in texts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    for name, text in pages(parser.parse_args().build).items():
        (FOLDER / name).write_text(text)


if __name__ == "__main__":
    main()
