"""Tracking through a run of files."""

import logging

from foveate.errors import OptionError
from foveate.options import Options, thresholds
from foveate.results import Detections
from foveate.sources.frame import Frame
from foveate.spec import ModelSpec
from foveate.tracking.tracker import Tracker, weak_thresholds

log = logging.getLogger(__name__)


class VideoTracker:
    """Starts afresh with each video. It takes the results of a model with these options, run with `thresholds`."""

    def __init__(self, spec: ModelSpec, options: Options) -> None:
        if spec.task == "classify":
            raise OptionError("Tracking needs a detector, and this model is a classifier.")
        self.thresholds = weak_thresholds(options)
        self._tracker, self._usual = Tracker.for_options(options), thresholds(options, len(spec.names))
        self._told = False

    def update(self, frame: Frame, found: Detections) -> Detections:
        """A still gets what it would get without tracking."""
        if frame.rate is None:
            if not self._told:
                log.warning("Only videos are tracked, so stills such as %s get no track ids.", frame.source)
                self._told = True
            return found[found.scores > self._usual[found.class_ids]]
        if frame.index == 0:
            self._tracker.reset()
        return self._tracker.update(found, frame.time, (frame.image.shape[0], frame.image.shape[1]))
