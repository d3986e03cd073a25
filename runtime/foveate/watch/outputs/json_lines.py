"""JSON lines, to standard output or to a file that rotates."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

from foveate.errors import OutputError
from foveate.files import append_whole, is_stream, require_writable, writing
from foveate.watch.output_config import JsonConfig
from foveate.watch.outputs.disk import Disk
from foveate.watch.outputs.names import Series, stamped
from foveate.watch.outputs.output import Writer
from foveate.watch.outputs.retention import EVENT_START, EventRetention, KeepAll

_DAY = 24 * 3600
_STARTS = (b'{"source":', EVENT_START)
_LONGEST_LINE = 1 << 26  # bytes
_RECENT_BYTES = 1 << 26  # far more than is written between an event and its leaving the spool


class Piped(Writer[bytes]):
    """Writes lines to standard output, a named pipe or a device."""

    def __init__(self, path: Path | None) -> None:
        self.has_reader = True
        self._path = path
        self._file = None if path else sys.stdout.buffer

    def write(self, lines: Sequence[bytes], durable: bool = False) -> None:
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

    def fits_frames(self) -> bool:
        return True

    def written_among(self, lines: set[bytes]) -> set[bytes]:
        """Return none of the lines, since a stream can't be read back."""
        return set()

    def take_deleted_events(self) -> int:
        return 0

    def close(self) -> None:
        if self._path and self._file:
            with suppress(OSError):  # each write was flushed, or was reported
                self._file.close()


class Rotating(Writer[bytes]):
    """Adds lines to a file. When that is large or from yesterday, it is renamed with the time and another is begun."""

    def __init__(self, path: Path, retention: KeepAll) -> None:
        self._path = path
        self._retention = retention
        self._file: FileIO | None = None

    def write(self, lines: Sequence[bytes], durable: bool = False) -> None:
        """Add all the lines or none. If they are durable, they outlast a power cut."""
        with writing(self._path):
            append_whole(self._file or self._open(), b"".join(lines), durable)

    def fits_frames(self) -> bool:
        return self._retention.disk.fits_frames()

    def written_among(self, lines: set[bytes]) -> set[bytes]:
        """Return those of the lines that the newest files already hold."""
        found = set[bytes]()
        searched = 0
        with suppress(OSError):  # a repeat is better than a loss
            rotated = sorted(self._retention.series.paths(), key=lambda path: path.stat().st_mtime, reverse=True)
            for path in filter(Path.exists, [self._path, *rotated]):
                with path.open("rb") as file:
                    found |= lines.intersection(line if line.endswith(b"\n") else line + b"\n" for line in file)
                    searched += file.tell() if path != self._path else 0
                if searched > _RECENT_BYTES or found == lines:
                    break
        return found

    def take_deleted_events(self) -> int:
        """Return how many events have been deleted to keep within max_mb, since the last call."""
        count = self._retention.deleted_events
        self._retention.deleted_events = 0
        return count

    def tidy(self) -> None:
        self._retention.prune()
        with writing(self._path):
            status = self._path.stat() if self._path.exists() else None
            if self._file and not (status and os.path.samestat(status, os.fstat(self._file.fileno()))):
                self.close()  # someone took the file away
            if status and self._is_due(status):
                self.close()
                self._path.touch()  # its age counts from now, so that a run after a long pause deletes nothing at once
                self._retention.add(self._path.rename(stamped(self._path.parent, self._path.stem, self._path.suffix)))

    def _is_due(self, status: os.stat_result) -> bool:
        is_from_earlier_day = status.st_mtime // _DAY < time.time() // _DAY
        return self._retention.rotates and (is_from_earlier_day or status.st_size >= self._retention.part_bytes())

    def close(self) -> None:
        file = self._file
        self._file = None  # even if closing fails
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


def open_lines(config: JsonConfig, disk_of: Callable[[Path], Disk], is_finite: bool) -> Piped | Rotating:
    """Return the writer for a config, after checking that it may write there. A finite job keeps one whole file."""
    path = config.path
    if path is None or is_stream(path):
        return Piped(path)
    require_writable(path)
    if path.exists() and not _is_ours(path):
        raise OutputError(
            f"{path} holds something else, which would be rotated away and in time deleted. Name a new file."
        )
    path = path.resolve()
    series = Series(path.parent, path.suffix, [path.stem])
    disk = disk_of(path.parent)
    return Rotating(path, KeepAll(series, disk) if is_finite else EventRetention(series, disk, config))


def _is_ours(path: Path) -> bool:
    """Tell whether a file starts with one of our lines, or with the torn start of one."""
    with writing(path), path.open("rb") as file:
        line = file.readline(_LONGEST_LINE)
    torn = not line.endswith(b"\n") and any(line.startswith(start[: len(line)]) for start in _STARTS)
    return torn or (line.startswith(_STARTS) and b'"camera":' in line)
