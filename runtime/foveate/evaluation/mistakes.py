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
_KEPT = 12


@dataclass(frozen=True, order=True)
class BadPicture:
    badness: float
    path: str
    caption: str = field(compare=False)
    boxes: dict[str, Detections] = field(compare=False, default_factory=dict)  # "right", "missed" and "false"


@dataclass
class Mistakes:
    conf: float
    confusion: Counter[tuple[int, int]] = field(default_factory=Counter)  # by true class, then predicted
    _worst: list[BadPicture] = field(default_factory=list)

    @property
    def worst(self) -> list[BadPicture]:
        return sorted(self._worst, reverse=True)

    def add_objects(self, judged: Judged) -> None:
        shown = (judged.found.scores > self.conf) & ~in_crowds(judged)
        found, labels = judged.found.replace(masks=None)[shown], judged.labels[~judged.labels.crowd]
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
        boxes = {"right": found[right], "missed": misses, "false": found[~right]}
        caption = f"{len(misses)} missed, {len(boxes['false'])} false, {len(boxes['right'])} right"
        self._keep(BadPicture(len(misses) + len(boxes["false"]), judged.sample.path, caption, boxes))

    def add_class(self, path: str, truth: int, predicted: int, score: float, caption: str) -> None:
        self.confusion[truth, predicted] += 1
        self._keep(BadPicture(score * (truth != predicted), path, caption))

    def _keep(self, picture: BadPicture) -> None:
        if picture.badness:
            (heapq.heappush if len(self._worst) < _KEPT else heapq.heappushpop)(self._worst, picture)
