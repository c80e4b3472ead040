"""Every page's Python runs, its commands parse, and its links lead somewhere."""

import re
import shlex
import textwrap
from pathlib import Path
from urllib.parse import unquote

import pytest
from typer.main import get_command

from pathattn_lib.cli import app
from tests.docs import stand_ins
from tests.models.conftest import llama_folder as llama_folder
from tests.models.conftest import reports as reports

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(?:^|&&|--no[-_]python|/bin/) *pathattn (.*)", re.MULTILINE)
SMALLER = {'"quick"': '"smoke"', 'size="paper"': 'size="smoke"', "whisper-base": "whisper-tiny"}


def blocks(page, language):
    """Each block after as many empty lines as precede it, so that errors give the page's line."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(2)) + textwrap.dedent(found[2])
        for found in FENCED.finditer(text)
        if found[1] == language
    ]


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def parse(line):
    command, words = get_command(app), shlex.split(line, comments=True)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command.make_context("pathattn", words)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@each([page for page in PAGES if blocks(page, "python")])
def test_the_code_runs(page, practice, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATHATTN_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PATHATTN_SIZE", "smoke")
    names = stand_ins.every_page(practice)
    if prepare := getattr(stand_ins, page.stem.lower().replace("-", "_"), None):
        names |= prepare(request) or {}
    for code in blocks(page, "python"):
        for large, small in SMALLER.items():
            code = code.replace(large, small)
        exec(compile(code, str(page), "exec"), names)


def test_the_commands_parse():
    lines = [line for page in PAGES for line in COMMAND.findall("".join(blocks(page, "sh")))]
    assert len(lines) >= 8
    for line in lines:
        if "--help" not in line:
            parse(line)
    with pytest.raises(Exception, match="--encoders"):
        parse("features FOLDER --encoders a")


@each(PAGES)
def test_no_code_hides_in_a_block_without_a_language(page):
    assert not re.search(r"^pathattn |\bpa\.\w+\(", "".join(blocks(page, "")), re.MULTILINE)


@each(PAGES)
def test_the_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose(page)):
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        if not target.exists() or anchor and anchor not in anchors(target):
            broken.append(link)
    assert broken == []
