"""Prototype masks, worked out inside each box only, enlarged as logits and thresholded last."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from foveate.arrays import Array, Bitmap, Floats, Size
from foveate.errors import OptionError
from foveate.ops.fitting import Fit
from foveate.ops.masks import Masks


class Sampling(NamedTuple):
    """Where source pixels lie among the prototypes' cells: pixel p is at `p * step + origin`, in cell centres.

    Each field is (x, y).
    """

    step: Array
    origin: Array
    # Cells that hold nothing but padding say nothing about the picture, so these, its edge cells, repeat instead.
    low: Array
    high: Array

    @classmethod
    def of(cls, fit: Fit, grid: Size) -> "Sampling":
        cell = np.array([fit.network[1] / grid[1], fit.network[0] / grid[0]])
        step = fit.gain / cell
        start = fit.offset / cell
        end = np.add(fit.offset, fit.scaled[::-1]) / cell
        return cls(step, start + step / 2 - 0.5, np.floor(start), np.ceil(end) - 1)


class MaskGrid:
    """Which source pixels each box holds, and which `windows` of prototype cells those pixels are sampled from."""

    def __init__(self, xyxy: Array, fit: Fit, grid: Size) -> None:
        self._size = fit.source
        self._step, origin, low, high = Sampling.of(fit, grid)
        pixels = np.ceil(xyxy).clip(0, fit.source[::-1] * 2).astype(np.int64)  # a box holds x1 <= x < x2
        self._origins = pixels[:, :2]
        self._extents = np.maximum(pixels[:, 2:] - self._origins, 0)

        first = self._origins * self._step + origin
        last = first + np.maximum(self._extents - 1, 0) * self._step
        starts = np.floor(first).clip(low, high)
        ends = np.ceil(last).clip(low, high) + 1
        self._first = first - starts
        self.windows = np.concatenate([starts, ends], axis=1).astype(np.int64)  # (N, 4): x1, y1, x2, y2 in cells

    def masks(self, patches: Sequence[Floats], coefficients: Floats) -> Masks:
        """Finish the masks, given the (height, width, prototypes) patch in each window and (N, prototypes) weights."""
        objects = zip(patches, coefficients, self._first.tolist(), self._extents.tolist(), strict=True)
        bitmaps = [self._enlarge(patch @ weights, first, extent) for patch, weights, first, extent in objects]
        return Masks(bitmaps, self._origins, self._size)

    def _enlarge(self, logits: Floats, first: list[float], extent: list[int]) -> Bitmap:
        """Resample a window's logits to a box's pixels, the first of which lies at `first`, and threshold them."""
        width, height = extent
        if not width or not height:
            return np.zeros((height, width), bool)
        to_cells = np.array([[self._step[0], 0, first[0]], [0, self._step[1], first[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(logits, to_cells, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE) > 0


def decode_masks(prototypes: ArrayLike, coefficients: ArrayLike, xyxy: ArrayLike, fit: Fit) -> Masks:
    """Return masks at source resolution, from one picture's (P, H, W) prototypes and (N, P) coefficients.

    `xyxy` is (N, 4) in source pixels, and `fit` comes from the `letterbox` call that made the network's input.
    """
    maps, weights, boxes = (np.asarray(array, np.float32) for array in (prototypes, coefficients, xyxy))
    if maps.ndim != 3 or boxes.shape[1:] != (4,) or weights.shape != (len(boxes), len(maps)):
        raise OptionError(
            f"decode_masks needs (P, H, W) prototypes, (N, P) coefficients and (N, 4) boxes, not {maps.shape}, "
            f"{weights.shape} and {boxes.shape}."
        )
    grid = MaskGrid(boxes, fit, maps.shape[1:])
    return grid.masks([maps[:, y1:y2, x1:x2].transpose(1, 2, 0) for x1, y1, x2, y2 in grid.windows], weights)
