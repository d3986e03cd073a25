"""Precision and recall over all pictures, as the confidence falls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foveate.arrays import Array, Bitmap, Floats, Ints
from foveate.evaluation.matching import LEVELS

RECALLS = np.linspace(0, 1, 101)

_LEAST_CONF = 0.05  # one lucky hit can make a lower threshold look best, and in use it would bring a flood
_LEVEL_BITS = 1 << np.arange(len(LEVELS), dtype=np.uint16)


@dataclass(frozen=True)
class Ranking:
    """All the detections of one class, the surest first."""

    class_id: int
    labels: int
    scores: Floats
    hits: Array  # a bit for each of LEVELS

    def right(self, level: int = 0) -> Ints:
        """How many are right, among the first 1, the first 2 and so on, at one of LEVELS."""
        counts: Ints = (self.hits & _LEVEL_BITS[level] > 0).cumsum()
        return counts

    def precision(self, level: int = 0) -> Array:
        shares: Array = self.right(level) / np.arange(1, len(self.scores) + 1)
        return shares

    def recall(self, level: int = 0) -> Array:
        return self.right(level) / self.labels

    def best_conf(self, floor: float) -> float | None:
        """The threshold of best F1, or None if the class is never found. Nothing is known of scores below `floor`."""
        next_scores = np.maximum(np.append(self.scores, 0)[1:], max(floor, _LEAST_CONF))
        half_f1 = self.right() / (np.arange(1, len(self.scores) + 1) + self.labels)
        half_f1[next_scores >= self.scores] = 0  # no threshold falls between these two
        if not half_f1.any():
            return None
        last = int(half_f1.argmax())
        return _round_number_between(float(next_scores[last]), float(self.scores[last]))


class Tally:
    """Collects detections, at ten bytes each."""

    _ROW = np.dtype([("score", np.float32), ("class_id", np.int32), ("hits", np.uint16)])

    def __init__(self) -> None:
        self._rows = bytearray()

    def add(self, scores: Floats, class_ids: Ints, hits: Bitmap) -> None:
        """`hits` has a column for each of LEVELS, or only for the first."""
        rows = np.empty(len(scores), self._ROW)
        rows["score"] = scores
        rows["class_id"] = class_ids
        rows["hits"] = hits @ _LEVEL_BITS[: hits.shape[1]]
        self._rows += rows.tobytes()

    def rankings(self, label_counts: Ints) -> list[Ranking]:
        """One for each class that has labels."""
        rows = np.frombuffer(self._rows, self._ROW)
        # Of equal scores the misses come first, so that the order of the pictures makes no difference.
        rows = rows[np.lexsort((rows["hits"], -rows["score"], rows["class_id"]))]
        by_class = np.split(rows, np.searchsorted(rows["class_id"], np.arange(1, len(label_counts))))
        return [
            Ranking(class_id, int(label_counts[class_id]), by_class[class_id]["score"], by_class[class_id]["hits"])
            for class_id in np.flatnonzero(label_counts).tolist()
        ]


@dataclass(frozen=True)
class Curves:
    """A row for each class that has labels, at an IoU of 0.5."""

    confs: Array  # rising, from the threshold that the model ran at
    precision: Array  # at each of `confs`
    recall: Array  # likewise
    envelope: Array  # the best precision at each of RECALLS or beyond
    peak: int  # the place in `confs` of the one threshold that is best for all classes


def f1(precision: Array, recall: Array) -> Array:
    scores: Array = 2 * precision * recall / (precision + recall + 1e-16)
    return scores


def counted_curves(rankings: Sequence[Ranking], conf: float, class_conf: dict[int, float]) -> Curves:
    """The precision and recall of the detections that `predict` keeps at each threshold from `conf` up.

    A class in `class_conf` stays at its own threshold, as it does there. With no detections, precision is 0.
    """
    steps = np.arange(1000) / 1000
    confs = np.append(conf, steps[steps > conf])
    precision = np.empty((len(rankings), len(confs)))
    recall = np.empty_like(precision)
    for row, ranking in enumerate(rankings):
        thresholds = np.float32(class_conf.get(ranking.class_id, confs))
        kept = np.searchsorted(-ranking.scores, -thresholds)
        precision[row] = np.append(0, ranking.precision())[kept]
        recall[row] = np.append(0, ranking.recall())[kept]
    envelopes = np.array([_stepped_envelope(ranking) for ranking in rankings])
    return Curves(confs, precision, recall, envelopes, _middle_of_peak(f1(precision, recall).mean(axis=0)))


def best_from_here_on(values: Array) -> Array:
    """For each place, the greatest value at or after it."""
    return np.maximum.accumulate(values[::-1])[::-1]


def _stepped_envelope(ranking: Ranking) -> Array:
    envelope: Array = best_from_here_on(np.append(ranking.precision(), 0))[np.searchsorted(ranking.recall(), RECALLS)]
    return envelope


def _middle_of_peak(values: Array) -> int:
    """The middle of the first level stretch of the greatest value, which is furthest from any score. 0 if all are 0."""
    start = int(values.argmax())
    length = int(np.append(values[start:] < values[start], True).argmax())
    return start + (length - 1) // 2 if values[start] else 0


def _round_number_between(low: float, high: float) -> float:
    rounded = (round((low + high) / 2, digits) for digits in range(2, 9))
    return next((number for number in rounded if low < number < high), low)
