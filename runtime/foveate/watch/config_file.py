"""Reading a config from YAML. A mistake is reported by line and key, and never by value."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from foveate.errors import InputError, OptionError
from foveate.watch.config import Config
from foveate.watch.sections import UnknownKey
from foveate.yaml_file import Keys, Limits, dotted, read_yaml

_LIMITS = Limits(megabytes=16, values=1_000_000)  # room for 64 cameras, each with 50 zones of 50 points
_NOTHING = ("", "~", "null")
_SECTION = "It must be a section of `key: value` lines."
_WORDING = {
    "missing": "It is missing.",
    "model_type": _SECTION,
    "dict_type": _SECTION,
    "list_type": "It must be a list, such as [a, b].",
    "tuple_type": "It must be a point, such as [0.5, 0.25].",
    "too_long": "It must be a point, such as [0.5, 0.25].",
    "too_short": "It is empty.",
    "bool_parsing": "It must be true or false.",
    "float_parsing": "It must be a number, such as 2 or 0.5.",
    "int_parsing": "It must be a whole number.",
    "string_pattern_mismatch": "It must be made of letters, digits and hyphens.",
}


def read_config(path: Path) -> Config:
    try:
        content, lines = read_yaml(path, _NOTHING, _LIMITS)
    except InputError as error:
        raise OptionError(f"Can't read the config {error}") from None
    return _checked(content, path.parent, partial(_located, path, lines))


def command_line_config(model: str, sources: Sequence[str]) -> Config:
    """Make the config for `foveate watch MODEL SOURCE...`."""
    cameras = {f"camera{number}": source for number, source in enumerate(sources, start=1)}
    return _checked({"model": model, "cameras": cameras}, Path(), lambda keys, problem: f"{keys[-2]}: {problem}")


def _checked(content: object, folder: Path, describe: Callable[[Keys, str], str]) -> Config:
    """Validate a config, whose paths start from `folder`. `describe` words each mistake."""
    try:
        return Config.model_validate(content, context=folder)
    except ValidationError as error:
        mistakes = [describe(*_mistake(found)) for found in error.errors()]
    raise OptionError("\n".join(mistakes))


def _mistake(found: ErrorDetails) -> tuple[Keys, str]:
    """Return the keys that lead to a mistake, and what is wrong."""
    keys = tuple(key for key in found["loc"] if key != "[key]")
    cause = found.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        keys += (cause.key,)
    return keys, str(cause or _WORDING.get(found["type"], found["msg"].replace("Input should", "It must") + "."))


def _located(path: Path, lines: dict[Keys, int], keys: Keys, problem: str) -> str:
    """Word a mistake with its keys, and with the line of the innermost of them that is in the file."""
    line = next((lines[keys[:count]] for count in range(len(keys), 0, -1) if keys[:count] in lines), None)
    return ": ".join(filter(None, [f"{path}, line {line}" if line else str(path), dotted(keys), problem]))
