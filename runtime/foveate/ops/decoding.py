"""From raw head values to scores and boxes, in FP32."""

import math

import numpy as np

from foveate.arrays import Array, Floats, Ints


def sigmoid(logits: Array) -> Floats:
    scores: Floats = 1 / (1 + np.exp(np.minimum(-logits, 80)))  # exp overflows FP32 past 88
    return scores


def softmax(logits: Array) -> Floats:
    """Return the softmax along the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def logit_floor(conf: float) -> float:
    """Return a logit a little under that of `conf`, so that rounding can't lose a score that passes."""
    return -math.inf if conf <= 0 else math.log(conf / max(1 - conf, 1e-6)) - 0.01


def corners(centres: Array, sizes: Array) -> Floats:
    """Turn (N, 2) centres and sizes into (N, 4) xyxy."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1)


def distance_boxes(raw: Floats, cells_xy: Floats, stride: int, bins: int) -> Floats:
    """Decode anchor-free boxes to (N, 4) xyxy pixels, from (N, 4 * bins) distances between cell centres and edges."""
    if bins > 1:
        raw = (softmax(raw.reshape(-1, 4, bins)) * np.arange(bins, dtype=np.float32)).sum(axis=-1)
    centres = cells_xy + 0.5
    return np.concatenate([(centres - raw[:, :2]) * stride, (centres + raw[:, 2:]) * stride], axis=1)


def anchor_boxes(raw: Floats, cells_xy: Floats, stride: int, anchors: Floats) -> Floats:
    """Decode YOLOv5's boxes to (N, 4) xyxy pixels, from (N, 4) logits of offset and scale and (N, 2) anchor sizes."""
    doubled = 2 * sigmoid(raw)
    return corners((doubled[:, :2] - 0.5 + cells_xy) * stride, doubled[:, 2:] ** 2 * anchors)


def select_candidates(scores: Floats, thresholds: Floats, limit: int, every_class: bool) -> tuple[Ints, Ints]:
    """Return the rows and class ids of the best `limit` (N, classes) scores that pass their thresholds, best first.

    A row competes with its best class alone unless `every_class`. The thresholds apply after that choice.
    """
    if every_class:
        rows, class_ids = np.nonzero(scores > thresholds)
    else:
        best = scores.argmax(axis=1)
        rows = np.flatnonzero(scores[np.arange(len(scores)), best] > thresholds[best])
        class_ids = best[rows]
    order = np.argsort(-scores[rows, class_ids], kind="stable")[:limit]
    return rows[order], class_ids[order]
