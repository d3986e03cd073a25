"""What every section of a config shares: known keys only, paths, and values that are parsed from text."""

import os
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationInfo, model_validator

from foveate.errors import OptionError
from foveate.masking import is_address
from foveate.sources.addresses import expand


class UnknownKey(OptionError):
    """A section has a key that it doesn't take. The message suggests the nearest one."""

    def __init__(self, key: str, known: list[str]) -> None:
        close = get_close_matches(key.lower().replace("-", "_"), known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(known)}."
        super().__init__(f"There is no such key. {hint}")
        self.key = key


def from_text(parse: Callable[[str, Path], Any]) -> PlainValidator:
    """Return a validator that calls `parse` with the value's text, and with the folder that paths start from."""

    def validate(value: object, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            raise OptionError("It must be one piece of text. Put it in quotes.")
        return parse(value, info.context or Path())

    return PlainValidator(validate)


def path_from(text: str, folder: Path) -> Path:
    """Return the path that a value names. Refuse an address: messages and new folders would show its password."""
    path = expanded_path(text, folder)
    if is_address(expand(text)) and not os.path.lexists(path):
        raise OptionError("It must be a path, and not an address.")
    return path


def expanded_path(text: str, folder: Path) -> Path:
    """Return a path with its variables and its ~ expanded. A relative one starts from `folder`."""
    return folder / os.path.expanduser(expand(text))  # noqa: PTH111 (it never raises)


File = Annotated[Path, from_text(path_from)]


class Section(BaseModel):
    """A part of a config. It refuses unknown keys, and takes an empty value as not given."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    main_key: ClassVar[str | None] = None  # its value alone may stand for the whole section

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, str) and cls.main_key:
            return {cls.main_key: given}
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known:
                raise UnknownKey(key, known)
        return {key: value for key, value in given.items() if value is not None}


AnySection = TypeVar("AnySection", bound=Section)


def changed(section: AnySection, /, **changes: object) -> AnySection:
    """Return a copy of a section with some values replaced. They are not checked again."""
    return section.model_copy(update=changes)
