"""The CPU time that control groups allow this process: a container's limit, or systemd's `CPUQuota=`."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_QUOTA_FILES = {"cgroup2": ("cpu.max",), "cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}  # by file system


def cpu_quota(process: Path = Path("/proc/self")) -> float:
    """Return how many cores' worth of time the process's group and those above it allow, or inf."""
    try:
        return min((_quota_of(folder, kind) for folder, kind in _groups(process)), default=math.inf)
    except OSError:  # this is not Linux, or /proc is hidden
        return math.inf


def _groups(process: Path) -> Iterator[tuple[Path, str]]:
    """Yield the folder and the file system of each visible group that holds the process."""
    own = _own_groups(process)
    for line in _lines(process / "mountinfo"):
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split(" ")
        if kind not in own or (kind == "cgroup" and "cpu" not in options.split(",")):
            continue
        top, mounted_at = map(_unescaped, mount.split(" ")[3:5])
        if own[kind].is_relative_to(top):  # a container's mount starts at its own group, or a mount shows other groups
            below = own[kind].relative_to(top)
            yield from ((Path(mounted_at, group), kind) for group in (below, *below.parents))


def _own_groups(process: Path) -> dict[str, PurePosixPath]:
    """Return the process's group under version 2, and for version 1's `cpu` controller. A host may have both."""
    groups = {}
    for line in _lines(process / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    return groups


def _quota_of(folder: Path, kind: str) -> float:
    with suppress(OSError, ValueError):  # the group has no such controller, or its quota is "max"
        quota, period = (int(word) for name in _QUOTA_FILES[kind] for word in (folder / name).read_text().split())
        if quota > 0:
            return quota / period
    return math.inf


def _lines(path: Path) -> list[str]:
    """Read a file of /proc. A path in it may hold any byte but a line feed."""
    return [os.fsdecode(line) for line in path.read_bytes().split(b"\n") if line]


def _unescaped(path: str) -> str:
    """Decode a path of mountinfo, which writes a space or a backslash, as systemd's names have, in octal."""
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), path)
