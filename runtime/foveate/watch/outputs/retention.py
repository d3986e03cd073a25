"""Keeping an output's files within their size and age."""

import logging
import math
import os
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from foveate.files import remove_abandoned_drafts, replacing, writing
from foveate.watch.clock import is_plausible
from foveate.watch.output_config import RetentionConfig
from foveate.watch.outputs.disk import Disk
from foveate.watch.outputs.names import Series

EVENT_START = b'{"event":'

_PARTS = 10  # the open files may grow to this share of the cap
_SMALLEST_STEP = 60.0  # seconds by which the clock must jump to count as set anew

log = logging.getLogger(__name__)


@dataclass
class _File:
    path: Path
    size: int
    finished: float  # by the monotonic clock, so that no step of the time of day ages it


class KeepAll:
    """Deletes nothing. All that a job which ends by itself writes is its result, and so are earlier jobs' files."""

    rotates = False

    def __init__(self, series: Series, disk: Disk) -> None:
        self.series = series
        self.disk = disk
        self.deleted_events = 0  # to keep within max_mb

    def part_bytes(self) -> float:
        """Return how many bytes the files that are still being written may take together."""
        return math.inf

    def add(self, path: Path) -> None:
        """Take charge of a finished file."""

    def prune(self) -> None:
        """Delete what is too old or too much."""


class Retention(KeepAll):
    """Deletes the oldest files of a series, to keep within `limits` and to leave room on the disk."""

    rotates = True

    def __init__(self, series: Series, disk: Disk, limits: RetentionConfig) -> None:
        super().__init__(series, disk)
        disk.users.append(self)
        self._part_bytes = 1e6 * limits.max_mb / _PARTS
        self._most_bytes = self._part_bytes * (_PARTS - 1)
        self._most_seconds = limits.max_days * 24 * 3600
        self._files = deque[_File]()  # the oldest first
        self._event_files = deque[_File]()  # older still, and cut down to their events
        self._bytes = 0
        self._began = time.monotonic()
        self._clock_offset: float | None = None  # the time of day less the monotonic time; None until files are listed
        self._was_clock_set = False
        self._has_deleted = False

    def part_bytes(self) -> float:
        return self.disk.part_bytes(self._part_bytes)

    def add(self, path: Path) -> None:
        with self.disk.lock, writing(path):
            self.series.include(path)
            if self._clock_offset is not None:  # or else the first listing finds it
                self._files.append(_File(path, path.stat().st_size, time.monotonic()))
                self._bytes += self._files[-1].size
        self.prune()

    def prune(self) -> None:
        with self.disk.lock, writing(self.series.folder):
            self._follow_clock()
            expired = time.monotonic() - self._most_seconds
            for files in (self._event_files, self._files):
                while files and files[0].finished < expired:
                    self._delete(files.popleft())
            while self._bytes > self._most_bytes and self._files:
                self.expend()
            while self._bytes > self._most_bytes and self._event_files:
                oldest = self._event_files.popleft()
                self.deleted_events += _count_events(oldest.path)
                self._delete(oldest)
            self.disk.make_room()

    def oldest_expendable(self) -> float | None:
        """Return the monotonic time of the oldest file that can make way, if there is one."""
        return self._files[0].finished if self._files else None

    def expend(self) -> None:
        """Free the room of the oldest file that can make way."""
        self._delete(self._files.popleft())

    def _delete(self, file: _File) -> None:
        self._bytes -= file.size
        file.path.unlink(missing_ok=True)
        if not self._has_deleted:
            self._has_deleted = True
            log.info("Deleting the oldest files, from %s on, for their size or their age.", file.path)

    def _follow_clock(self) -> None:
        """List the files at first. After a step of the clock, correct the dates that the next run will go by."""
        offset = time.time() - time.monotonic()
        if self._clock_offset is not None and abs(offset - self._clock_offset) < _SMALLEST_STEP:
            return
        for file in (*self._event_files, *self._files):
            if file.finished >= self._began:
                _set_date(file.path, file.finished + offset)
        if not self._was_clock_set:
            self._list()
        self._clock_offset = offset

    def _list(self) -> None:
        """Find the files and their ages. It is not repeated without need, since there may be a hundred thousand."""
        remove_abandoned_drafts(self.series.folder)
        files = []
        for path in self.series.paths():
            with suppress(FileNotFoundError):
                files.append(self._listed(path))
        self._files = deque(sorted(files, key=lambda file: (file.finished, file.path.name)))
        self._event_files.clear()
        self._bytes = sum(file.size for file in files)
        self._was_clock_set = is_plausible(time.time())

    def _listed(self, path: Path) -> _File:
        """Describe a file that was found in the folder, with its age from its date."""
        status = path.stat()
        now = time.time()
        age = now - status.st_mtime
        if age < 0 or not is_plausible(status.st_mtime):  # one of the two clocks was wrong, so its age counts from now
            age = 0
            if is_plausible(now) and not is_plausible(status.st_mtime):
                _set_date(path, now)
        # Just before this run began at the latest, which tells it from those that this run dates.
        return _File(path, status.st_size, min(time.monotonic() - age, math.nextafter(self._began, -math.inf)))


class EventRetention(Retention):
    """Takes the frames' records out of old JSON files first, and deletes events only when nothing else is left."""

    def expend(self) -> None:
        file = self._files.popleft()
        with suppress(OSError):  # with no room for the copy, it stays whole
            size = _keep_only_events(file.path) if file.path.exists() else 0
            self._bytes -= file.size - size
            file.size = size
        if file.size:
            self._event_files.append(file)
        else:
            self._delete(file)


def _keep_only_events(path: Path) -> int:
    """Take all out of a file but its events, keep its date, and return its new size."""
    status = path.stat()
    with path.open("rb") as lines:
        size = sum(len(line) for line in lines if line.startswith(EVENT_START))
        if 0 < size < status.st_size:
            lines.seek(0)
            with replacing(path) as events:
                events.writelines(line for line in lines if line.startswith(EVENT_START))
            _set_date(path, status.st_mtime)
    return size


def _count_events(path: Path) -> int:
    with suppress(FileNotFoundError), path.open("rb") as lines:
        return sum(line.startswith(EVENT_START) for line in lines)
    return 0


def _set_date(path: Path, seconds: float) -> None:
    with suppress(OSError):
        os.utime(path, (seconds, seconds))
