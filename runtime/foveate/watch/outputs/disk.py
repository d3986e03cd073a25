"""Keeping room on a disk for the state and for events, at the cost of old pictures and frames' records."""

import logging
import shutil
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foveate.watch.outputs.retention import Retention

NEARLY_FULL = "Its disk is nearly full, and the rest is kept for totals and events."

_RESERVE = 64e6  # bytes
_LARGEST_RESERVE = 0.25  # of a small disk

log = logging.getLogger(__name__)


class Disk:
    """The file system that holds `folder`. Outputs that share it share one of these, and hold `lock` to delete."""

    def __init__(self, folder: Path) -> None:
        self.users: list[Retention] = []
        self.lock = threading.RLock()
        self._folder = folder
        self._has_warned = False

    def spare(self) -> tuple[float, float]:
        """Return the free bytes beyond the reserve, which may be negative, and the reserve."""
        existing = next(folder for folder in (self._folder, *self._folder.parents) if folder.exists())
        total, _, free = shutil.disk_usage(existing)
        reserve = min(_RESERVE, _LARGEST_RESERVE * total)  # so none where a file system reports no size
        return free - reserve, reserve

    def fits_pictures(self) -> bool:
        spare, reserve = self.spare()
        return spare >= -reserve / 4

    def fits_frames(self) -> bool:
        spare, reserve = self.spare()
        return spare >= -reserve / 2

    def part_bytes(self, wanted: float) -> float:
        """Return how large an output's open files may grow. They can't make way, so a tight disk keeps them small."""
        spare, reserve = self.spare()
        return wanted if spare > reserve or not reserve else min(wanted, reserve / 4)

    def make_room(self) -> None:
        """Have the oldest files of all the disk's users make way, until the reserve is free."""
        with self.lock:
            while self.spare()[0] < 0:
                times = {user: time for user in self.users if (time := user.oldest_expendable()) is not None}
                if not times:
                    return
                if not self._has_warned:
                    self._has_warned = True
                    log.warning("The disk of %s is nearly full, so the oldest pictures and frames go.", self._folder)
                min(times, key=times.__getitem__).expend()
