"""How long foveate spends inside its networks, in this process or in a child.

The totals are in a mapped file, so that a parent can read them while a server runs.
"""

import mmap
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foveate.arrays import Array
from foveate.backends import CpuTarget, Session
from foveate.backends.cores import usable_cores
from foveate.graph.plan import IMAGES

_adding = threading.Lock()


class Usage(NamedTuple):
    """Seconds count once for each thread of a session."""

    seconds: float
    trunk_seconds: float
    flops: float  # the trunk's

    def share_outside(self, wall_seconds: float) -> float:
        """Idle cores count as outside."""
        return max(1 - self.seconds / (wall_seconds * usable_cores()), 0)


class Meter:
    def __init__(self, path: Path | str) -> None:
        with Path(path).open("a+b") as file:
            file.truncate(8 * len(Usage._fields))
            self._totals = np.frombuffer(mmap.mmap(file.fileno(), 0), np.float64)

    def install(self) -> None:
        """Time every session that this process opens from now on."""
        plain = CpuTarget.open
        CpuTarget.open = lambda target, graph: _Timed(plain(target, graph), target.threads, self._totals)  # type: ignore[method-assign, assignment]

    def reset(self) -> None:
        self._totals[:] = 0

    def read(self, flops_a_pixel: float) -> Usage:
        seconds, trunk_seconds, pixels = self._totals.tolist()
        return Usage(seconds, trunk_seconds, pixels * flops_a_pixel)


class _Timed(NamedTuple):
    session: Session
    threads: int
    totals: Array

    def run(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        start = time.perf_counter()
        outputs = self.session.run(tensors)
        seconds = (time.perf_counter() - start) * self.threads
        with _adding:
            self.totals[:] += (seconds, seconds, tensors[IMAGES].size / 3) if IMAGES in tensors else (seconds, 0, 0)
        return outputs
