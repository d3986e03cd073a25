"""Naming files by their camera and time, and knowing which files in a folder are ours."""

import datetime
import hashlib
import json
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from foveate.errors import OutputError
from foveate.files import save

_STAMPED = r"(.*)-\d{8}T\d{6}\.\d{6}Z"


def plain_name(name: str) -> str:
    """Return a name as one part of a path or a topic, whatever signs it holds."""
    return re.sub(r"^\.|[^\w .-]", lambda sign: quote(sign[0], safe="").replace(".", "%2E"), name)


def stamped(folder: Path, stem: str, suffix: str) -> Path:
    """Return a new file's path. It has the time in UTC, so that names sort by time all year."""
    now = datetime.datetime.fromtimestamp(time.time(), datetime.timezone.utc)
    return folder / f"{stem}-{now:%Y%m%dT%H%M%S.%f}Z{suffix}"


class Series:
    """The `stamped` files of some stems in a folder."""

    def __init__(self, folder: Path, suffix: str, stems: Iterable[str]) -> None:
        self.folder = folder
        self._suffix = suffix
        self._stems = set(stems)

    def paths(self) -> list[Path]:
        return [path for stem, path in self._stamped() if stem in self._stems]

    def include(self, path: Path) -> None:
        """Note a new file of the series."""

    def _stamped(self) -> list[tuple[str, Path]]:
        """List every stamped file in the folder, whoever wrote it, with its stem."""
        pattern = re.compile(_STAMPED + re.escape(self._suffix))
        return [(parts[1], path) for path in self.folder.glob("*") if (parts := pattern.fullmatch(path.name))]


class CameraSeries(Series):
    """The files of a run's cameras, and those that its earlier runs left under names that have gone since.

    Other processes may share the folder, so the names are noted in a ledger that is this `owner`'s own. For a name
    that has gone it holds the last file, since the camera may have moved to one of them.
    """

    def __init__(self, folder: Path, suffix: str, cameras: Iterable[str], ledgers: Path, owner: str) -> None:
        super().__init__(folder, suffix, map(plain_name, cameras))
        digest = hashlib.sha256(ascii((owner, str(folder.resolve()), suffix)).encode()).hexdigest()
        self._former_stems: list[str] = []
        self._ledger = ledgers / f".cameras-{digest[:12]}"

    def adopt(self, cameras: Iterable[str]) -> None:
        """Name cameras that the owner is known to have had, for a first run that finds no ledger."""
        self._former_stems = [plain_name(camera) for camera in cameras]

    def paths(self) -> list[Path]:
        """List the files, and bring the ledger up to date."""
        files = self._stamped()
        written = self._read_ledger()
        before = written or dict.fromkeys(self._former_stems, "")
        last_files = dict.fromkeys(self._stems, "")
        for stem, path in files:
            if stem in before and stem not in self._stems and path.name <= (before[stem] or path.name):
                last_files[stem] = max(last_files.get(stem, ""), path.name)
        if last_files != written:
            self._write_ledger(last_files)
        return [path for stem, path in files if stem in self._stems or path.name <= last_files.get(stem, "")]

    def include(self, path: Path) -> None:
        stem = path.name.rpartition("-")[0]
        if stem not in self._stems:  # a reload has added its camera
            self._stems.add(stem)
            self._write_ledger(self._read_ledger() | {stem: ""})

    def _write_ledger(self, last_files: dict[str, str]) -> None:
        with suppress(OutputError):  # a full disk is when pruning matters most
            save(self._ledger, json.dumps(last_files).encode())

    def _read_ledger(self) -> dict[str, str]:
        try:
            return {stem: str(last) for stem, last in json.loads(self._ledger.read_bytes()).items()}
        except (OSError, ValueError, AttributeError):
            return {}
