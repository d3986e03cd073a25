"""A clock that a test can move, in its own process or in one that it starts."""

import time
from pathlib import Path

import numpy as np

_REAL_MONOTONIC = time.monotonic
_REAL_TIME = time.time
_REAL_SLEEP = time.sleep
_NAP = 0.02  # seconds that a sleeper takes to notice a move


class Clock:
    """It runs at the real rate, and jumps when it is told to. Processes share it through the file at `path`.

    It moves `time.monotonic`, `time.time`, `time.sleep` and asyncio's timers. The timeouts of locks, events, sockets
    and FFmpeg stay real, and so do `datetime.now` and the times of files.
    """

    def __init__(self, path):
        self._path = Path(path)
        mode = "r+" if self._path.exists() else "w+"
        self._jumps = np.memmap(path, [("passed", float), ("stepped", float)], mode, shape=1).view(np.ndarray)

    def advance(self, seconds):
        """Let that much time pass."""
        self._jumps["passed"] += seconds

    def step(self, seconds):
        """Set the time of day forward or back, as NTP does. No time passes."""
        self._jumps["stepped"] += seconds

    def monotonic(self):
        return _REAL_MONOTONIC() + self._jumps["passed"].item()

    def time(self):
        return _REAL_TIME() + self._jumps["passed"].item() + self._jumps["stepped"].item()

    def sleep(self, seconds):
        end = self.monotonic() + seconds
        _REAL_SLEEP(min(seconds, _NAP))
        while (left := end - self.monotonic()) > 0:
            _REAL_SLEEP(min(left, _NAP))

    def install(self, patch=setattr):
        """Put this process on the clock. A test passes `monkeypatch.setattr`, which undoes that afterwards."""
        for name in ("monotonic", "time", "sleep"):
            patch(time, name, getattr(self, name))

    @property
    def prelude(self):
        """Python that puts another process on the clock: the `prelude` of a `Watch` or a `Server`."""
        return f"import runpy\nrunpy.run_path({__file__!r})['Clock']({str(self._path)!r}).install()\n"
