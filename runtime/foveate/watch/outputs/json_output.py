"""The `json` output: frames' records as they come, and each event once, after it has been saved."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from foveate.watch.outputs.disk import NEARLY_FULL
from foveate.watch.outputs.journal import Journal
from foveate.watch.outputs.json_lines import Piped, Rotating
from foveate.watch.outputs.output import FileOutput
from foveate.watch.state_file import Message
from foveate.watch.status import EventOutputStatus
from foveate.watch.store import Store

_LONGEST_COMMIT = 10.0  # seconds, after which the state's disk is taken to have failed


class _Line(NamedTuple):
    """A frame's record, or an event if it has an id."""

    text: bytes
    event_id: str | None = None
    commit_was_tried: threading.Event | None = None
    deadline: float = 0.0  # for that commit


class JsonOutput(FileOutput[_Line]):
    """An output that writes JSON lines.

    An event stays in the spool until it is in the file, so what one run could not write is written by the next.
    """

    def __init__(self, lines: Piped | Rotating, room: int) -> None:
        super().__init__("json", lines, room)
        self._lines = lines
        self._journal: Journal | None = None
        self._leftovers: list[_Line] = []  # of an earlier run, which may have written some of them
        self._left_in_spool = 0

    @property
    def waiting(self) -> int:
        return super().waiting + len(self._leftovers)

    def status(self) -> EventOutputStatus:
        return EventOutputStatus(self.error, self.waiting + self._left_in_spool, self.drops.count, self.drops.events)

    def attach(self, store: Store, journal: Journal) -> None:
        """Take up the events that the spool holds for this output. Call this before the thread starts."""
        self._journal = journal
        unwritten = store.oldest(self.name, 0, store.waiting[self.name]).values()
        self._leftovers = [_Line(message.body + b"\n", message.id) for message in unwritten]

    def put_frame(self, body: bytes) -> None:
        self.put(_Line(body + b"\n"))

    def put_events(self, messages: Sequence[Message], commit_was_tried: threading.Event | None) -> None:
        deadline = time.monotonic() + _LONGEST_COMMIT
        for message in messages:
            self.put(_Line(message.body + b"\n", message.id, commit_was_tried, deadline))

    def _is_event(self, line: _Line) -> bool:
        return line.event_id is not None

    def _write(self, lines: list[_Line]) -> None:
        """Write lines once their events are committed. On a disk that is nearly full, write only the events."""
        events = [line for line in lines if line.event_id]
        for line in events:  # one that went out uncommitted would come again after a crash, under another id
            if line.commit_was_tried:
                line.commit_was_tried.wait(max(line.deadline - time.monotonic(), 0))
        fitting = lines if self._lines.fits_frames() else events
        if fitting:
            self._lines.write([line.text for line in fitting], durable=bool(events))
        self._acknowledge(events)
        self.drop(len(lines) - len(fitting), NEARLY_FULL)

    def _give_up(self, lines: list[_Line], reason: str) -> None:
        """Drop lines. An event is not lost while the spool has it."""
        if self._journal:
            self._left_in_spool += sum(map(self._is_event, lines))
            lines = [line for line in lines if not self._is_event(line)]
        super()._give_up(lines, reason)

    def _write_queue(self) -> None:
        if self._leftovers:
            self._queue_leftovers()
        super()._write_queue()
        self.drop(self._lines.take_deleted_events(), "Its oldest events were deleted to keep within max_mb.")

    def _queue_leftovers(self) -> None:
        """Put an earlier run's events first in the queue, except those that are already in the file."""
        written = self._lines.written_among({line.text for line in self._leftovers})
        self._acknowledge([line for line in self._leftovers if line.text in written])
        with self._lock:
            self._queue[:0] = [line for line in self._leftovers if line.text not in written]
            self._leftovers = []

    def _acknowledge(self, events: list[_Line]) -> None:
        """Have written events taken out of the spool."""
        if self._journal and events:
            self._journal.acknowledge(self.name, [line.event_id for line in events if line.event_id])
