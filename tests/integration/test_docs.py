"""The manual is short, its links lead somewhere, and its reference pages match the code."""

import re
from pathlib import Path

import reference
from harness import ROOT, Build

MAX_WORDS = 10_000
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
HAND_WRITTEN = [page for page in PAGES if page.parent != reference.FOLDER]
CODE_FOLDERS = ("bench", "cmake", "packaging", "scripts", "sim", "src", "tests", "tool")


def code(*folders: str) -> dict[Path, str]:
    suffixes = {".cmake", ".cpp", ".h", ".ps1", ".py", ".sh", ".txt", ".xml"}
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in suffixes]
    return {path: path.read_text() for path in [ROOT / "Makefile", *paths]}


def leads_somewhere(page: Path, link: str) -> bool:
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.+)$", target.read_text().lower(), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def test_the_reference_pages_are_current(build: Build) -> None:
    committed = {page.name: page.read_text() for page in reference.FOLDER.iterdir()}
    assert committed == reference.pages(build.folder), "run `make docs`"


def test_the_counter_table_has_every_counter_that_the_plugin_names() -> None:
    calls = re.findall(r"(?:stats::|all\.)add\((.*)", "\n".join(code("src").values()))
    added = {name for call in calls for name in re.findall(r'"([\w.]+)"', call)}
    listed = re.findall(r'\{"([\w.]+)",', (ROOT / "src/runtime/counter_table.h").read_text())
    assert added == set(listed)


def test_the_hand_written_pages_are_short() -> None:
    assert sum(len(page.read_text().split()) for page in HAND_WRITTEN) <= MAX_WORDS


def test_links_lead_somewhere() -> None:
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)(.+?)\)", page.read_text())
    ]
    assert links
    assert [link for link in links if not leads_somewhere(*link)] == []


def test_the_readme_links_to_every_page() -> None:
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []


def test_the_pages_and_the_code_name_files_that_exist() -> None:
    in_pages = rf"`((?:{'|'.join(CODE_FOLDERS)})/[\w./-]*)`"
    named = [(page, path) for page in PAGES for path in re.findall(in_pages, page.read_text())]
    for source, text in code(*CODE_FOLDERS).items():
        named += [(source, path) for path in re.findall(r"(?<![\w/])docs/[\w./-]+\.(?:md|json|svg)", text)]
    assert named
    assert [(source, path) for source, path in named if not (ROOT / path).exists()] == []
