"""Saving each camera's state together with the messages that it has led to."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from foveate.watch.outputs.disk import NEARLY_FULL, Disk
from foveate.watch.outputs.output import CLOSED, MOST_EVENTS, TOO_SLOW, Output, has_room
from foveate.watch.state_file import Message
from foveate.watch.status import EventOutputStatus
from foveate.watch.store import Store


class Route(NamedTuple):
    """An output that takes its messages from the spool, and how many bytes of them may wait there."""

    output: Output
    most_bytes: float
    is_firm: bool = False  # or else events may exceed that while the disk has room


class _Entry(NamedTuple):
    message: Message
    destinations: Sequence[str]


@dataclass
class _Batch:
    """What shares one commit."""

    entries: list[_Entry] = field(default_factory=list)
    states: dict[str, object] = field(default_factory=dict)  # only the newest of each camera
    receipts: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    was_tried: threading.Event = field(default_factory=threading.Event)


class Journal(Output):
    """The `state` output, which commits to the store. It outlasts a reload, which only changes its `routes`."""

    def __init__(self, store: Store, room: int) -> None:
        super().__init__("state")
        self.routes: dict[str, Route] = {}
        self._store = store
        self._disk = Disk(store.folder)
        self._room = room
        self._next = _Batch()
        self._in_hand = _Batch()

    @property
    def waiting(self) -> int:
        with self._lock:
            unsaved_states = len(self._next.states | self._in_hand.states) if self.error else 0
            return len(self._next.entries) + len(self._in_hand.entries) or unsaved_states

    def status(self) -> EventOutputStatus:
        return EventOutputStatus(self.error, self.waiting, self.drops.count, self.drops.events)

    def is_crowded(self) -> bool:
        return 2 * len(self._next.entries) >= self._room and not self.error

    def add(
        self, messages: Sequence[Message], destinations: Sequence[str], states: Mapping[str, object] | None = None
    ) -> threading.Event:
        """Queue messages, and the states that count them. The result is set when their commit has been tried.

        States without messages wait for the next tick, so that all the cameras' checkpoints share one commit.
        """
        with self._lock:
            batch = self._next
            for message in messages:
                if has_room(len(batch.entries), self._room, message.is_event):
                    batch.entries.append(_Entry(message, destinations))
                else:
                    self.drop(1, self.error or TOO_SLOW, events=message.is_event)
            batch.states.update(states or {})
        if messages:
            self._wake_unless_failing()
        return batch.was_tried

    def acknowledge(self, destination: str, ids: Iterable[str]) -> None:
        """Take messages out of the spool. That follows their own commit, even if that is still to come."""
        with self._lock:
            self._next.receipts[destination].update(ids)
        self._wake_unless_failing()

    def flush(self) -> threading.Event:
        """Commit now. The result is set when that has been tried."""
        was_tried = self._next.was_tried
        self.wake()
        return was_tried

    def abandon(self) -> None:
        with self._lock:
            self._give_up(self._in_hand.entries + self._next.entries, CLOSED)
            self._in_hand.entries = []
            self._next.entries = []

    def _work(self) -> None:
        for _ in self._wakeups():
            with self._lock:
                self._in_hand = batch = self._next
                self._next = _Batch()
            try:
                self._commit(batch)
            except Exception as error:  # of any kind: a dead thread would take the output with it for good
                self._note(error)
                self._put_back(batch)
            self._in_hand = _Batch()
            batch.was_tried.set()

    def _commit(self, batch: _Batch) -> None:
        """Save a batch, and tell each output what its spool has lost to make room."""
        if not (batch.entries or batch.states or batch.receipts):
            self._note(None)
            return
        disk_has_room = self._disk.fits_frames()
        if not disk_has_room:
            batch.entries = self._without_frames(batch.entries, NEARLY_FULL)
        messages = defaultdict(list)
        for message, destinations in batch.entries:
            for destination in destinations:
                messages[destination].append(message)
        routes = self.routes
        most_bytes = {name: route.most_bytes for name, route in routes.items()}
        elastic = [name for name, route in routes.items() if not route.is_firm]
        if not disk_has_room:  # they stay at the size that they have reached, so that totals can still be saved
            most_bytes |= {name: max(most_bytes[name], self._store.sizes[name]) for name in elastic}
        evicted = self._store.save(batch.states, messages, most_bytes, batch.receipts, elastic if disk_has_room else ())
        self._note(None)
        for name, are_events in evicted.items():
            reason = "Its spool is full: see spool_mb." if disk_has_room else NEARLY_FULL
            routes[name].output.drop(len(are_events), reason, events=sum(are_events))
            routes[name].output.wake()

    def _put_back(self, batch: _Batch) -> None:
        """Keep all of a failed batch but its frames, ahead of what has come since."""
        with self._lock:
            entries = self._without_frames(batch.entries, self.error) + self._next.entries
            self._give_up(entries[MOST_EVENTS:], self.error)
            self._next.entries = entries[:MOST_EVENTS]
            self._next.states = batch.states | self._next.states
            for destination, ids in batch.receipts.items():
                self._next.receipts[destination] |= ids
            self._in_hand = _Batch()

    def _without_frames(self, entries: list[_Entry], reason: str) -> list[_Entry]:
        self._give_up([entry for entry in entries if not entry.message.is_event], reason)
        return [entry for entry in entries if entry.message.is_event]

    def _give_up(self, entries: list[_Entry], reason: str) -> None:
        self.drop(len(entries), reason, events=sum(entry.message.is_event for entry in entries))
