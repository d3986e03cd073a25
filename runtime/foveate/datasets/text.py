"""Small text files, as people save them."""

import io
import json
from pathlib import Path

from foveate.errors import InputError
from foveate.spec import MAX_CLASSES

MAX_CHARACTERS = 16 << 20


def read_text(path: Path) -> str:
    """Return the text of a file in UTF-8, or in the UTF-16 that PowerShell and Notepad write."""
    try:
        with path.open("rb") as raw, io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4])) as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        text = "\0"  # refused below, as a binary file is
    except OSError as error:
        raise InputError(str(path), f"{error.strerror}.") from error
    if "\0" in text:
        raise InputError(str(path), "it is not UTF-8 text. Save it again with that encoding.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(str(path), f"it is over {MAX_CHARACTERS >> 20} MB, the limit for labels and class lists.")
    return text


def read_names(path: Path) -> tuple[str, ...]:
    """Return the class names in a file that has one on each line."""
    names = tuple(line.strip() for line in read_text(path).rstrip().split("\n", MAX_CLASSES))
    if len(names) > MAX_CLASSES:
        raise InputError(str(path), f"it has over {MAX_CLASSES:,} lines, the limit for classes.")
    if "" in names:  # skipping it could give every later class the wrong name
        raise InputError(str(path), f"line {names.index('') + 1} is empty. Give each class a name, on its line.")
    return names
