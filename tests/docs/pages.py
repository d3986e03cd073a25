"""The manual's pages, and what is in them."""

import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    place: str
    language: str
    code: str


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose_of(page):
    return _FENCE.sub("", text_of(page))


def blocks_of(page):
    text, name = text_of(page), (ROOT / page).relative_to(ROOT)
    return [
        Block(f"{name}:{len(text[: it.start()].splitlines()) + 1}", it[1], dedent(it[2]))
        for it in _FENCE.finditer(text)
    ]


def spans_of(text):
    """What stands in backticks."""
    return re.findall(r"`([^`]+)`", text)
