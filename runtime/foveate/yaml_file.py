"""YAML files as dicts, lists and text. A mistake is reported by line, and never by value, which may be a password.

Every value stays text until its key says what it is. YAML would make 22:30 a number, and a class called "no" false.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from foveate.errors import InputError

Keys = tuple[str | int, ...]  # that lead to a value

MAX_BYTES = 1 << 20
MAX_DEPTH = 32

_MERGE = "<<"


class Limits(NamedTuple):
    """How large a file may be, with its aliases written out."""

    megabytes: int
    values: int


_SMALL = Limits(MAX_BYTES >> 20, 50_000)


def read_yaml(path: Path, nothing: Collection[str] = (), limits: Limits = _SMALL) -> tuple[Any, dict[Keys, int]]:
    """Return a file's content, and the line of each value. The words in `nothing`, without quotes, become None."""
    try:
        with path.open("rb") as file:
            content = file.read((limits.megabytes << 20) + 1)
    except OSError as error:
        raise InputError(str(path), f"{error.strerror}.") from None
    if len(content) > limits.megabytes << 20:
        raise InputError(str(path), f"it is over {limits.megabytes} MB, the limit for such a file.")
    expansion = _Expansion(nothing, limits)
    try:
        root = _BoundedLoader(content, limits).get_single_node()
        return ({} if root is None else expansion.plain(root, ())), expansion.lines
    except yaml.reader.ReaderError:
        raise InputError(str(path), "it is not UTF-8 text, or has control characters. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        place = f"{path}, line {error.problem_mark.line + 1}" if error.problem_mark else str(path)
        raise InputError(place, _wording(error)) from None
    except (ValueError, OverflowError):  # from PyYAML's own chr() and int()
        raise InputError(str(path), r"it has a \ that YAML can't read. Put 'single quotes' round it.") from None


def dotted(keys: Keys) -> str:
    """Write keys as in cameras.gate.ignore[0]. A URL is left out, since a slip of the keyboard can make it a key."""
    safe = ("(a URL)" if re.search("[@=]|://", str(key)) else key for key in keys)
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in safe).removeprefix(".")


class _Mistake(yaml.MarkedYAMLError):
    """A mistake in the file that is already put into our own words."""

    def __init__(self, problem: str, mark: Any) -> None:
        super().__init__(problem=problem, problem_mark=mark)


def _require_limits(limits: Limits, values: int, depth: int, mark: Any) -> None:
    if values > limits.values:
        raise _Mistake(f"the file has over {limits.values:,} values, with its aliases written out.", mark)
    if depth > MAX_DEPTH:
        raise _Mistake(f"this is nested over {MAX_DEPTH} deep, or has an alias that contains itself.", mark)


class _BoundedLoader(yaml.BaseLoader):
    """A parser that stops at a limit, and not after parsing the rest."""

    def __init__(self, content: bytes, limits: Limits) -> None:
        super().__init__(content)
        self._limits = limits
        self._values = 0
        self._depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self._values += 1
        _require_limits(self._limits, self._values, self._depth, self.get_mark())
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Expansion:
    """Turns nodes into plain data. It holds the limits again, since writing aliases out can make a small file huge."""

    def __init__(self, nothing: Collection[str], limits: Limits) -> None:
        self.lines: dict[Keys, int] = {}
        self._nothing = nothing
        self._limits = limits
        self._values = 0
        self._characters = 0

    def plain(self, node: yaml.Node, keys: Keys) -> Any:
        """Return the node at `keys` as dicts, lists and text."""
        self._count(node, len(keys))
        self.lines.setdefault(keys, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in self._nothing else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, (*keys, index)) for index, item in enumerate(node.value)]
        return self._section(node, keys)

    def _section(self, node: yaml.Node, keys: Keys) -> dict[str, Any]:
        """Return a mapping, with the sections that it merges in. Its own keys come before theirs."""
        section = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _Mistake("a key must be plain text.", key.start_mark)
            self._count(key, len(keys))
            if (here := (*keys, key.value)) in self.lines:
                raise _Mistake(f"{dotted(here)} is already set on line {self.lines[here]}.", key.start_mark)
            self.lines[here] = key.start_mark.line + 1
            section[key.value] = self.plain(value, here)
        merged = section.pop(_MERGE, [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise _Mistake(f"{_MERGE} takes the alias of a section, such as *gate.", node.start_mark)
            section |= {key: value for key, value in other.items() if key not in section}
        return section

    def _count(self, node: yaml.Node, depth: int) -> None:
        """Count a key or a value towards the limits, and refuse text that can't be used."""
        self._values += 1
        _require_limits(self._limits, self._values, depth, node.start_mark)
        if isinstance(node, yaml.ScalarNode):
            self._characters += len(node.value)
            if self._characters > (most := self._limits.megabytes) << 20:
                raise _Mistake(f"the file is over {most} MB, with its aliases written out.", node.start_mark)
            if re.search("[\0\ud800-\udfff]", node.value):  # no path or name can hold those
                raise _Mistake(r"this has a \ that gives no character. Put 'single quotes' round it.", node.start_mark)


def _wording(error: yaml.MarkedYAMLError) -> str:
    """Say what is wrong without PyYAML's own message, which quotes the file."""
    if isinstance(error, _Mistake):
        return str(error.problem)
    if r"'\t'" in (error.problem or ""):
        return "YAML takes no tabs. Use spaces."
    if "single document" in (error.context or ""):
        return "a second YAML document starts here. Remove the --- line."
    if error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
        return "this is not valid YAML. The file has no-break spaces, as from a web page. Use plain ones."
    begun = f" in what starts on line {error.context_mark.line + 1}" if error.context_mark else ""
    return (
        f"this is not valid YAML{begun}. Check the indentation and the brackets, put a space after each "
        "key's colon, and put 'single quotes' round a value with signs in it."
    )
