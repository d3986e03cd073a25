"""JSON lines, to standard output or to a file that rotates."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

from foveate.errors import OutputError
from foveate.files import append_whole, is_stream, require_writable, writing
from foveate.watch.output_config import JsonConfig, Kept
from foveate.watch.outputs.retention import Retention, stamped

_DAY = 24 * 3600
_STARTS, _LONGEST_LINE = (b'{"source":', b'{"event":'), 1 << 26


class Piped:
    """Standard output, or a named pipe or a device."""

    def __init__(self, path: Path | None) -> None:
        self.has_reader, self._path = True, path
        self._file = None if path else sys.stdout.buffer

    def write(self, lines: Sequence[bytes]) -> None:
        name = self._path or "to standard output"
        try:
            with writing(name):
                if self._file is None:  # only now, since opening a pipe waits for its reader
                    assert self._path
                    self._file = self._path.open("ab")
                self._file.write(b"".join(lines))
                self._file.flush()
        except BrokenPipeError as error:
            self.has_reader = self._path is not None  # a named pipe may get another
            raise OutputError(f"Can't write {name}: nothing reads it.") from error

    def tidy(self) -> None:
        """There are no files."""

    def close(self) -> None:
        if self._path and self._file:
            with suppress(OSError):  # each write was flushed, or was reported
                self._file.close()


class Rotating:
    """Adds to one file. When that is large or from yesterday, it is renamed with the time, and a new one is begun."""

    def __init__(self, path: Path, limits: Kept) -> None:
        self._path, self._kept = path, Retention(limits, path.parent, path.suffix, [path.stem])
        self._file: FileIO | None = None

    def write(self, lines: Sequence[bytes]) -> None:
        with writing(self._path):
            append_whole(self._file or self._open(), b"".join(lines))

    def tidy(self) -> None:
        self._kept.prune()
        with writing(self._path):
            status = self._path.stat() if self._path.exists() else None
            if self._file and not (status and os.path.samestat(status, os.fstat(self._file.fileno()))):
                self.close()  # someone took the file away
            if status and (status.st_size >= self._kept.part_bytes or status.st_mtime // _DAY < time.time() // _DAY):
                self.close()
                self._path.touch()  # its age counts from now, so that a run after a long pause deletes nothing at once
                self._kept.add(self._path.rename(stamped(self._path.parent, self._path.stem, self._path.suffix)))

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _open(self) -> FileIO:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = FileIO(self._path, "a+")
        if size := os.fstat(self._file.fileno()).st_size:
            self._file.seek(size - 1)
            if self._file.read(1) != b"\n":  # a power cut tore the last line, which must not spoil the next
                self._file.write(b"\n")
        return self._file


def open_lines(config: JsonConfig) -> Piped | Rotating:
    path = config.path
    if path is None or is_stream(path):
        return Piped(path)
    require_writable(path)
    if path.exists() and not _is_ours(path):
        raise OutputError(
            f"{path} holds something else, which would be rotated away and in time deleted. Name a new file."
        )
    return Rotating(path.resolve(), config)


def _is_ours(path: Path) -> bool:
    with writing(path), path.open("rb") as file:
        line = file.readline(_LONGEST_LINE)
    torn = not line.endswith(b"\n") and any(line.startswith(start[: len(line)]) for start in _STARTS)
    return torn or (line.startswith(_STARTS) and b'"camera":' in line)
