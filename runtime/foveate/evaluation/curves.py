"""Precision and recall over all pictures, as the confidence falls."""

from dataclasses import dataclass

import numpy as np

from foveate.arrays import Array, Bitmap, Floats, Ints
from foveate.evaluation.matching import LEVELS

CONFS = np.linspace(0, 1, 1000)
RECALLS = np.linspace(0, 1, 101)

_LEAST_CONF = 0.05  # one lucky hit can make a lower threshold look best, and in use it would bring a flood
_SMOOTHING = 101  # steps of CONFS over which the mean F1 is averaged before its peak is taken


@dataclass(frozen=True)
class Curves:
    """A row for each class. Those of a class without labels are NaN. All but `ap` are at an IoU of 0.5."""

    ap: Array  # at each of LEVELS
    precision: Array  # at each of CONFS
    recall: Array  # likewise
    envelope: Array  # the best precision at each of RECALLS or beyond
    best_conf: Array  # the threshold that gives the class its best F1; NaN if it is never found

    @property
    def f1(self) -> Array:
        scores: Array = 2 * self.precision * self.recall / (self.precision + self.recall + 1e-16)
        return scores

    @property
    def peak(self) -> int:
        """The place in CONFS of the one threshold that is best for all classes."""
        padded = np.pad(np.nanmean(self.f1, axis=0), _SMOOTHING // 2, mode="edge")
        return int(np.convolve(padded, np.ones(_SMOOTHING), mode="valid").argmax())


class Tally:
    """Ten bytes for each detection."""

    _ROW = np.dtype([("score", np.float32), ("class_id", np.int32), ("hits", np.uint8, 2)])

    def __init__(self) -> None:
        self._rows = bytearray()

    def add(self, scores: Floats, class_ids: Ints, hits: Bitmap) -> None:
        rows = np.empty(len(scores), self._ROW)
        rows["score"], rows["class_id"], rows["hits"] = scores, class_ids, np.packbits(hits, axis=1)
        self._rows += rows.tobytes()

    def curves(self, label_counts: Ints, conf: float) -> Curves:
        """Nothing is known of scores below `conf`."""
        rows, count = np.frombuffer(self._rows, self._ROW), len(label_counts)
        # Of equal scores the misses come first, so that the order of the pictures makes no difference.
        rows = rows[np.lexsort((*rows["hits"].T, -rows["score"], rows["class_id"]))]
        by_class = np.split(rows, np.searchsorted(rows["class_id"], np.arange(1, count)))
        widths = len(LEVELS), len(CONFS), len(CONFS), len(RECALLS)
        curves = Curves(*(np.full(shape, np.nan) for shape in [*((count, width) for width in widths), count]))
        for class_id in np.flatnonzero(label_counts).tolist():
            _fill(curves, class_id, by_class[class_id], label_counts[class_id], max(conf, _LEAST_CONF))
        return curves


def _fill(curves: Curves, class_id: int, rows: Array, labels: int, floor: float) -> None:
    if not len(rows):
        curves.ap[class_id] = curves.precision[class_id] = curves.recall[class_id] = curves.envelope[class_id] = 0
        return
    scores, ranks = rows["score"], np.arange(1, len(rows) + 1)
    right = np.unpackbits(rows["hits"], axis=1, count=len(LEVELS)).T.cumsum(axis=1)
    envelopes = np.array([_envelope(found / labels, found / ranks) for found in right])
    curves.ap[class_id] = (envelopes[:, 1:] + envelopes[:, :-1]).mean(axis=1) / 2
    curves.envelope[class_id] = np.where(right[0, -1] / labels >= RECALLS, envelopes[0], 0)
    curves.precision[class_id] = np.interp(-CONFS, -scores, right[0] / ranks, left=1)
    curves.recall[class_id] = np.interp(-CONFS, -scores, right[0] / labels, left=0)
    below = np.maximum(np.append(scores[1:], np.zeros(1)), floor)
    if (merit := right[0] / (ranks + labels) * (below < scores)).any():
        last = int(merit.argmax())
        curves.best_conf[class_id] = _round_number_between(float(below[last]), float(scores[last]))


def _envelope(recall: Array, precision: Array) -> Array:
    """As the training code draws it: from a precision of 1 at no recall, and on in a straight line to 0 at full."""
    best_beyond = np.maximum.accumulate(np.concatenate([[1], precision, [0]])[::-1])[::-1]
    envelope: Array = np.interp(RECALLS, np.concatenate([[0], recall, [1]]), best_beyond)
    return envelope


def _round_number_between(low: float, high: float) -> float:
    rounded = (round((low + high) / 2, digits) for digits in range(2, 9))
    return next((number for number in rounded if low < number < high), low)
