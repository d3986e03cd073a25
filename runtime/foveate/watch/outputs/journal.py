"""Saving each camera's state together with the messages that it has led to."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from foveate.watch.outputs.disk import NEARLY_FULL, Disk
from foveate.watch.outputs.output import Output, QueuedOutput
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
class _Changes:
    """What shares a commit with the queued messages."""

    states: dict[str, object] = field(default_factory=dict)  # only the newest of each camera
    receipts: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    was_tried: threading.Event = field(default_factory=threading.Event)


class Journal(QueuedOutput[_Entry]):
    """The `state` output, which commits to the store. It outlasts a reload, which only changes its `routes`."""

    def __init__(self, store: Store, room: int) -> None:
        super().__init__("state", room)
        self.routes: dict[str, Route] = {}
        self._store = store
        self._disk = Disk(store.folder)
        self._next = _Changes()
        self._last = _Changes()  # those of the commit that is under way, or else of the one before

    @property
    def waiting(self) -> int:
        with self._lock:
            unsaved_states = len(self._next.states | self._last.states) if self.error else 0
            return super().waiting or unsaved_states

    def status(self) -> EventOutputStatus:
        return EventOutputStatus(self.error, self.waiting, self.drops.count, self.drops.events)

    def add(
        self, messages: Sequence[Message], destinations: Sequence[str], states: Mapping[str, object] | None = None
    ) -> threading.Event:
        """Queue messages, and the states that count them. The result is set when their commit has been tried.

        States without messages wait for the next tick, so that all the cameras' checkpoints share one commit.
        """
        with self._lock:
            for message in messages:
                self.put(_Entry(message, destinations))
            self._next.states.update(states or {})
            return self._next.was_tried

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

    def _is_event(self, entry: _Entry) -> bool:
        return entry.message.is_event

    def _write_queue(self) -> None:
        with self._lock:
            self._in_hand = entries = self._queue
            self._queue = []
            self._last = changes = self._next
            self._next = _Changes()
        try:
            if entries or changes.states or changes.receipts:
                self._commit(entries, changes)
            self._note(None)
            self._in_hand = []
        except Exception as error:  # of any kind: a dead thread would take the output with it for good
            self._note(error)
            self._put_back()
        changes.was_tried.set()

    def _commit(self, entries: list[_Entry], changes: _Changes) -> None:
        """Save all in one transaction, and tell each output what its spool has lost to make room."""
        disk_has_room = self._disk.fits_frames()
        if not disk_has_room:
            self._give_up([entry for entry in entries if not entry.message.is_event], NEARLY_FULL)
            entries[:] = filter(self._is_event, entries)  # in place, or a failed commit would drop the frames again
        messages = defaultdict(list)
        for message, destinations in entries:
            for destination in destinations:
                messages[destination].append(message)
        routes = self.routes
        most_bytes = {name: route.most_bytes for name, route in routes.items()}
        elastic = [name for name, route in routes.items() if not route.is_firm]
        if not disk_has_room:  # they stay at the size that they have reached, so that totals can still be saved
            most_bytes |= {name: max(most_bytes[name], self._store.sizes[name]) for name in elastic}
        keeping_events = elastic if disk_has_room else ()
        evicted = self._store.save(changes.states, messages, most_bytes, changes.receipts, keeping_events)
        for name, are_events in evicted.items():
            reason = "Its spool is full: see spool_mb." if disk_has_room else NEARLY_FULL
            routes[name].output.drop(len(are_events), reason, events=sum(are_events))
            routes[name].output.wake()

    def _put_back(self) -> None:
        """Keep all of a failed commit but its frames, ahead of what has come since."""
        with self._lock:
            super()._put_back()
            self._next.states = self._last.states | self._next.states
            for destination, ids in self._last.receipts.items():
                self._next.receipts[destination] |= ids
