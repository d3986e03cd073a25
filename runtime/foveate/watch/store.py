"""What must outlast the process: each camera's totals, and the messages that are not yet delivered.

They share one SQLite file, so that an event and the total that counts it are saved together or not at all.
"""

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from foveate.errors import OutputError
from foveate.files import writing
from foveate.watch import state_file
from foveate.watch.state_file import Message

NEWEST = 2**63 - 1  # no message has a higher number

_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # a commit outlasts a power cut
    "wal_autocheckpoint = 64",  # pages; a small log is soon at its full size, and then needs no more of the disk
    "journal_size_limit = 4000000",  # bytes; one large transaction must not keep its room for good
)


class Store:
    """The open state folder, safe from many threads.

    `totals` holds what was last saved for each camera. `waiting` and `sizes` count each destination's messages and
    their bytes.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.waiting = Counter[str]()
        self.sizes = Counter[str]()
        self._path = folder / state_file.NAME
        self._lock = threading.Lock()
        with writing(f"the state folder {folder}"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as opened, state_file.opening(self._path):
            opened.callback(state_file.lock(folder).close)
            self._database = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            opened.callback(self._database.close)
            self._prepare()
            saved = self._database.execute("SELECT camera, json FROM totals")
            self.totals: dict[str, Any] = {camera: json.loads(text) for camera, text in saved}
            sizes = self._database.execute("SELECT destination, count(*), sum(length(body)) FROM spool GROUP BY 1")
            for destination, count, size in sizes:
                self.waiting[destination] = count
                self.sizes[destination] = size
            self._opened = opened.pop_all()

    def save(
        self,
        totals: Mapping[str, Any],
        messages: Mapping[str, Sequence[Message]],
        most_bytes: Mapping[str, float],
        receipts: Mapping[str, Collection[str]] | None = None,
        keeping_events: Collection[str] = (),
    ) -> dict[str, list[bool]]:
        """Save cameras' totals and destinations' messages, and delete those whose ids are in `receipts`: all or none.

        Return, for each message that a destination lost to stay within `most_bytes`, whether it was an event.
        Those in `keeping_events` lose only frames.
        """
        texts = {camera: json.dumps(saved) for camera, saved in totals.items()}
        rows = [(camera, text, state_file.backup_of(camera, text)) for camera, text in texts.items()]
        with self._transaction():
            self._database.executemany("REPLACE INTO totals VALUES (?, ?, ?)", rows)
            for destination, new in messages.items():
                self._insert(destination, new)
            for destination, ids in (receipts or {}).items():
                self._delete(destination, self._numbers(destination, set(ids)))
            evicted = {
                name: self._evict(name, most_bytes[name], name in keeping_events)
                for name in most_bytes.keys() & messages.keys()
            }
        self.totals.update(totals)
        return evicted

    def oldest(self, destination: str, after: int, count: int, up_to: int = NEWEST) -> dict[int, Message]:
        """Return a destination's first messages in a range of numbers. A later message has a higher number."""
        query = """
            SELECT number, camera, is_event, id, body FROM spool
            WHERE destination = ? AND number > ? AND number <= ? ORDER BY number LIMIT ?
        """
        with self._transaction():
            rows = self._database.execute(query, (destination, after, up_to, count))
            return {number: Message(*fields) for number, *fields in rows}

    def count(self, destination: str, up_to: int) -> int:
        """Count a destination's messages that have a number of at most `up_to`."""
        query = "SELECT count(*) FROM spool WHERE destination = ? AND number <= ?"
        with self._transaction():
            return int(self._database.execute(query, (destination, up_to)).fetchone()[0])

    def delivered(self, destination: str, numbers: Iterable[int]) -> None:
        """Delete the messages with these numbers."""
        with self._transaction():
            self._delete(destination, numbers)

    def close(self) -> None:
        with self._lock:
            self._opened.close()

    def _prepare(self) -> None:
        """Verify the file, and only then change its settings and its version."""
        version = state_file.verify(self._database, self._path)
        for setting in _SETTINGS:
            self._database.execute(f"PRAGMA {setting}")
        if version < state_file.VERSION:
            state_file.upgrade(self._database, version)

    def _insert(self, destination: str, messages: Sequence[Message]) -> None:
        rows = ((destination, *message, state_file.checksum_of(destination, *message)) for message in messages)
        self._database.executemany("INSERT INTO spool VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
        self.waiting[destination] += len(messages)
        self.sizes[destination] += sum(len(message.body) for message in messages)

    def _numbers(self, destination: str, ids: set[str]) -> list[int]:
        """Return the numbers of the messages with these ids. They are mostly the oldest, so the scan ends early."""
        query = "SELECT number, id FROM spool WHERE destination = ? ORDER BY number"
        with closing(self._database.execute(query, [destination])) as rows:
            return list(islice((number for number, message_id in rows if message_id in ids), len(ids)))

    def _evict(self, destination: str, most_bytes: float, keeps_events: bool) -> list[bool]:
        """Delete frames before events, the oldest first, until the rest fit."""
        query = "SELECT number, is_event FROM spool WHERE destination = ? ORDER BY is_event, number LIMIT 1"
        evicted = []
        while self.sizes[destination] > most_bytes:
            oldest = self._database.execute(query, [destination]).fetchone()
            if oldest is None:  # someone has emptied the spool by hand
                break
            number, is_event = oldest
            if is_event and keeps_events:
                break
            self._delete(destination, [number])
            evicted.append(bool(is_event))
        return evicted

    def _delete(self, destination: str, numbers: Iterable[int]) -> None:
        for number in numbers:
            if found := self._database.execute("SELECT length(body) FROM spool WHERE number = ?", [number]).fetchone():
                self._database.execute("DELETE FROM spool WHERE number = ?", [number])
                self.waiting[destination] -= 1
                self.sizes[destination] -= found[0]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Commit all that the block does or none of it, and keep `waiting` and `sizes` true either way."""
        with self._lock:
            waiting = self.waiting.copy()
            sizes = self.sizes.copy()
            try:
                with self._database:
                    yield
            except sqlite3.Error as error:
                self.waiting = waiting
                self.sizes = sizes
                raise OutputError(f"Can't write {self._path}: {error}.") from error
