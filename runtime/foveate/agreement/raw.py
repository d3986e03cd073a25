"""Raw outputs side by side, which says how far two runs of one network are apart even where neither finds anything."""

import numpy as np

from foveate.agreement.report import Differences
from foveate.arrays import Floats, Ints
from foveate.heads import Heads
from foveate.heads.pairing import pair_up

_CANDIDATES = 100
_SCORE_FLOOR = 1e-5  # engines' sigmoids are only good to about 1e-7


def score_differences(expected: Floats, actual: Floats) -> Differences:
    """Return the largest gap and the largest log ratio between two arrays.

    The ratio matters because on a picture with no objects every score is tiny, right or wrong.
    """
    return {
        "score": _gap(expected, actual),
        "score ratio": _gap(np.log(np.abs(expected) + _SCORE_FLOOR), np.log(np.abs(actual) + _SCORE_FLOOR)),
    }


def head_differences(expected: Heads, actual: Heads) -> Differences:
    """Return the differences over all raw scores, and over the boxes and extras of the best candidates."""
    pairing = pair_up(expected, actual, _CANDIDATES)
    differences = score_differences(pairing.expected_scores, pairing.actual_scores)
    if pairing.expected_scores.shape != pairing.actual_scores.shape:
        return differences
    # Rounding moves single scores either way. A loss of precision that matters moves the whole ranking.
    differences["score drift"] = float(np.abs(np.log(top_scores(actual) / top_scores(expected))).mean())
    differences["box px"] = _gap(expected.boxes(pairing.expected_cells), actual.boxes(pairing.actual_cells))
    theirs = _extras(expected, pairing.expected_cells)
    gap = _gap(theirs, _extras(actual, pairing.actual_cells))
    if expected.prototypes is None:  # any extras, such as keypoints, are held to the boxes' limit
        differences["box px"] = float(np.maximum(differences["box px"], gap))
    elif theirs.size:  # measured against the logits' own size, which differs from model to model
        differences["mask logit"] = gap / max(float(np.abs(theirs).mean()), 1e-6)
    return differences


def top_scores(heads: Heads) -> Floats:
    """Return the best scores of any cell and class, best last."""
    return np.sort(heads.scores(-np.inf)[1], axis=None)[-_CANDIDATES:] + _SCORE_FLOOR


def _extras(heads: Heads, cells: Ints) -> Floats:
    """Return the cells' extras or, where those are mask coefficients, the logits of their whole masks."""
    if heads.prototypes is None:
        return heads.extras(cells)
    height, width = heads.prototypes.size
    [everywhere] = heads.prototypes.windows(np.array([[0, 0, width, height]]))
    return everywhere @ heads.extras(cells).T


def _gap(expected: Floats, actual: Floats) -> float:
    return float(np.abs(expected - actual).max(initial=0)) if expected.shape == actual.shape else np.inf
