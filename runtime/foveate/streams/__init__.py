"""What is remembered from one frame of a camera or a video to the next."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from foveate.options import Options
from foveate.results import Detections, Result
from foveate.sources.frame import Frame
from foveate.spec import ModelSpec

if TYPE_CHECKING:
    from foveate.tracking import ChangeTest, Tracker
    from foveate.tracking.places import Region


class Stream:
    """One camera's or video's state: its tracker, its change test and its last result.

    Unless a frame's result is `reusable`, run the frame with `options`. Then give the result to `finish`. Frames may
    run ahead and side by side, but they must be finished in order.
    """

    def __init__(
        self,
        spec: ModelSpec,
        options: Options,
        tracker: "Tracker | None" = None,
        change: "ChangeTest | None" = None,
        ignored: "Sequence[Region]" = (),
    ) -> None:
        if tracker:
            from foveate.tracking import weak_thresholds  # a program that only predicts need not import it

            options = options.updated(weak_thresholds(options), spec)
        self.options = options
        self._tracker = tracker
        self._change = change
        self._ignored = ignored
        self._last_result: Result | None = None

    def reusable(self, frame: Frame, time: float) -> Result | None:
        """Return the model's last result if the scene has not changed since, or None if this frame must be run."""
        if self._change is None:
            return None
        # Showing the tracker the same doubtful detection twice would prove nothing.
        if self._change.changed(frame.image, time) or (self._tracker and self._tracker.is_in_doubt):
            self._last_result = None
        return self._last_result

    def finish(self, frame: Frame, result: Result, time: float) -> Result:
        """Take the model's result for a frame, and return it without the ignored regions and with track ids."""
        if self._change:
            self._last_result = result
        if not isinstance(result, Detections):
            return result
        if self._ignored:
            from foveate.tracking import ignoring

            result = ignoring(result, self._ignored, frame.size)
        return self._tracker.update(result, time, frame.size) if self._tracker else result
