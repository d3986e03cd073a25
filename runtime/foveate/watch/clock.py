"""Waiting, and telling whether the time of day can be trusted. A box without a battery starts in 1970."""

import logging
import time
from collections.abc import Callable

_EARLIEST = 1_577_836_800  # the start of 2020; clocks that were never set say 1970, 2000 or some year near those
_LONGEST_WAIT = 30.0  # seconds
_STEP = 0.01

log = logging.getLogger(__name__)


def is_plausible(seconds: float) -> bool:
    """Tell whether a Unix time comes from a clock that has been set."""
    return seconds >= _EARLIEST


def wait_for_clock(is_stopped: Callable[[], bool]) -> None:
    """Give a clock that has not been set some time to be, so that the first events have true times."""
    if is_plausible(time.time()):
        return
    log.warning("The clock has not been set. Waiting up to %d s for it.", _LONGEST_WAIT)
    if not wait_until(lambda: is_plausible(time.time()) or is_stopped(), time.monotonic() + _LONGEST_WAIT):
        log.warning("Starting without it, so times are wrong until it is set. Give this box a time server.")


def wait_until(is_done: Callable[[], bool], deadline: float) -> bool:
    """Wait for something, at most until that monotonic time. Return whether it came."""
    while not is_done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_STEP)
    return True
