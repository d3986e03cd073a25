"""AP, precision and recall as YOLO's training code reports them, with straight lines between the detections."""

from collections.abc import Sequence

import numpy as np

from foveate.arrays import Array
from foveate.evaluation.curves import RECALLS, Curves, Ranking, best_from_here_on, f1
from foveate.evaluation.matching import LEVELS

_CONFS = np.linspace(0, 1, 1000)
_SMOOTHING = 101  # steps of _CONFS over which the mean F1 is averaged before its peak is taken


def average_precision(ranking: Ranking) -> Array:
    """The area under the envelope, at each of LEVELS."""
    if not len(ranking.scores):
        return np.zeros(len(LEVELS))
    envelopes = np.array([_envelope(ranking, level) for level in range(len(LEVELS))])
    areas: Array = (envelopes[:, 1:] + envelopes[:, :-1]).mean(axis=1) / 2
    return areas


def interpolated_curves(rankings: Sequence[Ranking], conf: float) -> Curves:
    """The curves from `conf` up. They are level below it, so a peak that lies there moves up to it unchanged."""
    precision = np.zeros((len(rankings), len(_CONFS)))
    recall = np.zeros_like(precision)
    envelopes = np.zeros((len(rankings), len(RECALLS)))
    for row, ranking in enumerate(rankings):
        if len(ranking.scores):
            precision[row] = np.interp(-_CONFS, -ranking.scores, ranking.precision(), left=1)
            recall[row] = np.interp(-_CONFS, -ranking.scores, ranking.recall(), left=0)
            envelopes[row] = np.where(ranking.recall()[-1] >= RECALLS, _envelope(ranking, 0), 0)
    padded = np.pad(f1(precision, recall).mean(axis=0), _SMOOTHING // 2, mode="edge")
    peak = int(np.convolve(padded, np.ones(_SMOOTHING), mode="valid").argmax())
    start = int(np.searchsorted(_CONFS, conf, side="right")) - 1
    confs = np.maximum(_CONFS[start:].round(3), conf)
    confs[0] = conf
    return Curves(confs, precision[:, start:], recall[:, start:], envelopes, max(peak - start, 0))


def _envelope(ranking: Ranking, level: int) -> Array:
    """From a precision of 1 at no recall, and on in a straight line to 0 at full recall."""
    precision = best_from_here_on(np.concatenate([[1], ranking.precision(level), [0]]))
    envelope: Array = np.interp(RECALLS, np.concatenate([[0], ranking.recall(level), [1]]), precision)
    return envelope
