"""The format of the state file: its tables, how they are checked, and the migration from version 1."""

import json
import math
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from foveate.errors import OutputError

NAME = "watch.sqlite"
VERSION = 2

_IN_USE = "locked"
_BAD_FOLDER = ("unable to open", "readonly", "disk is full", "disk I/O error")  # in SQLite's messages
_VERSION_1 = (
    "CREATE TABLE totals (camera TEXT PRIMARY KEY, json TEXT NOT NULL)",
    """CREATE TABLE spool (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        destination TEXT NOT NULL,
        camera TEXT NOT NULL,
        is_event INTEGER NOT NULL,
        id TEXT NOT NULL,
        body BLOB NOT NULL
    )""",
    "CREATE INDEX to_send ON spool (destination, number)",
    "CREATE INDEX to_evict ON spool (destination, is_event, number)",
)
_VERSION_2 = (
    "ALTER TABLE totals ADD COLUMN backup BLOB",
    "ALTER TABLE spool ADD COLUMN checksum INTEGER",
    "UPDATE totals SET backup = backup_of(camera, json)",
    "UPDATE spool SET checksum = checksum_of(destination, camera, is_event, id, body)",
)


class Message(NamedTuple):
    camera: str
    is_event: bool  # or else a frame's record
    id: str
    body: bytes


class StateInUse(OutputError):
    """Another process holds the state."""


class DamagedState(OutputError):
    """The state file is not as it was written."""


def backup_of(camera: str, text: str) -> bytes:
    """Return a compressed copy of a camera's row. It has zlib's checksum, so it both reveals damage and mends it."""
    return zlib.compress(f"{camera}\n{text}".encode(), level=1)


def from_backup(backup: Any) -> tuple[str, str] | None:
    """Return the camera and the text that `backup_of` was given, or None if the backup is damaged."""
    try:
        camera, text = zlib.decompress(backup).decode().split("\n", 1)
    except (zlib.error, TypeError, ValueError):
        return None
    return camera, text


def checksum_of(destination: str, camera: str, is_event: int, message_id: str, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(f"{destination}\n{camera}\n{is_event:d}\n{message_id}\n".encode()))


def are_totals(camera: Any, text: Any) -> bool:
    """Tell whether a row holds a camera's name, and JSON with a time in `since` and numbers by class in `counts`."""
    try:
        saved = json.loads(text)
        counts = [count for ways in saved["counts"].values() for way in ways.values() for count in way.values()]
        are_counts = all(type(count) is int and count >= 0 for count in counts)
        return isinstance(camera, str) and isinstance(text, str) and are_counts and math.isfinite(saved["since"])
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        return False


def is_message(destination: Any, camera: Any, is_event: Any, message_id: Any, body: Any, *checksum: Any) -> bool:
    """Tell whether a row of the spool is whole. One of version 1 has no checksum, so it is held to its own JSON."""
    try:
        ours = checksum_of(destination, camera, is_event, message_id, body)
        if checksum:
            return checksum == (ours,)
        record = json.loads(body)
        return (record["camera"], "event" in record, record["id"]) == (camera, is_event, message_id)
    except (ValueError, TypeError, KeyError):
        return False


def verify(database: sqlite3.Connection, path: Path) -> int:
    """Raise unless every row is as it was written. Return the file's version, which is 0 for a new one."""
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise OutputError(f"{path} was written by a newer foveate. Update this one, or set another `state`.")
    if not version and not database.execute("SELECT * FROM sqlite_master").fetchall():
        return 0
    _require_whole(database, path, version)
    return version


def upgrade(database: sqlite3.Connection, version: int) -> None:
    """Bring a verified file to the current version, in one transaction."""
    database.create_function("backup_of", 2, backup_of)
    database.create_function("checksum_of", 5, checksum_of)
    with database:
        database.execute("BEGIN")
        for statements in (_VERSION_1, _VERSION_2)[version:]:
            for statement in statements:
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {VERSION}")


def check(folder: Path) -> None:
    """Verify a folder's state without changing it, even while a process uses it."""
    path = folder / NAME
    with opening(path):
        if path.exists():
            with closing(sqlite3.connect(path, timeout=1)) as database:
                database.execute("BEGIN")  # so that all is read as it was at one moment
                verify(database, path)


def lock(folder: Path) -> sqlite3.Connection:
    """Keep other processes out until the result is closed. They would repeat messages and overwrite the totals."""
    with opening(folder / NAME):
        holder = sqlite3.connect(folder / "lock", timeout=1, check_same_thread=False)
        try:
            holder.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE;")
        except sqlite3.Error:
            holder.close()
            raise
    return holder


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Report a failure to open or read the file as our own error, with its fix."""
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
        failure = f"Can't open {path}: {getattr(error, 'strerror', error)}."
        if _IN_USE in str(error):
            advice = "Another foveate is using it. Give each a `state` folder of its own."
            raise StateInUse(f"{failure} {advice}") from error
        if isinstance(error, OSError) or any(words in str(error) for words in _BAD_FOLDER):
            raise OutputError(f"{failure} Set `state` to a folder that can be written, on a disk with room.") from error
        raise _damaged(path, ascii(str(error)[:80])) from error


def _require_whole(database: sqlite3.Connection, path: Path, version: int) -> None:
    """Raise at the first damage in a state file."""
    if version < 1 or database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise _damaged(path, "its structure is broken")
    has_checks = version > 1
    if has_checks != any(column[1] == "backup" for column in database.execute("PRAGMA table_info(totals)")):
        raise _damaged(path, "its version number is wrong")
    columns = "camera, json, backup" if has_checks else "camera, json"
    for camera, text, *backup in database.execute(f"SELECT {columns} FROM totals"):
        if not are_totals(camera, text) or (backup and from_backup(*backup) != (camera, text)):
            raise _damaged(path, f"the totals of {camera!r} have changed")
    columns = "number, destination, camera, is_event, id, body" + (", checksum" if has_checks else "")
    for number, *row in database.execute(f"SELECT {columns} FROM spool"):
        if not is_message(*row):
            raise _damaged(path, f"the unsent message number {number} has changed")


def _damaged(path: Path, problem: str) -> DamagedState:
    return DamagedState(
        f"{path} is damaged: {problem}. Run this command once with --repair, which keeps all that can be recovered."
    )
