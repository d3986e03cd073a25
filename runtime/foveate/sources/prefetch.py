"""Reading ahead on another thread, so that decoding overlaps inference."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_PATIENCE = 2.0  # seconds to wait for the reader to stop; a caller's own iterable may block for ever


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


def prefetch(prepare: Callable[[Item], Outcome], items: Iterable[Item], depth: int) -> Generator[Outcome, None, None]:
    """Yield `prepare(item)` for each item, with at most `depth` waiting, and raise any error in its turn.

    If `items` is a generator, closing this closes that too.
    """
    waiting: queue.Queue[Outcome | _End] = queue.Queue(depth)
    stopped = threading.Event()

    def read() -> None:
        end = _End()
        try:
            for item in items:
                waiting.put(prepare(item))
                if stopped.is_set():
                    return
        except BaseException as error:
            end = _End(error)
        finally:
            if isinstance(items, Generator):
                items.close()
        waiting.put(end)

    reader = threading.Thread(target=read, name="foveate-reader", daemon=True)
    reader.start()
    try:
        while not isinstance(item := waiting.get(), _End):
            yield item
        if item.error is not None:
            raise item.error
    finally:
        stopped.set()
        while not waiting.empty():  # make room for the reader's last item
            waiting.get_nowait()
        reader.join(_PATIENCE)
