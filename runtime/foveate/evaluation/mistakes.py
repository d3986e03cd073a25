"""What goes wrong at the confidence that a model is deployed with: the classes it confuses, and its worst pictures."""

import heapq
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from foveate.evaluation.matching import Judged, coco_partners, in_crowds
from foveate.ops.overlap import best_pairs, box_iou
from foveate.results import Detections

BACKGROUND = -1

_SAME_PLACE = 0.45  # the IoU above which a detection of any class is about a label, as in the training code
_KEPT = 12  # pictures


@dataclass(frozen=True, order=True)
class BadPicture:
    """A picture with mistakes. The worse one is the greater."""

    badness: float
    path: str
    caption: str = field(compare=False)
    boxes: dict[str, Detections] = field(compare=False, default_factory=dict)  # by kind; the first is drawn on top


@dataclass
class Mistakes:
    """Collects the mistakes of one evaluation."""

    conf: float = 0  # fainter detections are passed over
    confusion: Counter[tuple[int, int]] = field(default_factory=Counter)  # by true class, then predicted
    worst: list[BadPicture] = field(default_factory=list)  # the very worst first

    def add_objects(self, judged: Judged) -> None:
        """Count a picture's detections and labels."""
        shown = (judged.found.scores > self.conf) & ~in_crowds(judged)
        found = judged.found.replace(masks=None)[shown]
        labels = judged.labels[~judged.labels.crowd]

        overlaps = box_iou(found.xyxy, labels.xyxy)
        rows, columns = best_pairs(overlaps * (overlaps > _SAME_PLACE))
        taken_for = np.full(len(labels), BACKGROUND)
        taken_for[columns] = found.class_ids[rows]
        self.confusion.update(zip(labels.class_ids.tolist(), taken_for.tolist(), strict=True))
        self.confusion.update((BACKGROUND, class_id) for class_id in np.delete(found.class_ids, rows).tolist())

        partners = coco_partners(found, labels)
        right = partners >= 0
        missed = ~np.isin(np.arange(len(labels)), partners)
        misses = Detections(labels.xyxy[missed], np.ones(missed.sum()), labels.class_ids[missed], names=found.names)
        boxes = {"missed": misses, "false": found[~right], "right": found[right]}
        caption = f"{len(misses)} missed, {len(boxes['false'])} false, {len(boxes['right'])} right"
        self._keep(BadPicture(len(misses) + len(boxes["false"]), judged.sample.path, caption, boxes))

    def add_class(self, path: str, truth: int, predicted: int, score: float, caption: str) -> None:
        """Count a picture that was given one class. A wrong answer is as bad as the model was sure of it."""
        self.confusion[truth, predicted] += 1
        self._keep(BadPicture(0 if truth == predicted else score, path, caption))

    def _keep(self, picture: BadPicture) -> None:
        if picture.badness:
            self.worst = heapq.nlargest(_KEPT, [*self.worst, picture])
