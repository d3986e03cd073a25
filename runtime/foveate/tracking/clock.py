"""Time in one camera's view: it only moves forward, and it tells how long something has really been looked for."""

import math
from dataclasses import dataclass

from foveate.errors import OptionError

USUAL_FPS = 25
PATIENCE = 1.5  # seconds for which an object may be missing
LONGEST_STEP = 0.5  # of the patience: however slow the frames are, it takes three without an object to end it


@dataclass
class Clock:
    """Counts the seconds since the first frame, whatever a stream's timestamps do.

    An object is missing only for the time in which it was looked for, so one frame stands for at most `longest_step` of
    watching. That makes an outage, a restart and a slow frame rate all the same thing: a long step.
    """

    usual_step: float = 1 / USUAL_FPS  # for a frame that has no time, or none later than the last
    longest_step: float = math.inf
    now: float = -1.0  # it is negative only before the first frame
    origin: float | None = None  # the caller's time at our zero

    def tick(self, time: float | None) -> float:
        """Move on to a frame, and return the seconds since the last."""
        if time is not None and not math.isfinite(time):
            raise OptionError(f"time is a number of seconds, such as time.monotonic() or frame.time, not {time!r}.")
        before = self.now
        if time is not None and self.origin is not None and time - self.origin > self.now:
            self.now = float(time) - self.origin
        else:
            self.now = self.now + self.usual_step if before >= 0 else 0.0
            self.origin = None if time is None else float(time) - self.now
        return self.now - before if before >= 0 else self.usual_step

    def peek(self, time: float) -> float:
        """Return our time for a moment that is not a frame. It is never before the last frame."""
        return self.now if self.origin is None else max(self.now, time - self.origin)
