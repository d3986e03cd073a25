"""data.yaml: where a YOLO data set's splits are, and what its classes are called."""

import os
import re
from pathlib import Path
from typing import Any

from foveate.datasets.folders import split_names
from foveate.datasets.text import read_names
from foveate.errors import DataError, InputError
from foveate.masking import is_address
from foveate.yaml_file import read_yaml


def read_data_yaml(path: Path, split: str) -> tuple[list[Path], tuple[str, ...] | None]:
    """Return the split's folders and list files, and the class names."""
    fields = _parse(path)
    if "kpt_shape" in fields:  # its rows would pass for polygons
        raise DataError(f"{path} is a pose data set. foveate measures boxes, masks and classes.")
    entries = next((fields[key] for key in split_names(split) if _given(fields.get(key))), None)
    if entries is None:
        others = " or ".join(f"--split {key}" for key in ("train", "val", "test") if _given(fields.get(key)))
        hint = f"Add one, or pass {others}." if others else "Add one."
        raise DataError(f"{path} has no {split!r} entry. {hint}")
    entries = entries if isinstance(entries, list) else [entries]
    root = fields.get("path", "")
    if not all(isinstance(entry, str) for entry in (root, *entries)):
        raise DataError(f"In {path}, `path` must be a folder, and `{split}` a path or a list of paths.")
    if any(map(is_address, (root, *entries))):
        raise DataError(f"In {path}, `path` or `{split}` is an address. Download the data, and name its folder.")
    return [_locate(entry, root, path) for entry in entries], _names(fields, path)


def names_in(path: Path) -> tuple[str, ...] | None:
    """Return the class names in a data.yaml, if it has any."""
    return _names(_parse(path), path)


def _parse(path: Path) -> dict[str, Any]:
    try:
        fields, _ = read_yaml(path)
    except InputError as error:
        raise DataError(str(error)) from error
    if not isinstance(fields, dict):
        raise DataError(f"{path} must hold keys such as `val: images/val` and `names: [cat, dog]`.")
    return fields


def _given(value: object) -> bool:
    """Return whether a field has a value. `read_yaml` leaves every value as text, YAML's null included."""
    return bool(value) and value not in ("null", "~")


def _locate(entry: str, root: str, path: Path) -> Path:
    """Find an entry as written, or else as if `path` or its leading `../` were left over from another machine."""
    entry, root = (os.path.expanduser(text.replace("\\", "/")) for text in (entry, root))  # noqa: PTH111 (never raises)
    home = path.absolute().parent
    places = [home / root / entry, home / entry, home / re.sub(r"^(\.\./)+", "", entry), Path.cwd() / root / entry]
    tried = list(dict.fromkeys(map(os.path.normpath, places)))
    if found := next(filter(os.path.exists, tried), None):
        return Path(found)
    raise DataError("\n  ".join([f"{path} names {entry}, which is in none of these places:", *tried]))


def _names(fields: dict[str, Any], path: Path) -> tuple[str, ...] | None:
    names = fields.get("names")
    if not _given(names):
        return None
    if isinstance(names, str) and (path.parent / names).is_file():
        names = list(read_names(path.parent / names))
    if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
        names = [names[str(class_id)] for class_id in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise DataError(f"In {path}, `names` must be a list of names, or a map to them from 0, 1, 2 and so on.")
    if fields.get("nc", str(len(names))) != str(len(names)):
        raise DataError(f"{path} has {len(names)} names, and another number as `nc`. Correct one of them.")
    return tuple(names)
