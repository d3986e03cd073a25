"""Noticing that a model has stopped working."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from foveate.errors import ModelError

_LONGEST_TICK = 1.0  # seconds; a longer wait between two checks means that the whole process was suspended


class Health:
    """Follows one model's runs. `fatal` are the errors that only a restart can mend."""

    def __init__(self, fatal: type[Exception]) -> None:
        self._fatal = fatal
        self._last_error: Exception | None = None
        self._failures = 0  # in a row
        self._reason_to_restart: Exception | None = None
        self._checked_at = time.monotonic()
        self._watched = 0.0  # the seconds that `problem` has seen pass
        self._started: dict[int, float] = {}  # when each busy thread began its run, on that clock

    @property
    def is_broken(self) -> bool:
        """Whether the last run failed in a way that only a restart can mend."""
        return isinstance(self._last_error, self._fatal)

    @property
    def is_idle(self) -> bool:
        return not self._started

    def problem(self, stall_after: float, most_failures: float = math.inf) -> Exception | None:
        """Return the reason to restart the process, if there is one. Call it at least once a second."""
        now = time.monotonic()
        elapsed, self._checked_at = now - self._checked_at, now
        self._watched += min(elapsed, _LONGEST_TICK)
        if self._watched - min(self._started.copy().values(), default=math.inf) > stall_after:
            return ModelError(
                f"Inference has stalled: one run has taken over {stall_after:g} s. Restart this process. "
                "If the model is really that slow, raise stall_after or --stall-after."
            )
        return self._reason_to_restart or (self._last_error if self._failures >= most_failures else None)

    def record(self, error: Exception | None) -> None:
        """Note how a run ended."""
        self._last_error = error
        if self.is_broken:
            self._reason_to_restart = error
        self._failures = 0 if error is None else self._failures + 1

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Count the calling thread as busy, so that it is noticed if it never finishes."""
        thread = threading.get_ident()
        self._started[thread] = self._watched
        try:
            yield
        finally:
            del self._started[thread]
