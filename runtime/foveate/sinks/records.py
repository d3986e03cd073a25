"""The JSON record of a frame, and files of one record a line."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any, BinaryIO

from foveate.errors import InputError, OutputError
from foveate.files import append_whole, is_stream, refuse_replacing_other_kind, writing
from foveate.results import Result
from foveate.sources.frame import Frame
from foveate.sources.paths import is_video

Record = dict[str, Any]

_START = b'{"source":'  # of every line


def frame_record(frame: Frame, result: Result) -> Record:
    """Return a frame's JSON record, as docs/outputs.md describes it."""
    height, width = frame.size
    record = {"source": frame.source, "frame": frame.index, "time": round(frame.time, 6)}
    return {**record, "width": width, "height": height, **result.to_dict()}


def encoded(record: Record) -> bytes:
    """Return a record as compact JSON."""
    return json.dumps(record, separators=(",", ":")).encode()


class JsonLines:
    """Writes a record for each frame to a file, or to standard output for "-".

    Each line is written at once and whole, so a reader can follow it.

    `resuming` are the inputs of a run that carries on an earlier one. The file then keeps what that finished, and
    `has` says which inputs those are.
    """

    def __init__(self, path: str, resuming: Iterable[str] | None = None) -> None:
        self._path = path
        self._finished: set[str] = set()  # the absolute paths of inputs
        self._file: BinaryIO = sys.stdout.buffer
        self._append: Callable[[bytes], None] = self._send
        if path == "-":
            return
        with writing(path):
            if is_stream(Path(path)):
                self._file = Path(path).open("ab")  # noqa: SIM115 (closed in `close`)
                return
            if resuming is None:
                refuse_replacing_other_kind(Path(path), _START)
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(path, "a")
            self._append = partial(append_whole, self._file)
            self._lock()
            self._file.truncate(0 if resuming is None else self._read_finished(resuming))

    def has(self, source: str) -> bool:
        """Return whether an earlier run finished this input."""
        return os.path.abspath(source) in self._finished  # noqa: PTH100 (links stay as they are)

    def write(self, frame: Frame, result: Result) -> None:
        self._line(frame_record(frame, result))

    def unreadable(self, error: InputError) -> None:
        self._line({"source": error.source, "error": error.reason})

    def close(self) -> None:
        if self._path != "-":
            with writing(self._path):
                self._file.close()

    def _line(self, record: Record) -> None:
        with writing("to standard output" if self._path == "-" else self._path):
            self._append(encoded(record) + b"\n")

    def _send(self, line: bytes) -> None:
        self._file.write(line)
        self._file.flush()

    def _lock(self) -> None:
        """Keep other runs out of the file, where the system can."""
        if os.name == "posix":
            import fcntl

            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise OutputError(f"Another run is writing {self._path}. Give each run a file of its own.") from error
            except OSError:  # some network file systems have no locks
                return

    def _read_finished(self, inputs: Iterable[str]) -> int:
        """Note which inputs the file has finished, and return how many of its bytes to keep.

        A last video may have been cut off, so its lines go, if it will be done again.
        """
        source = ""  # of the last whole line
        source_start = 0  # where that source's lines start
        end = 0  # of the last whole line
        with Path(self._path).open("rb") as file:
            for number, line in enumerate(file, start=1):
                if not line.endswith(b"\n") and line.startswith(_START[: len(line)]):  # torn
                    break
                try:
                    path = os.path.abspath(json.loads(line)["source"])  # noqa: PTH100
                except (ValueError, TypeError, KeyError) as error:
                    raise OutputError(
                        f"Can't resume {self._path}: line {number} is not one of foveate's records. "
                        "Remove that line, or name another file."
                    ) from error
                if path != source:
                    self._finished.add(source)
                    source = path
                    source_start = end
                end += len(line)
        if is_video(source) and source in map(os.path.abspath, inputs):
            return source_start
        self._finished.add(source)
        return end
