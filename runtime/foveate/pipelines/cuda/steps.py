"""The kernels that finish each task on the GPU. A task that is not in `STEPS` is finished on the host."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foveate.arrays import Array, Bitmap, Size
from foveate.cuda.job import MAX_CANDIDATES, THREADS
from foveate.ops.masks import Masks
from foveate.results import Detections
from foveate.spec import ModelSpec


class Launch(NamedTuple):
    """One run of a kernel, for each picture of a batch."""

    kernel: str
    threads: int
    rows: int = 1  # of blocks


class Steps(NamedTuple):
    """What follows the network for one task."""

    launches: Callable[[int], list[Launch]]  # given the number of cells in the heads
    read: Callable[[Array, Bitmap, Size, ModelSpec], Detections]  # given `Detection` rows and the mask buffer


def _find_boxes(cells: int) -> list[Launch]:
    return [Launch("select_candidates", cells), Launch("rank_candidates", MAX_CANDIDATES), Launch("suppress", THREADS)]


def _find_masks(cells: int) -> list[Launch]:
    return [*_find_boxes(cells), Launch("draw_masks", 64 * THREADS, rows=32)]  # 64 blocks a mask, and 32 masks at once


def _read_boxes(rows: Array, pixels: Bitmap, size: Size, spec: ModelSpec, masks: Masks | None = None) -> Detections:
    """Return a copy of what the kernels found, since the next run overwrites `rows`."""
    return Detections(rows["box"].copy(), rows["score"].copy(), rows["class_id"], masks=masks, names=spec.names)


def _read_masks(rows: Array, pixels: Bitmap, size: Size, spec: ModelSpec) -> Detections:
    """Return the same, with masks that are views of `pixels`."""
    if not (spec.keep_empty_masks or rows["has_pixels"].all()):
        rows = rows[rows["has_pixels"] != 0]
    places = zip(rows["mask_start"].tolist(), rows["extent"].tolist(), strict=True)
    bitmaps = [np.ndarray((height, width), bool, pixels, start) for start, (width, height) in places]
    return _read_boxes(rows, pixels, size, spec, Masks(bitmaps, rows["origin"].astype(np.int64), size))


STEPS = {
    "detect": Steps(_find_boxes, _read_boxes),
    "segment": Steps(_find_masks, _read_masks),
}
