"""The files of a batch job: found as they are needed, in an order that never changes, each with a name of its own."""

import glob
import os
import zlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from foveate.errors import InputError
from foveate.sources.paths import find_files


class Input(NamedTuple):
    """One file of a batch job, or the error that stands in its place."""

    path: str
    name: Path  # its path below the source that it came from, which is the same wherever that is mounted
    error: InputError | None = None

    def in_shard(self, number: int, count: int) -> bool:
        """Tell whether the file is in shard `number` of `count`, counted from 1.

        Its name alone decides, so that files which come or go move no other file to another shard.
        """
        return zlib.crc32(os.fsencode(self.name.as_posix())) % count == number - 1


def find_inputs(sources: Iterable[str]) -> Iterator[Input]:
    """Yield the files that these paths, folders, patterns and lists name, in order."""
    for source in sources:
        root = _root(source)
        for found in find_files(source):
            path, error = (found.source, found) if isinstance(found, InputError) else (found, None)
            whole = _absolute(path)
            yield Input(path, whole.relative_to(root if root in whole.parents else whole.anchor), error)


def _root(source: str) -> Path:
    """Return the folder that a source is, the one that holds its file, or the one in which its pattern starts."""
    if os.path.lexists(source):
        return _absolute(source) if os.path.isdir(source) else _absolute(source).parent  # noqa: PTH112 (never raises)
    plain_parts = takewhile(lambda part: not glob.has_magic(part), Path(source).parts[:-1])
    return _absolute(Path(*plain_parts))


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (links stay as they are)
