"""How many cores this process can really use, and what they can do."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from foveate.backends.quota import cpu_quota


def usable_cores() -> int:
    """Return the size of the CPU set, or the CPU quota if that is less: threads beyond it only get throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def has_vnni() -> bool:
    """Return whether x86's INT8 dot products are known to be here."""
    return "vnni" in _cpuinfo_line("flags")


def cpu_name() -> str:
    """Return enough to tell one kind of CPU from another, where a cache is shared."""
    return " ".join(map(_cpuinfo_line, ("model name", "CPU part", "flags")))


@cache
def _cpuinfo_line(field: str) -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(field)), "")
    return ""
