"""A thread and a bounded queue in front of each output, so that none can hold up inference."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from foveate.errors import FoveateError
from foveate.watch.status import OutputStatus

Item = TypeVar("Item")
Written = TypeVar("Written", contravariant=True)

MOST_EVENTS = 100_000  # that may wait in memory for one output
TOO_SLOW = "It is too slow."
CLOSED = "It was closed."

_COMPLAIN_EVERY = 60.0  # seconds

log = logging.getLogger(__name__)


@dataclass
class Drops:
    """What an output has dropped since the process started. It outlasts a reload."""

    count: int = 0
    events: int = 0  # of those, the events that are gone for good
    reason: str = ""


class Output(ABC):
    """What any output has: a thread, and a count and a log of what went wrong."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.error = ""
        self.drops = Drops()
        self.thread = threading.Thread(target=self._work, name=f"foveate-{name}", daemon=True)
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._turn = threading.RLock()
        self._told_count = 0
        self._told_at = -math.inf

    @property
    @abstractmethod
    def waiting(self) -> int: ...

    @abstractmethod
    def _work(self) -> None: ...

    @abstractmethod
    def abandon(self) -> None:
        """Give up what is left, when there is no more time after `close`."""

    def status(self) -> OutputStatus:
        return OutputStatus(self.error, self.waiting, self.drops.count)

    def has_caught_up(self) -> bool:
        """Whether it has done all that it can for now."""
        return bool(self.error) or not self.waiting

    def is_crowded(self) -> bool:
        """Whether a source that can wait, as a file can, should."""
        return False

    def drop(self, count: int, reason: str, events: int = 0) -> None:
        """Record that `count` items were dropped, of which `events` were events."""
        if count:
            with self._turn:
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
        """Log each change between working and failing."""
        problem = "" if error is None else str(error) if isinstance(error, FoveateError) else f"{type(error).__name__}."
        if problem and not self.error:
            log.warning("The %s output fails, and will be tried again. %s", self.name, problem)
        elif self.error and not problem:
            log.info("The %s output works again.", self.name)
        self.error = problem


class Writer(Protocol[Written]):
    def write(self, items: Sequence[Written]) -> None: ...

    def tidy(self) -> None:
        """Called at least once a second, unless `write` is busy."""

    def close(self) -> None: ...


class Outlet(Output, Generic[Item]):
    """Items beyond `room`, and those that fail, are dropped. Precious ones have far more room, and are tried again."""

    def __init__(self, name: str, writer: Writer[Item], room: int) -> None:
        super().__init__(name)
        self._writer = writer
        self._room = room
        self._queue: list[tuple[Item, bool]] = []
        self._in_hand: list[tuple[Item, bool]] = []

    @property
    def waiting(self) -> int:
        with self._turn:
            return len(self._queue) + len(self._in_hand)

    def is_crowded(self) -> bool:
        # Waiting is no help to an output that fails.
        return 2 * len(self._queue) >= self._room and not self.error

    def put(self, item: Item, precious: bool = False) -> bool:
        """Queue an item. Returns whether it fitted."""
        with self._turn:
            fits = len(self._queue) < self._room + MOST_EVENTS * precious
            if fits:
                self._queue.append((item, precious))
        if not fits:
            self._give_up([(item, precious)], self.error or TOO_SLOW)
        if not self.error:  # or else it is tried at the next tick
            self.wake()
        return fits

    def abandon(self) -> None:
        with self._turn:
            self._give_up(self._in_hand + self._queue, CLOSED)
            self._in_hand = []
            self._queue = []

    def _give_up(self, items: list[tuple[Item, bool]], reason: str) -> None:
        self.drop(len(items), reason)

    def _work(self) -> None:
        is_last = False
        while not is_last:
            self._sleep()
            is_last = self._closing.is_set()
            self._write_queue()
        try:
            self._writer.close()
        except Exception as error:
            self._note(error)

    def _write_queue(self) -> None:
        with self._turn:
            self._in_hand = batch = self._queue
            self._queue = []
        failed = batch
        untidy = None
        try:
            self._writer.tidy()  # first, since it may make room
        except Exception as error:  # a file that can't be rotated can still be written
            self._note(untidy := error)
        try:
            if batch:
                self._writer.write([item for item, _ in batch])
                self._note(untidy)
            failed = []
        except Exception as error:  # of any kind: a dead thread would take the output with it for good
            self._note(error)
        again: list[tuple[Item, bool]] = [(item, precious) for item, precious in failed if precious]
        with self._turn:
            self._queue = again[:MOST_EVENTS] + self._queue
            self._in_hand = []
            self._give_up([(item, precious) for item, precious in failed if not precious], self.error)
            self._give_up(again[MOST_EVENTS:], self.error)
