"""Waiting longer after each failure."""

import random
import threading
import time

_FIRST = 0.25  # seconds
_LONGEST = 5.0
_STEP = 0.1  # seconds between looks at whether to stop


class Backoff:
    """A wait that doubles each time, up to a limit, and that ends early once `stopped` is set."""

    def __init__(self, stopped: threading.Event) -> None:
        self._stopped = stopped
        self._delay = _FIRST

    def reset(self) -> None:
        """Go back to the shortest wait, after a success."""
        self._delay = _FIRST

    def wait(self) -> None:
        """Sleep after a failure."""
        # Spread out, so that all that one recorder or switch took down does not return in one moment.
        pause(self._delay * random.uniform(0.8, 1), self._stopped)
        self._delay = min(2 * self._delay, _LONGEST)


def pause(seconds: float, stopped: threading.Event) -> None:
    """Sleep that long, or until `stopped` is set."""
    end = time.monotonic() + seconds
    # Before Python 3.11 `Event.wait` counts by the wall clock, and would last an hour if that stepped back by one.
    while not stopped.is_set() and (left := end - time.monotonic()) > 0:
        time.sleep(min(left, _STEP))
