"""YOLOv5's own mask recipe, for labels that must equal those of its scripts.

A mask is cropped on the prototype grid, enlarged as probabilities to the network's input, and traced there.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from foveate.arrays import Floats, Size
from foveate.ops.decoding import sigmoid
from foveate.ops.fitting import Fit
from foveate.ops.masks import Masks, Placed, masks_from_placed
from foveate.ops.outlines import Tracing


class Yolov5MaskGrid:
    """Does what `MaskGrid` does by that recipe, and takes its boxes in network pixels."""

    def __init__(self, xyxy: Floats, fit: Fit, grid: Size) -> None:
        self._size = fit.source
        self._cell = fit.network[0] // grid[0]
        # YOLOv5's mapping back has one gain, and padding that is not rounded to whole pixels.
        network = np.array(fit.network[::-1])
        source = np.array(fit.source[::-1])
        self._gain = float(min(network / source))
        self._padding = (network - source * self._gain) / 2
        self._held = np.ceil(xyxy / self._cell).clip(0, grid[::-1] * 2).astype(np.int64)  # x1 <= cell < x2
        starts = self._held[:, :2]
        ends = np.maximum(self._held[:, 2:], starts)
        # Each window has a cell of zeros on each side, which the edge fades into.
        self.windows = np.concatenate([starts - 1, ends + 1], axis=1).clip(0, grid[::-1] * 2)

    def masks(self, patches: Sequence[Floats], coefficients: Floats) -> Masks:
        """Finish the masks, given the patch in each window and (N, prototypes) weights."""
        tracings = []
        for patch, weights, held, window in zip(patches, coefficients, self._held, self.windows, strict=True):
            x1, y1, x2, y2 = held - np.tile(window[:2], 2)
            cells = np.zeros(patch.shape[:2], np.float32)
            cells[y1:y2, x1:x2] = sigmoid(patch[y1:y2, x1:x2] @ weights)
            bitmap = cv2.resize(cells, None, fx=self._cell, fy=self._cell, interpolation=cv2.INTER_LINEAR) > 0.5
            left, top = (window[:2] * self._cell - self._padding) / self._gain
            tracings.append(Tracing(bitmap, (left, top), 1 / self._gain))
        return masks_from_placed([self._in_source(tracing) for tracing in tracings], self._size, tracings)

    def _in_source(self, tracing: Tracing) -> Placed:
        """Resample a bitmap from network pixels to the source's."""
        corners = np.array([[0, 0], tracing.bitmap.shape[::-1]]) * tracing.step + tracing.origin
        start, end = np.rint(corners).clip(0, self._size[::-1]).astype(int)
        columns, rows = (
            ((np.arange(first, last) + 0.5 - origin) * self._gain).astype(int).clip(0, side - 1)
            for first, last, origin, side in zip(start, end, tracing.origin, tracing.bitmap.shape[::-1], strict=True)
        )
        return tracing.bitmap.take(rows, axis=0).take(columns, axis=1), start[0], start[1]
