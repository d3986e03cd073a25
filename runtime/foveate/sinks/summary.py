"""A few lines on what was found, for a run that saves nothing."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from foveate.errors import InputError
from foveate.results import Result, count_text
from foveate.sources.frame import Frame

_FILES_LISTED = 20


@dataclass
class _Tally:
    """How often each class was found in some frames."""

    title: str
    frames: int = 0
    labels: Counter[str] = field(default_factory=Counter)

    def add(self, result: Result) -> None:
        self.frames += 1
        self.labels.update(result.tally())

    def __str__(self) -> str:
        noun = "frames" if self.frames > 1 else "frame"
        return f"{self.title}: {count_text(self.labels)} (the total for {self.frames} {noun})"


class Summary:
    """Shows a line for each of the first files, then a total."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._files = 0
        self._total = _Tally("In all")
        self._video: _Tally | None = None  # for the video whose line is still to be shown

    def write(self, frame: Frame, result: Result) -> None:
        self._total.add(result)
        if frame.index == 0:
            self._end_video()
            self._files += 1
            if self._files <= _FILES_LISTED and frame.rate:
                self._video = _Tally(frame.source)
            elif self._files <= _FILES_LISTED:
                self._show(f"{frame.source}: {result.summary()}")
        if self._video:
            self._video.add(result)

    def unreadable(self, error: InputError) -> None:
        self._end_video()

    def close(self) -> None:
        self._end_video()
        if self._files > _FILES_LISTED:
            self._show(f"... and {self._files - _FILES_LISTED} more files. Keep every result with --json FILE.")
        if self._files > 1:
            self._show(str(self._total))

    def _end_video(self) -> None:
        if self._video:
            self._show(str(self._video))
        self._video = None
