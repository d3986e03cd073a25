"""The model and options that wrote a JSON file, so that `--resume` doesn't mix the results of two.

They are kept as checksums in an extended attribute of the file, which leaves its lines and its folder as they were.
"""

import json
import os
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from foveate.backends import RemoteTarget
from foveate.errors import OptionError
from foveate.files import is_stream
from foveate.loading import is_remote, reading_model
from foveate.model import Model

Checksums = dict[str, int]  # by the name on the command line

_ATTRIBUTE = "user.foveate.settings"
_NO_ATTRIBUTES = (AttributeError, OSError)  # on other systems than Linux, and on some file systems


def checksums_of(model: Model, path: str, classifier_path: str | None, **settings: object) -> Checksums:
    """Return a checksum of each thing that decides the results. Where the models lie and run plays no part."""
    values = asdict(model.options) | settings
    checksums = {f"--{name.replace('_', '-')}": zlib.crc32(repr(value).encode()) for name, value in values.items()}
    checksums["--classify"] = _file_checksum(classifier_path)
    if isinstance(model.target, RemoteTarget):
        return {"model": zlib.crc32(model.target.hash.encode()), **checksums}
    return {"model": _file_checksum(path), **checksums}


def record_settings(json_path: str, checksums: Checksums) -> None:
    """Note on the file what is writing it."""
    if json_path != "-" and not is_stream(Path(json_path)):
        with suppress(*_NO_ATTRIBUTES):
            os.setxattr(json_path, _ATTRIBUTE, json.dumps(checksums).encode())


def require_same_settings(json_path: str, checksums: Checksums) -> None:
    """Refuse to add to the results of another model, or of other options."""
    try:
        earlier = json.loads(os.getxattr(json_path, _ATTRIBUTE))
    except _NO_ATTRIBUTES:
        return
    changed = [name for name, checksum in checksums.items() if earlier.get(name, checksum) != checksum]
    if changed and Path(json_path).stat().st_size:
        raise OptionError(
            f"Can't resume {json_path}: it was written with another {' and '.join(changed)}. "
            "Resume with the same, or name another file."
        )


def _file_checksum(path: str | None) -> int:
    if path is None or is_remote(path):
        return 0
    with reading_model(path) as content:
        return zlib.crc32(content)
