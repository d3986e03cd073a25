"""Making a sound state file from all that can be read of a damaged one."""

import json
import logging
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from foveate.files import writing
from foveate.watch import state_file
from foveate.watch.state_file import NAME, DamagedState, Message
from foveate.watch.store import Store

_Row = tuple[Any, ...]

_PAGE = 4096  # bytes
_PAGE_COUNT = slice(28, 32)  # in the header
_UNREADABLE = (sqlite3.Error, UnicodeDecodeError)
_LONGEST_SKIP = 2**32  # rows

log = logging.getLogger(__name__)


def repair_state(folder: Path) -> None:
    """Replace a damaged state file, keep it in a folder beside the new one, and log what was recovered."""
    try:
        state_file.check(folder)
    except DamagedState:
        with closing(state_file.lock(folder)), writing(f"the state folder {folder}"):
            _replace(folder)
    else:
        log.info("The state in %s is not damaged.", folder)


def _replace(folder: Path) -> None:
    """Write a new state file from the rows that are whole, and put it in the place of the damaged one."""
    with TemporaryDirectory(dir=folder) as scratch:
        readings = [_with_new_first_page(folder, Path(scratch)), folder / NAME]
        totals = _totals(_most_rows(readings, "totals"))
        messages = _messages(_most_rows(readings, "spool"))
    kept = next(path for number in count(1) if not (path := folder / f"damaged-{number}").exists())
    with TemporaryDirectory(dir=folder) as draft:
        with closing(Store(Path(draft))) as store:
            store.save(totals, messages, {})
        kept.mkdir()
        shutil.copy(folder / NAME, kept)  # and not moved: a state file must be there at every moment
        for side_file in folder.glob(f"{NAME}-*"):
            side_file.rename(kept / side_file.name)
        Path(draft, NAME).replace(folder / NAME)
    log.warning(
        "Recovered %d unsent messages, and the totals of %s. Any other camera starts at zero. The old file is in %s.",
        sum(map(len, messages.values())),
        ", ".join(totals) or "no camera",
        kept,
    )


def _with_new_first_page(folder: Path, scratch: Path) -> Path:
    """Return a copy of the state file with a new one's header and schema, without which no row can be read."""
    Store(scratch).close()
    copy = scratch / NAME
    page = bytearray(copy.read_bytes()[:_PAGE])
    page[_PAGE_COUNT] = bytes(4)  # so that SQLite goes by the file's size
    for file in folder.glob(f"{NAME}*"):
        shutil.copy(file, scratch)
    with copy.open("r+b") as opened:
        opened.write(page)
    return copy


def _most_rows(paths: list[Path], table: str) -> list[_Row]:
    """Return a table's rows from whichever file gives the most."""
    return max((list(_rows(path, table)) for path in paths), key=len)


def _totals(rows: list[_Row]) -> dict[str, Any]:
    totals = {}
    for _, camera, text, *backup in rows:
        if backup and (restored := state_file.from_backup(backup[0])):
            camera, text = restored
        if state_file.are_totals(camera, text):
            totals[camera] = json.loads(text)
        else:
            log.warning("The totals of %r can't be recovered.", camera)
    return totals


def _messages(rows: list[_Row]) -> dict[str, list[Message]]:
    messages = defaultdict(list)
    for _, number, destination, camera, is_event, message_id, body, *checksum in rows:
        stored = [value for value in checksum if value is not None]  # a row of version 1 has none
        if state_file.is_message(destination, camera, is_event, message_id, body, *stored):
            messages[destination].append(Message(camera, is_event, message_id, body))
        else:
            log.warning("The unsent message number %s can't be recovered.", number)
    return messages


def _rows(path: Path, table: str) -> Iterator[_Row]:
    """Yield each row that can be read, after its rowid."""
    with closing(sqlite3.connect(path)) as database:
        database.text_factory = lambda text: text.decode(errors="replace")
        with suppress(*_UNREADABLE):
            database.execute("PRAGMA writable_schema = ON")  # which has SQLite read a file that is cut short
        last = 0
        try:
            for row in database.execute(f"SELECT rowid, * FROM {table}"):
                last = row[0]
                yield row
        except _UNREADABLE:
            yield from _rows_by_seeking(database, table, last + 1)


def _rows_by_seeking(database: sqlite3.Connection, table: str, first: int) -> Iterator[_Row]:
    """Yield the rows from the rowid `first` on. Each is looked up alone, so that a damaged page ends no scan."""
    query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    skip = 0
    while skip < _LONGEST_SKIP:
        try:
            row = database.execute(query, [first + skip]).fetchone()
        except _UNREADABLE:
            skip += 1 + skip // 100
            continue
        if row is None:
            return
        yield row
        first = max(row[0], first + skip) + 1
        skip = 0
    log.warning("The end of the table %s can't be read.", table)
