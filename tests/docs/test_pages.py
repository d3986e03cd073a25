"""The reference pages say what the code does, and every link leads somewhere."""

import ast
import dataclasses
import inspect
import re
from importlib import import_module

import pytest

from docs.cli_page import PAGE, REGENERATE, cli_page
from docs.pages import PAGES, ROOT, prose_of, spans_of, text_of

_SOURCES = [*ROOT.glob("runtime/**/*.py"), *ROOT.glob("export/**/*.py")]


def links_of(page):
    targets = re.findall(r"]\(([^)\s]+)\)", prose_of(page))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    broken = []
    for path, anchor in links_of(page):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {ROOT / path for path, _ in links_of("README.md")}


def test_pages_that_the_code_names_exist():
    named = {name for source in _SOURCES for name in re.findall(r"docs/\w+\.md", text_of(source))}
    assert named
    assert named <= {str(page.relative_to(ROOT)) for page in PAGES}


def test_the_command_reference_is_current():
    assert text_of(PAGE) == cli_page(), f"Run: {REGENERATE}"


def documented_words():
    return set(re.findall(r"\w+", " ".join(spans_of(prose_of("docs/api.md")))))


@pytest.mark.parametrize("package", ["foveate", "foveate.ops", "foveate.tracking"])
def test_the_api_reference_has_every_public_name(package):
    module = import_module(package)
    names = set(module.__all__)
    for kind in filter(inspect.isclass, (getattr(module, name) for name in module.__all__)):
        fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        names |= {name for name in [*vars(kind), *fields] if not name.startswith("_")}
    assert names - documented_words() <= {"tracings"}  # that field only carries YOLOv5's recipe to `outlines`


def test_the_api_reference_has_the_exporter_s_names():
    """Read and not imported, since that takes torch."""
    [names] = re.findall(r"__all__ = (\[.*?])", text_of("export/foveate_export/__init__.py"), re.DOTALL)
    assert not set(ast.literal_eval(names)) - documented_words()


def test_every_message_that_troubleshooting_quotes_is_in_the_code():
    nodes = [node for source in _SOURCES for node in ast.walk(ast.parse(text_of(source)))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings}
    said = "\n".join(map(str, strings))
    by_message = prose_of("docs/troubleshooting.md").partition("## With no message")[0]
    quoted = spans_of(" ".join(re.findall(r"^\| (`.*?) \|", by_message, re.MULTILINE)))
    assert len(quoted) > 40
    assert not [message for message in quoted if not all(part.strip() in said for part in message.split("..."))]
