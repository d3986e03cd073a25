"""Precision and recall over all pictures, as the confidence falls.

The coco method counts them. The training code draws straight lines between the detections, as the yolo method does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foveate.arrays import Array, Bitmap, Floats, Ints
from foveate.evaluation.matching import LEVELS

RECALLS = np.linspace(0, 1, 101)

_LEAST_CONF = 0.05  # one lucky hit can make a lower threshold look best, and in use it would bring a flood
_TRAINING_CONFS = np.linspace(0, 1, 1000)
_SMOOTHING = 101  # steps of _TRAINING_CONFS over which the mean F1 is averaged before its peak is taken
_LEVEL_BITS = 1 << np.arange(len(LEVELS), dtype=np.uint16)


@dataclass(frozen=True)
class Ranking:
    """All the detections of one class, the surest first."""

    class_id: int
    labels: int
    scores: Floats
    hits: Array  # a bit for each of LEVELS

    def right(self, level: int = 0) -> Ints:
        """Return how many are right among the first 1, the first 2 and so on, at one of LEVELS."""
        return np.cumsum((self.hits & _LEVEL_BITS[level]) > 0)

    def precision(self, level: int = 0) -> Array:
        return self.right(level) / np.arange(1, len(self.scores) + 1)

    def recall(self, level: int = 0) -> Array:
        return self.right(level) / self.labels

    def best_conf(self, floor: float) -> float | None:
        """Return the threshold of best F1, or None if the class is never found. No score below `floor` is known."""
        next_scores = np.maximum(np.append(self.scores.astype(np.float64), 0)[1:], max(floor, _LEAST_CONF))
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
        """Add one picture's detections. `hits` has a column for each of LEVELS, or only for the first."""
        bits = hits @ _LEVEL_BITS[: hits.shape[1]]
        self._rows += np.rec.fromarrays([scores, class_ids, bits], dtype=self._ROW).tobytes()

    def rankings(self, label_counts: Ints) -> list[Ranking]:
        """Return a ranking for each class that has labels."""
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
    """Return the precision and recall of the detections that `predict` keeps at each threshold from `conf` up.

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


def interpolated_curves(rankings: Sequence[Ranking], conf: float) -> Curves:
    """Return the training code's curves from `conf` up.

    They are level below `conf`, so a peak that lies there moves up to it unchanged.
    """
    precision = np.zeros((len(rankings), len(_TRAINING_CONFS)))
    recall = np.zeros_like(precision)
    envelopes = np.zeros((len(rankings), len(RECALLS)))
    for row, ranking in enumerate(rankings):
        if len(ranking.scores):
            precision[row] = np.interp(-_TRAINING_CONFS, -ranking.scores, ranking.precision(), left=1)
            recall[row] = np.interp(-_TRAINING_CONFS, -ranking.scores, ranking.recall(), left=0)
            envelopes[row] = np.where(ranking.recall()[-1] >= RECALLS, _interpolated_envelope(ranking, 0), 0)
    padded = np.pad(f1(precision, recall).mean(axis=0), _SMOOTHING // 2, mode="edge")
    peak = int(np.convolve(padded, np.ones(_SMOOTHING), mode="valid").argmax())
    start = int(np.searchsorted(_TRAINING_CONFS, conf, side="right")) - 1
    confs = np.maximum(_TRAINING_CONFS[start:].round(3), conf)
    confs[0] = conf
    return Curves(confs, precision[:, start:], recall[:, start:], envelopes, max(peak - start, 0))


def interpolated_ap(ranking: Ranking) -> Array:
    """Return the training code's average precision at each of LEVELS: the area under the envelope."""
    if not len(ranking.scores):
        return np.zeros(len(LEVELS))
    envelopes = np.array([_interpolated_envelope(ranking, level) for level in range(len(LEVELS))])
    areas: Array = (envelopes[:, 1:] + envelopes[:, :-1]).mean(axis=1) / 2
    return areas


def _interpolated_envelope(ranking: Ranking, level: int) -> Array:
    """Return the best precision at each of RECALLS. It starts at 1, and ends in a straight line to 0 at full recall."""
    precision = _best_from_here_on(np.concatenate([[1], ranking.precision(level), [0]]))
    return np.interp(RECALLS, np.concatenate([[0], ranking.recall(level), [1]]), precision)


def _stepped_envelope(ranking: Ranking) -> Array:
    """Return the best precision at each of RECALLS or beyond, which is 0 past the last detection."""
    return _best_from_here_on(np.append(ranking.precision(), 0))[np.searchsorted(ranking.recall(), RECALLS)]


def _best_from_here_on(values: Array) -> Array:
    """Return for each place the greatest value at or after it."""
    return np.maximum.accumulate(values[::-1])[::-1]


def _middle_of_peak(values: Array) -> int:
    """Return the middle of the first stretch of the greatest value, which is furthest from any score; or 0 if none."""
    start = int(values.argmax())
    length = int(np.append(values[start:] < values[start], True).argmax())
    return start + (length - 1) // 2 if values[start] else 0


def _round_number_between(low: float, high: float) -> float:
    """Return the middle of the two, rounded to as few digits as keep it between them."""
    rounded = (round((low + high) / 2, digits) for digits in range(2, 9))
    return next((number for number in rounded if low < number < high), low)
