"""Keeping passwords and keys out of messages, where an address was given in the place of something else."""

import os
import re

from foveate.errors import OptionError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]{1,15}):[/\\]")  # a `Path` keeps only one of the slashes
_ADDRESS = re.compile(
    rf"""
    (?:^|[\s="']){_SCHEME.pattern}  # a URL, alone or in a pipeline
    | ://
    | ^[^/\\:]{{2,}}:[^/]*@  # a login, with the scheme left out
    | [?&]\w*(?:pas|psw|pw|token|key|secret|auth|sig)\w*=
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_address(path: str | os.PathLike[str]) -> bool:
    """Tell whether a path looks like a URL, even a mistyped one, and names no file."""
    text = os.fspath(path).removeprefix("hf:")  # export's word for a Hugging Face model, whose folder may follow
    return bool(_ADDRESS.search(text)) and not os.path.lexists(path)


def masked(address: str | os.PathLike[str]) -> str:
    """Name an address by its scheme alone, since any other part may be secret."""
    scheme = _SCHEME.match(os.fspath(address))
    return f"{scheme[1]}://..." if scheme else "an address"


def refuse_addresses(**paths: object) -> None:
    """Raise if an argument that should name a file is an address, before any message or new folder can quote it."""
    for name, path in paths.items():
        if isinstance(path, str | os.PathLike) and is_address(path):
            raise OptionError(f"{name} takes no address, but it got {masked(path)}: check the order of the arguments.")
