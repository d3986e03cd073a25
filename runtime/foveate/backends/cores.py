"""How many cores this process can really use, and what they can do."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """The CPU set, or a container's quota if that is less: threads beyond it only get throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        with suppress(OSError, ValueError):  # no such controller, or "max"
            quota, period = (int(word) for name in files for word in (cgroup / name).read_text().split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def has_vnni() -> bool:
    """Whether x86's INT8 dot products are known to be here."""
    return "vnni" in _stated("flags")


def cpu_name() -> str:
    """Enough to tell one kind of CPU from another, where a cache is shared."""
    return " ".join(map(_stated, ("model name", "CPU part", "flags")))


@cache
def _stated(field: str) -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(field)), "")
    return ""
