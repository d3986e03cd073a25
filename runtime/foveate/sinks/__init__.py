"""Where results go: JSON lines, annotated pictures and video, and a summary for people."""

from typing import Protocol

from foveate.errors import InputError
from foveate.results import Result
from foveate.sources.frame import Frame


class Sink(Protocol):
    """Takes a run's results in order. One that inherits from this need only define `write`."""

    def write(self, frame: Frame, result: Result) -> None:
        """Take a frame's result."""

    def unreadable(self, error: InputError) -> None:
        """Note that an input could not be read, at this point in the order."""
        return

    def close(self) -> None:
        """Finish whatever is still open."""
        return
