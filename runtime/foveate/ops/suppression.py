"""Greedy non-maximum suppression: exact, with no time limit, and no offsets to keep classes apart."""

import numpy as np
from numpy.typing import ArrayLike

from foveate.arrays import Array, Bitmap, Floats, Ints
from foveate.errors import OptionError

_BLOCK = 128  # boxes that are settled against each other at once
_PAIRS = 1 << 15  # pairs compared at once, so that the temporaries stay in the CPU's cache
_SPLIT_CLASSES = 1500  # above this many boxes, a pass for each class compares far fewer pairs


def nms(
    xyxy: ArrayLike, scores: ArrayLike, class_ids: ArrayLike | None = None, iou: float = 0.7, max_det: int | None = None
) -> Ints:
    """Return the indices of the (N, 4) boxes that survive, best first. Of equal scores, the earlier comes first.

    A box is dropped when its IoU with a better, surviving box of its class is above `iou`. Without `class_ids`, all
    boxes compete. The arithmetic is FP32, or FP64 for FP64 boxes.
    """
    boxes = np.asarray(xyxy)
    scores = np.asarray(scores)
    labels = np.zeros(scores.shape, np.int64) if class_ids is None else np.asarray(class_ids)
    if boxes.size == scores.size == 0:
        return np.empty(0, np.int64)
    if scores.ndim != 1 or boxes.shape != (len(scores), 4) or labels.shape != scores.shape:
        raise OptionError(
            f"nms needs (N, 4) boxes, (N,) scores and (N,) class ids, not {boxes.shape}, {scores.shape} "
            f"and {labels.shape}."
        )
    limit = len(scores) if max_det is None else max_det
    order = np.argsort(-scores.astype(np.promote_types(scores.dtype, np.float32)), kind="stable")

    table = _table(boxes[order], labels[order])
    with np.errstate(invalid="ignore", divide="ignore"):  # two empty boxes give 0 / 0, which suppresses nothing
        if min(len(order), limit) <= _SPLIT_CLASSES:  # the best boxes are often enough, and the rest can't change them
            kept = _survivors(table[:, :_SPLIT_CLASSES], iou, limit)
            if len(kept) == limit or len(order) <= _SPLIT_CLASSES:
                return order[kept]
        by_class = np.argsort(table[5], kind="stable")
        groups = np.split(by_class, np.flatnonzero(np.diff(table[5, by_class])) + 1)
        kept = np.concatenate([group[_survivors(table.take(group, axis=1), iou, limit)] for group in groups])
    return order[np.sort(kept)[:limit]]


def merge_boxes(xyxy: Floats, scores: Floats, class_ids: Ints | None, kept: Ints, iou: float) -> tuple[Floats, Ints]:
    """Replace each kept box by the score-weighted mean of those that overlap it by more than `iou`, itself included.

    Return the new boxes, and how many others went into each.
    """
    table = _table(xyxy, np.zeros(len(xyxy)) if class_ids is None else class_ids)
    with np.errstate(invalid="ignore", divide="ignore"):
        overlaps = _overlaps(table[:, kept], table, iou)
    overlaps[np.arange(len(kept)), kept] = True  # an empty box doesn't overlap even itself
    weights = overlaps * scores
    return weights @ xyxy / weights.sum(axis=1, keepdims=True), overlaps.sum(axis=1) - 1


def _table(xyxy: Array, class_ids: Array) -> Array:
    """Return a table with a column for each box. Its rows are x1, y1, x2, y2, area (4) and class (5)."""
    table = np.empty((6, len(xyxy)), np.promote_types(xyxy.dtype, np.float32))
    table[:4] = xyxy.T
    table[4] = (table[2] - table[0]) * (table[3] - table[1])
    table[5] = class_ids
    return table


def _survivors(table: Array, iou: float, limit: int) -> Ints:
    """Return the columns that survive greedy NMS, which settles a block at a time. The table is sorted best first."""
    kept = []
    waiting = np.arange(table.shape[1])
    while len(waiting) and limit > 0:
        winners = _settle(_overlaps(table[:, :_BLOCK], table[:, :_BLOCK], iou))[:limit]
        kept.append(waiting[winners])
        limit -= len(winners)
        if limit <= 0 or len(waiting) <= _BLOCK:
            break
        best = table[:, winners]
        rest = table[:, _BLOCK:]
        step = _PAIRS // len(winners)
        beaten = [_overlaps(best, rest[:, at : at + step], iou).any(axis=0) for at in range(0, rest.shape[1], step)]
        alive = np.flatnonzero(~np.concatenate(beaten))
        table = rest.take(alive, axis=1)
        waiting = waiting[_BLOCK:][alive]
    return np.concatenate(kept) if kept else waiting[:0]


def _overlaps(a: Array, b: Array, iou: float) -> Bitmap:
    """Return (M, N): whether each of the M columns of `a` would suppress each of the N of `b`."""
    a, b = a[:, :, None], b[:, None, :]
    sides = np.minimum(a[2:4], b[2:4])
    sides -= np.maximum(a[:2], b[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[0] * sides[1]
    union = a[4] + b[4]
    union -= shared
    shared /= union
    overlaps: Bitmap = (shared > iou) & (a[5] == b[5])
    return overlaps


def _settle(overlaps: Bitmap) -> list[int]:
    """Return the survivors of one block. Its rows become Python ints, so each survivor costs a few bit operations."""
    packed = np.packbits(overlaps, axis=1, bitorder="little")
    rows = packed.tobytes()
    width = packed.shape[1]
    alive = (1 << len(overlaps)) - 1  # a bit for each box that is neither chosen nor suppressed yet
    winners = []
    while alive:
        lowest = alive & -alive
        index = lowest.bit_length() - 1
        winners.append(index)
        alive &= ~(lowest | int.from_bytes(rows[index * width : (index + 1) * width], "little"))
    return winners
