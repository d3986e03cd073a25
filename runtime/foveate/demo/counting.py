"""Counting the parts that pass the middle of the belt: from our tracks, and from the generator's own record."""

import collections
from collections.abc import Sequence

import numpy as np

from foveate.demo.conveyor import NAMES, Scene
from foveate.results import Detections, count_text
from foveate.sources.frame import Frame
from foveate.tracking import Counter, Line

_MIDDLE = 0.5
_CLEAR = 0.25  # of a part's shorter side: until its centre is this far past, it is still on the line


class BeltCount:
    """The parts that foveate counts, from their tracks."""

    def __init__(self) -> None:
        self.totals = collections.Counter[str]()
        self._counter = Counter(lines=[Line("counted", (_MIDDLE, 1), (_MIDDLE, 0))], anchor="centre")

    def update(self, frame: Frame, tracked: Detections) -> Detections:
        """Count a frame's crossings, and draw the line and the totals on the frame."""
        for event in self._counter.update(tracked, frame.size, frame.time):
            self.totals[event.label] += 1 if event.direction == "forward" else -1
        self._counter.draw(frame.image, {"counted": count_text(self.totals)})
        return tracked


class TrueCount:
    """The parts that truly crossed: those whose centre has been before the line, and then clear of it."""

    def __init__(self) -> None:
        self.totals = collections.Counter[str]()
        self.on_line = collections.Counter[str]()  # in the last scene: past it, but not yet clear
        self._coming: set[int] = set()  # the ids of parts that have been before the line, and are not yet counted

    def update(self, scene: Scene) -> None:
        """Count a scene's crossings."""
        past = scene.xyxy[:, [0, 2]].mean(axis=1) - _MIDDLE * scene.image.shape[1]
        clear = past >= _CLEAR * (scene.xyxy[:, 2:] - scene.xyxy[:, :2]).min(axis=1)
        self._coming.update(scene.part_ids[past < 0].tolist())
        arrived = (past >= 0) & np.isin(scene.part_ids, list(self._coming))
        self._coming.difference_update(scene.part_ids[clear].tolist())
        self.totals.update(NAMES[class_id] for class_id in scene.class_ids[arrived & clear])
        self.on_line = collections.Counter(NAMES[class_id] for class_id in scene.class_ids[arrived & ~clear])

    def text(self, names: Sequence[str]) -> str:
        """Give the number of these classes. It is a range if the clip ends with a part on the line."""
        least = sum(self.totals[name] for name in names)
        most = least + sum(self.on_line[name] for name in names)
        return str(least) if most == least else f"{least} to {most}"
