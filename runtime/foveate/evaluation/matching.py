"""Which detections of one picture are right."""

from dataclasses import dataclass, replace

import numpy as np

from foveate.arrays import Array, Bitmap, Ints, Size
from foveate.datasets.classes import UNSCORED, ClassMap
from foveate.datasets.samples import Labels, Sample
from foveate.ops.overlap import box_cover, box_iou
from foveate.results import Detections

LEVELS = np.linspace(0.5, 0.95, 10).astype(np.float32)  # of IoU


@dataclass(frozen=True)
class Judged:
    """One picture's detections and labels, both in its own pixels and in the classes that are scored."""

    sample: Sample
    size: Size
    found: Detections
    labels: Labels
    hits: dict[str, Bitmap]  # for "box", and perhaps "mask": (detections, LEVELS), or only the first level


def scored_labels(sample: Sample, size: Size, classes: ClassMap) -> Labels:
    """Return the picture's labels that are scored, in its pixels and in the ids of the scored classes."""
    labels = sample.labels(size)
    class_ids = classes.of_data[labels.class_ids]
    return replace(labels, class_ids=class_ids)[class_ids != UNSCORED]


def same_class(found: Detections, labels: Labels) -> Bitmap:
    """Return (detections, labels) flags."""
    return np.equal.outer(found.class_ids, labels.class_ids)


def box_overlaps(found: Detections, labels: Labels) -> Array:
    """Return the (detections, labels) IoU, which is 0 across classes and for crowds."""
    return box_iou(found.xyxy, labels.xyxy) * (same_class(found, labels) & ~labels.crowd)


def coco_partners(found: Detections, labels: Labels) -> Ints:
    """Return the label of each detection, or -1. By COCO's rule, the surest takes the best label that is still free."""
    overlaps = box_overlaps(found, labels)
    partners = np.full(len(found), -1)
    near = np.flatnonzero((overlaps >= LEVELS[0]).any(axis=1))
    for row in near[np.argsort(-found.scores[near], kind="stable")].tolist():
        column = len(labels) - 1 - int(overlaps[row, ::-1].argmax())  # of equals, COCO takes the last
        if overlaps[row, column] >= LEVELS[0]:
            partners[row] = column
            overlaps[:, column] = 0
    return partners


def yolo_hits(overlaps: Array) -> Bitmap:
    """Return which detections are right at each of LEVELS, by the training code's rule.

    Each detection claims the label that it overlaps most, and at each level a label goes to its first claimant.
    """
    right = np.zeros((len(overlaps), len(LEVELS)), bool)
    if overlaps.size:
        claimed = overlaps.argmax(axis=1)
        rows, levels = np.nonzero(overlaps.max(axis=1)[:, None] >= LEVELS)
        _, first = np.unique(claimed[rows] * len(LEVELS) + levels, return_index=True)
        right[rows[first], levels[first]] = True
    return right


def in_crowds(judged: Judged) -> Bitmap:
    """Return which detections match no label but lie in a crowd. Those are neither right nor wrong."""
    crowds = judged.labels[judged.labels.crowd]
    inside = (box_cover(judged.found.xyxy, crowds.xyxy) >= LEVELS[0]) & same_class(judged.found, crowds)
    excused: Bitmap = inside.any(axis=1) & ~judged.hits["box"][:, 0]
    return excused
