"""Lining up two accounts of the same picture's heads, so that they can be compared value by value."""

from dataclasses import dataclass

import numpy as np

from foveate.arrays import Floats, Ints
from foveate.heads import Heads


@dataclass(frozen=True)
class Pairing:
    """The scores and cells of two sides, in matching order."""

    expected_scores: Floats  # all the raw scores that both sides have, in the same order
    actual_scores: Floats
    expected_cells: Ints  # the expected side's best candidates, whatever their scores
    actual_cells: Ints  # their counterparts


def pair_up(expected: Heads, actual: Heads, count: int | None = None) -> Pairing:
    """Pair the best `count` candidates, or all."""
    _, expected_scores = expected.scores(-np.inf)
    cells, actual_scores = actual.scores(-np.inf)
    best_scores = expected_scores.max(axis=1)
    best = np.argsort(-best_scores, kind="stable")[:count]
    if not expected.ranked:
        return Pairing(expected_scores, actual_scores, best, best)

    # Ranked rows don't say which cell they came from: take the cell nearest in box and score.
    boxes = actual.boxes(cells)
    class_ids = expected_scores[best].argmax(axis=1)
    partners = np.array(
        [
            np.argmin(np.abs(boxes - box).max(axis=1) + 100 * np.abs(actual_scores[:, class_id] - score))
            for box, class_id, score in zip(expected.boxes(best), class_ids, best_scores[best], strict=True)
        ]
    )
    # The partners' scores show that each row is right, and the top of the ranking that none is missing.
    ranking = np.sort(actual_scores, axis=None)[::-1][: len(best)]
    paired = np.concatenate([actual_scores[partners, class_ids], ranking])
    return Pairing(np.tile(best_scores[best], 2), paired, best, partners)
