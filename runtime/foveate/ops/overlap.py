"""How much boxes overlap boxes, and masks masks."""

import numpy as np

from foveate.arrays import Array, Floats, Ints
from foveate.ops.masks import Masks


def box_iou(a: Array, b: Array) -> Floats:
    """Return the (N, M) IoU of every pair of (N, 4) and (M, 4) xyxy boxes. Empty boxes score 0."""
    shared = _shared(a, b)
    return ratio(shared, _areas(a)[:, None] + _areas(b) - shared)


def box_cover(a: Array, b: Array) -> Floats:
    """Return the (N, M) share of each box of `a` that lies inside each box of `b`."""
    return ratio(_shared(a, b), _areas(a)[:, None])


def best_pairs(likeness: Array) -> tuple[Ints, Ints]:
    """Pair rows and columns one to one, the most alike first. Nothing is paired at 0."""
    rows, columns = np.nonzero(likeness)
    order = np.argsort(-likeness[rows, columns], kind="stable")
    partners: dict[int, int] = {}
    taken: set[int] = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in partners and column not in taken:
            partners[row] = column
            taken.add(column)
    return np.array(list(partners), np.int64), np.array(list(partners.values()), np.int64)


def mask_iou(a: Masks, b: Masks) -> Floats:
    """Return the (N,) IoU of each mask of `a` with the one at the same position in `b`."""
    shared: Ints = np.zeros(len(a), np.int64)
    for index, ((one, x1, y1), (other, x2, y2)) in enumerate(zip(a.placed(), b.placed(), strict=True)):
        left, top = max(x1, x2), max(y1, y2)
        one = one[top - y1 :, left - x1 :]
        other = other[top - y2 :, left - x2 :]
        rows, columns = map(min, one.shape, other.shape)
        shared[index] = np.count_nonzero(one[:rows, :columns] & other[:rows, :columns])
    return ratio(shared, a.areas + b.areas - shared)


def ratio(part: Array, whole: Array) -> Floats:
    """Divide parts by wholes, and give 0 where the whole is nothing."""
    shares: Floats = np.divide(part, whole, out=np.zeros(np.shape(part), np.float32), where=whole > 0)
    return shares


def _shared(a: Array, b: Array) -> Array:
    """Return the (N, M) area that each pair of boxes has in common."""
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    shared: Array = np.maximum(width, 0) * np.maximum(height, 0)
    return shared


def _areas(xyxy: Array) -> Array:
    areas: Array = (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])
    return areas
