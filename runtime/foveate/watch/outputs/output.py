"""An output is one place that `watch` writes to. Each has a thread of its own, so that none can hold up inference."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from foveate.errors import FoveateError
from foveate.watch.status import OutputStatus

Item = TypeVar("Item")

_MOST_EVENTS = 100_000  # that may wait in memory for one output
_COMPLAIN_EVERY = 60.0  # seconds

log = logging.getLogger(__name__)


@dataclass
class Drops:
    """What an output has dropped since the process started. It outlasts a reload."""

    count: int = 0
    events: int = 0  # of those, the events that are gone for good
    reason: str = ""


class Output(ABC):
    """One place that `watch` writes to, with its thread and a count and a log of what went wrong."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.error = ""
        self.drops = Drops()
        self.thread = threading.Thread(target=self._work, name=f"foveate-{name}", daemon=True)
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._lock = threading.RLock()
        self._told_count = 0
        self._told_at = -math.inf

    @property
    @abstractmethod
    def waiting(self) -> int:
        """How many items are yet to be written."""

    @abstractmethod
    def _work(self) -> None: ...

    @abstractmethod
    def abandon(self) -> None:
        """Give up what is left, when there is no more time after `close`."""

    def start(self, drops: Drops) -> None:
        """Start the thread, and count on from the drops of earlier outputs of this name."""
        self.drops = drops
        if not self.thread.is_alive():  # the journal runs on through a reload
            self.thread.start()

    def status(self) -> OutputStatus:
        return OutputStatus(self.error, self.waiting, self.drops.count)

    def has_caught_up(self) -> bool:
        """Tell whether the output has done all that it can for now."""
        return bool(self.error) or not self.waiting

    def is_crowded(self) -> bool:
        """Tell whether a source that can wait, such as a file, should wait for this output."""
        return False

    def drop(self, count: int, reason: str, events: int = 0) -> None:
        """Record that `count` items were dropped, of which `events` were events."""
        if count:
            with self._lock:
                self.drops.count += count
                self.drops.events += events
                self.drops.reason = reason

    def wake(self) -> None:
        self._wake.set()

    def tick(self) -> None:
        """Wake the thread and log any drops. The main loop calls it each second, since the thread may be stuck."""
        self.wake()
        if self.drops.count > self._told_count and time.monotonic() - self._told_at > _COMPLAIN_EVERY:
            self._told_count = self.drops.count
            self._told_at = time.monotonic()
            log.warning("The %s output has dropped %d so far. %s", self.name, self.drops.count, self.drops.reason)

    def close(self) -> None:
        """Have the thread end when it has done what it can."""
        self._closing.set()
        self.wake()

    def _sleep(self) -> None:
        self._wake.wait()
        self._wake.clear()

    def _note(self, error: Exception | None) -> None:
        """Keep the outcome of an attempt, and log each change between working and failing."""
        problem = f"{type(error).__name__}." if error and not isinstance(error, FoveateError) else str(error or "")
        if problem and not self.error:
            log.warning("The %s output fails, and will be tried again. %s", self.name, problem)
        elif self.error and not problem:
            log.info("The %s output works again.", self.name)
        self.error = problem


class QueuedOutput(Output, Generic[Item]):
    """An output whose items wait in memory.

    Items beyond `room` are dropped, and so are those that fail. Events have far more room, and are tried again.
    """

    def __init__(self, name: str, room: int) -> None:
        super().__init__(name)
        self._room = room
        self._queue: list[Item] = []
        self._in_hand: list[Item] = []  # being written

    @abstractmethod
    def _write_queue(self) -> None:
        """Write all that waits, and keep it in `_in_hand` meanwhile."""

    @property
    def waiting(self) -> int:
        with self._lock:
            return len(self._queue) + len(self._in_hand)

    def is_crowded(self) -> bool:
        # Waiting is no help to an output that fails.
        return 2 * len(self._queue) >= self._room and not self.error

    def put(self, item: Item) -> bool:
        """Queue an item, and return whether it fitted."""
        with self._lock:
            fits = len(self._queue) < self._room + (_MOST_EVENTS if self._is_event(item) else 0)
            if fits:
                self._queue.append(item)
            else:
                self._give_up([item], self.error or "It is too slow.")
        self._wake_unless_failing()
        return fits

    def abandon(self) -> None:
        with self._lock:
            self._give_up(self._in_hand + self._queue, "It was closed.")
            self._in_hand = []
            self._queue = []

    def _wake_unless_failing(self) -> None:
        """Wake the thread for new work. An output that fails is tried only at each tick."""
        if not self.error:
            self.wake()

    def _is_event(self, item: Item) -> bool:
        return False

    def _give_up(self, items: list[Item], reason: str) -> None:
        self.drop(len(items), reason, events=sum(map(self._is_event, items)))

    def _work(self) -> None:
        """Write each time that the thread is woken, and a last time once the output is closed."""
        is_last = False
        while not is_last:
            self._sleep()
            is_last = self._closing.is_set()
            self._write_queue()

    def _put_back(self) -> None:
        """Return the events of a failed write to the front of the queue, and drop the rest."""
        with self._lock:
            events = [item for item in self._in_hand if self._is_event(item)]
            others = [item for item in self._in_hand if not self._is_event(item)]
            self._queue = events[:_MOST_EVENTS] + self._queue
            self._in_hand = []
            self._give_up(others + events[_MOST_EVENTS:], self.error)


class Writer(Generic[Item]):
    """What a `FileOutput` writes to. Only that output's thread calls it."""

    @abstractmethod
    def write(self, items: Sequence[Item]) -> None: ...

    def tidy(self) -> None:
        """Rotate or delete files, if there are any. It is called at least once a second, unless `write` is busy."""

    def close(self) -> None:
        """Finish whatever is open."""


class FileOutput(QueuedOutput[Item]):
    """An output that gives its items to a writer."""

    def __init__(self, name: str, writer: Writer[Any], room: int) -> None:
        super().__init__(name, room)
        self._writer = writer

    def _write(self, items: list[Item]) -> None:
        self._writer.write(items)

    def _work(self) -> None:
        super()._work()
        try:
            self._writer.close()
        except Exception as error:
            self._note(error)

    def _write_queue(self) -> None:
        with self._lock:
            self._in_hand = batch = self._queue
            self._queue = []
        tidy_error = None
        try:
            self._writer.tidy()  # first, since it may make room
        except Exception as error:  # a file that can't be rotated can still be written
            tidy_error = error
            self._note(error)
        try:
            if batch:
                self._write(batch)
                self._note(tidy_error)
            self._in_hand = []
        except Exception as error:  # of any kind: a dead thread would take the output with it for good
            self._note(error)
            self._put_back()
