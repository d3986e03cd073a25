"""The recent paths of tracked objects, for drawing."""

from collections import deque

import numpy as np

from foveate.arrays import Floats
from foveate.errors import OptionError
from foveate.options import positive_int
from foveate.results.detections import Detections


class Trails:
    """Where the centres of one stream's tracked objects were in its last `length` frames.

    Pass the same one to each frame's `plot(image, trails=trails)`. It keeps those frames and nothing else, so a track
    that has ended is forgotten with them.
    """

    def __init__(self, length: int = 30) -> None:
        self._frames: deque[dict[int, list[float]]] = deque(maxlen=positive_int("length", length))  # x, y by track id

    def update(self, found: Detections) -> list[Floats]:
        """Add a frame, and return the (K, 2) path of each of its objects, oldest point first."""
        if found.track_ids is None and len(found):
            raise OptionError("Trails need track ids. Get the detections from model.track or from a Tracker's update.")
        track_ids = [] if found.track_ids is None else found.track_ids.tolist()
        self._frames.append(dict(zip(track_ids, found.xywh[:, :2].tolist(), strict=True)))
        return [
            np.array([centres[track_id] for centres in self._frames if track_id in centres], np.float32)
            for track_id in track_ids
        ]
