"""Being a service: signals, memory, a log that can't hold anything up, and an exit that nothing can prevent."""

import ctypes
import logging
import os
import platform
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from foveate.backends.cores import usable_cores
from foveate.errors import FoveateError
from foveate.watch.clock import wait_until

_M_ARENA_MAX = -8  # from malloc.h
_LAST_RESORT = 4.8  # seconds after a signal to stop
_STRAGGLERS = 0.3  # seconds to wait for threads, once all that matters is written
_MOST_LOG_LINES = 1000  # waiting

log = logging.getLogger(__name__)


@contextmanager
def handling(**handlers: Callable[[], None]) -> Iterator[None]:
    """Handle signals inside the block. They are given by name, and those that this system lacks are passed over."""

    def handle(number: int, frame: object) -> None:
        handlers[signal.Signals(number).name]()

    before = {number: signal.signal(number, handle) for number in signal.Signals if number.name in handlers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on SIGTERM or SIGINT, and end the process if the block has not finished soon after."""
    last_resort = _exit_after(_LAST_RESORT)

    def handle() -> None:
        stop()
        with suppress(RuntimeError):  # an earlier signal started it
            last_resort.start()

    try:
        with handling(SIGTERM=handle, SIGINT=handle):
            yield
    finally:
        last_resort.cancel()


class _BackgroundHandler(logging.Handler):
    """Passes records to other handlers on a thread of its own, and drops those that find its queue full.

    logging's QueueHandler and QueueListener won't do. The first reports a full queue on standard error, which may be
    what is stuck. The second dies of a failed write, and while it is stuck it holds a lock that Python needs to exit.
    """

    def __init__(self, handlers: Sequence[logging.Handler]) -> None:
        super().__init__()
        self._records = queue.Queue[logging.LogRecord | None](_MOST_LOG_LINES)
        threading.Thread(target=self._write, args=[handlers], name="foveate-log", daemon=True).start()

    def emit(self, record: logging.LogRecord | None) -> None:
        """Queue a record. None ends the thread, once it has written those before."""
        with suppress(queue.Full):
            self._records.put_nowait(record)

    def _write(self, handlers: Sequence[logging.Handler]) -> None:
        while record := self._records.get():
            for handler in handlers:
                with suppress(OSError):
                    handler.emit(record)


@contextmanager
def logging_aside() -> Iterator[None]:
    """Write the log in the background. On a full disk or an unread pipe, lines are lost and nothing is held up."""
    ours = logging.getLogger("foveate")
    handlers = ours.handlers
    background = _BackgroundHandler(handlers)
    ours.handlers = [background]
    try:
        yield
    finally:
        background.emit(None)
        ours.handlers = handlers


@contextmanager
def leaving_threads_behind() -> Iterator[None]:
    """End the process after the block, if a thread that it started is still at work.

    Such a thread may be stuck for good in a driver or a pipe, and Python's own shutdown could hang or crash on that.
    """
    earlier = set(threading.enumerate())

    def have_finished() -> bool:
        return not any(map(_runs_our_code, set(threading.enumerate()) - earlier))

    try:
        yield
    except Exception as error:
        if wait_until(have_finished, time.monotonic() + _STRAGGLERS):
            raise
        _exit_after(_STRAGGLERS).start()
        with suppress(OSError):
            if not isinstance(error, BrokenPipeError):
                log.error("Error: %s", error, exc_info=not isinstance(error, FoveateError))
        os._exit(1)
    if not wait_until(have_finished, time.monotonic() + _STRAGGLERS):
        os._exit(0)


def limit_heaps() -> None:
    """Let glibc make one heap for each core, and not eight. Call it before any thread starts.

    Each reconnect and reload brings new threads, which spread over every heap. A heap keeps up to 64 MB of freed memory
    at its end, where `release_memory` can't reach it.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, usable_cores())


def release_memory() -> None:
    """Give freed memory back to the system.

    glibc keeps what each thread has freed, and decoders and encoders that come and go leave it in pieces.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _runs_our_code(thread: threading.Thread) -> bool:
    """Tell whether foveate is on a thread's stack. It is not for an idle thread of a library, as of the web server."""
    top = sys._current_frames().get(thread.ident or 0)
    stack = traceback.walk_stack(top) if top else ()
    return any(frame.f_globals.get("__name__", "").startswith("foveate.") for frame, _ in stack)


def _exit_after(seconds: float) -> threading.Timer:
    """Return a timer, not yet started, that ends the process."""
    timer = threading.Timer(seconds, os._exit, [1])
    timer.daemon = True
    return timer
