"""Where prepared models are kept: private to their user, capped in size, checksummed, and never required."""

import hashlib
import logging
import os
import stat
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from foveate.files import replacing
from foveate.version import __version__

MAX_BYTES = 2 << 30  # for each kind of entry
_PREPARING_CODE = ". ops sources heads results tasks graph backends pipelines agreement engines"  # folders

log = logging.getLogger(__name__)


class Entry:
    """Named blobs, stored under a hash of all that they depend on. Without a usable folder, nothing is stored."""

    def __init__(self, kind: str, *dependencies: bytes | str) -> None:
        digest = hashlib.sha256(__version__.encode())
        for dependency in dependencies:
            digest.update(hashlib.sha256(dependency.encode() if isinstance(dependency, str) else dependency).digest())
        folder = usable_folder(kind)
        self._path = folder and folder / f"{digest.hexdigest()[:32]}.zip"

    def read(self) -> dict[str, bytes] | None:
        """Return the blobs by name, or None if the entry is missing or damaged."""
        if not self._path or not self._path.exists():
            return None
        try:
            with zipfile.ZipFile(self._path) as archive:  # it checks each member's CRC
                members = {name: archive.read(name) for name in archive.namelist()}
                if archive.comment != _listing(members):  # its index has no CRC, and damage there can hide members
                    raise zipfile.BadZipFile("a part is missing")
        except Exception as error:  # whatever the damage, the entry can be made again
            log.warning("Rebuilding the damaged cache entry %s (%s).", self._path, error)
            return None
        with suppress(OSError):  # a read-only cache still serves
            os.utime(self._path)
        return members

    def write(self, members: Mapping[str, bytes]) -> None:
        """Store the blobs, and drop old entries to make room. A failure is only a warning."""
        if not self._path:
            return
        try:
            with replacing(self._path) as file, zipfile.ZipFile(file, "w") as archive:
                archive.comment = _listing(members)
                for name, content in members.items():
                    archive.writestr(name, content)
            _evict(self._path)
        except OSError as error:
            log.warning("Could not write to the cache %s (%s).", self._path.parent, error.strerror)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from making the same entry meanwhile. The lock dies with its holder."""
        # The filelock package would be no shorter, and each warm start on a GPU would pay for importing it.
        import fcntl  # POSIX only, like the GPU engines that need it

        with ExitStack() as stack:
            if self._path:
                with suppress(OSError):  # in a read-only cache there is nothing to wait for
                    lock = stack.enter_context(self._path.with_suffix(".lock").open("a"))
                    try:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        log.warning("Waiting for another process that is preparing the same model.")
                        fcntl.flock(lock, fcntl.LOCK_EX)
            yield


@cache  # an upgrade may replace the files under a running process, whose entries are still the old code's
def code_hash() -> bytes:
    """Return a hash of the code that makes plans, verdicts and engines, as a dependency of their entries."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for folder in _PREPARING_CODE.split():
        for source in sorted((package / folder).glob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()


def cache_folder(kind: str) -> Path:
    if chosen := os.environ.get("FOVEATE_CACHE"):
        return Path(chosen) / kind
    import platformdirs

    return platformdirs.user_cache_path("foveate") / kind


def usable_folder(kind: str) -> Path | None:
    """Return the folder for a kind of entry, unless it can't be made or someone else could plant a model in it."""
    try:
        folder = cache_folder(kind)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):  # RuntimeError: this user has no home
        return None
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        log.warning("Not using the cache %s: other users can write to it. Set FOVEATE_CACHE to your own.", folder)
        return None
    return folder


def _listing(members: Mapping[str, bytes]) -> bytes:
    """Return an archive's comment, which says how many members it should have."""
    return f"{len(members)} members".encode()


def _evict(newest: Path) -> None:
    """Drop the entries used longest ago, and drafts that a killed process left, until the rest fit."""
    total = 0
    files = [(path.stat(), path) for path in newest.parent.iterdir() if path.suffix in (".zip", ".part")]
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES and path != newest:
            path.unlink(missing_ok=True)
