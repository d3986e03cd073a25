"""The manual's pages, and what is in them."""

import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    line: int
    language: str
    code: str

    @property
    def place(self):
        return f"{self.page}:{self.line}"


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose_of(page):
    return _FENCE.sub("", text_of(page))


def blocks_of(page):
    """Return a page's fenced blocks of code."""
    text = text_of(page)
    name = (ROOT / page).relative_to(ROOT).as_posix()
    return [Block(name, text.count("\n", 0, it.start()) + 1, it[1], dedent(it[2])) for it in _FENCE.finditer(text)]


def spans_of(text):
    """Return what stands in backticks."""
    return re.findall(r"`([^`]+)`", text)
