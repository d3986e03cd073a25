"""The threads that run models, and the cores that they share. No other module starts such a thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from foveate.sources.prefetch import Item, Outcome, prefetch

_this_thread = threading.local()


def new_workers(count: int) -> ThreadPoolExecutor:
    """Make a pool of up to `count` threads, each of which starts when it is first needed."""
    return ThreadPoolExecutor(count, "foveate-worker", setattr, (_this_thread, "is_worker", True))


def is_worker() -> bool:
    """Tell whether the calling thread belongs to a pool from `new_workers`."""
    return hasattr(_this_thread, "is_worker")


def in_order(count: int, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Generator[Outcome, None, None]:
    """Do `work` for each item on `count` threads, and yield the outcomes in order.

    Only a few items are started ahead of the caller, so memory doesn't grow with their number. The items are read on a
    thread of their own, so that an outcome never waits for a later item to arrive.
    """
    workers = new_workers(count)
    try:
        with closing(prefetch(lambda item: workers.submit(work, item), items, depth=count + 1)) as futures:
            for future in futures:
                yield future.result()
    finally:
        workers.shutdown(cancel_futures=True)


class SharedCores:
    """Lends the CPU's cores to the workers of every model in the process, first come, first served."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Take back every core. A forked child needs this, since it has none of the threads that held them."""
        self.borrowers = 0
        self._lent = 0
        self._queue = deque[object]()
        self._changed = threading.Condition()

    @contextmanager
    def borrow(self, count: int, total: int) -> Iterator[None]:
        """Wait until `count` of the machine's `total` cores are free, and hold them."""
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._queue[0] is ticket and self._lent + count <= total)
            self._queue.popleft()
            self._lend(count, borrowers=1)
        try:
            yield
        finally:
            with self._changed:
                self._lend(-count, borrowers=-1)

    def _lend(self, count: int, borrowers: int) -> None:
        self._lent += count
        self.borrowers += borrowers
        self._changed.notify_all()


shared_cores = SharedCores()

if os.name == "posix":
    os.register_at_fork(after_in_child=shared_cores.reset)
