"""Reading ahead on another thread, so that decoding overlaps inference."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE = 2.0  # seconds to wait for the reader to stop; a caller's own iterable may block for ever


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


def prefetch(items: Generator[Item, None, None], depth: int) -> Generator[Item, None, None]:
    """Yield the same items and raise the same error, with at most `depth` waiting. Closing this closes `items`."""
    waiting: queue.Queue[Item | _End] = queue.Queue(depth)
    stopped = threading.Event()

    def read() -> None:
        end = _End()
        try:
            with closing(items):
                for item in items:
                    waiting.put(item)
                    if stopped.is_set():
                        return
        except BaseException as error:
            end = _End(error)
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
