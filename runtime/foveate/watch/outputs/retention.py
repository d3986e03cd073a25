"""Naming files by their time, and deleting the oldest."""

import datetime
import logging
import re
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from foveate.files import writing
from foveate.watch.output_config import Kept

_PARTS = 10  # one file may grow to this share of the cap
_STAMP = r"-\d{8}T\d{6}\.\d{6}Z"

log = logging.getLogger(__name__)


def plain_name(name: str) -> str:
    """As one part of a path or a topic, whatever signs it holds."""
    return re.sub(r"^\.|[^\w .-]", lambda sign: quote(sign[0], safe="").replace(".", "%2E"), name)


def stamped(folder: Path, stem: str, suffix: str) -> Path:
    """In UTC, so that names sort by time all year."""
    now = datetime.datetime.fromtimestamp(time.time(), datetime.timezone.utc)
    return folder / f"{stem}-{now:%Y%m%dT%H%M%S.%f}Z{suffix}"


class _File(NamedTuple):
    modified: float
    size: int
    path: Path


class Retention:
    """Keeps the finished files of one output within their size and age. It touches only `stamped` names of `stems`."""

    def __init__(self, limits: Kept, folder: Path, suffix: str, stems: Iterable[str]) -> None:
        self.part_bytes = 1e6 * limits.max_mb / _PARTS  # what the files still being written may take together
        self._most_bytes, self._most_seconds = self.part_bytes * (_PARTS - 1), limits.max_days * 24 * 3600
        self._folder = folder
        self._ours = re.compile(f"({'|'.join(map(re.escape, stems))}){_STAMP}{re.escape(suffix)}")
        self._has_deleted = False
        self._files: deque[_File] | None = None
        self._bytes = 0

    def add(self, path: Path) -> None:
        if self._files is not None:  # or else the first listing finds it
            with writing(path):
                self._files.append(file := _file(path))
            self._bytes += file.size
        self.prune()

    def prune(self) -> None:
        with writing(self._folder):
            if self._files is None:  # listed once: there may be a hundred thousand
                ours = (path for path in self._folder.glob("*") if self._ours.fullmatch(path.name))
                self._files = deque(sorted(map(_file, ours)))
                self._bytes = sum(file.size for file in self._files)
            expired = time.time() - self._most_seconds
            while self._files and (self._bytes > self._most_bytes or self._files[0].modified < expired):
                oldest = self._files.popleft()
                self._bytes -= oldest.size
                oldest.path.unlink(missing_ok=True)
                if not self._has_deleted:
                    self._has_deleted = True
                    log.info("Deleting the oldest files, from %s on, to keep within max_mb and max_days.", oldest.path)


def _file(path: Path) -> _File:
    status = path.stat()
    return _File(status.st_mtime, status.st_size, path)
