"""Heads that the graph decoded itself: the family's usual outputs. They come in three layouts.

yolov5    (batch, cells, 5 + classes + extras): centre and size, objectness, class scores, extras
yolov8    (batch, 4 + classes + extras, cells): centre and size, class scores, extras
nms-free  (batch, rows, 6 + extras): corners, score, class id, extras
"""

import numpy as np

from foveate.arrays import Floats, Ints
from foveate.heads.maps import DenseMap
from foveate.ops.decoding import corners
from foveate.spec import ModelSpec


def row_length(layout: str, classes: int) -> int:
    """Return how many values a prediction has before its extras."""
    return {"yolov5": 5 + classes, "yolov8": 4 + classes, "nms-free": 6}[layout]


def extra_count(layout: str, classes: int, shape: tuple[int, ...]) -> int:
    """Return how many extras each prediction has in an output of this shape. It is negative if they are too short."""
    return shape[-2 if layout == "yolov8" else -1] - row_length(layout, classes)


class DecodedHeads:
    """One picture's `predictions` in the spec's layout, with (height, width, channels) prototypes for a segmenter."""

    def __init__(self, spec: ModelSpec, predictions: Floats, prototypes: Floats | None) -> None:
        self.prototypes = None if prototypes is None else DenseMap(prototypes)
        self.ranked = spec.layout == "nms-free"
        self._layout = spec.layout
        self._classes = len(spec.names)
        self._rows = predictions.T if spec.layout == "yolov8" else predictions
        self._first_extra = row_length(spec.layout, self._classes)

    def scores(self, conf: float) -> tuple[Ints, Floats]:
        values = self._rows[:, 4 : self._first_extra]
        gates = values.max(axis=1) if self._layout == "yolov8" else values[:, 0]
        cells = np.flatnonzero(~(gates < conf))  # unlike `>=`, this lets NaN through
        values = values[cells]
        if self._layout == "yolov8":
            return cells, values
        if self._layout == "yolov5":
            return cells, values[:, 1:] * values[:, :1]
        return cells, values[:, :1] * (values[:, 1:] == np.arange(self._classes))

    def boxes(self, cells: Ints) -> Floats:
        boxes = self._rows[cells, :4]
        return boxes if self._layout == "nms-free" else corners(boxes[:, :2], boxes[:, 2:])

    def extras(self, cells: Ints) -> Floats:
        return self._rows[cells, self._first_extra :]

    def objectness(self, cells: Ints) -> Floats:
        return self._rows[cells, 4] if self._layout == "yolov5" else np.ones(len(cells), np.float32)
