"""Finished results side by side, which works for any two models."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from foveate.agreement.report import Differences
from foveate.arrays import Array
from foveate.ops.overlap import best_pairs, box_iou, mask_iou
from foveate.results import Classification, Detections, Result
from foveate.spec import plain_name

# A result counts as lost only if the other side gives it under this share of the threshold, or of its own best score.
# Otherwise every score that sat on the threshold would be a disagreement.
LEEWAY = 0.5

_SAME_OBJECT = 0.5  # IoU
_SAME_PLACE = 0.1  # IoU
_GROWTH = np.array([-1, -1, 1, 1], np.float32)  # pixels, so that boxes of no size can be paired too
# For each measure of a report: the figure that it comes from, and how that becomes 0 at full agreement.
_DIFFERENCES: dict[str, tuple[str, Callable[[float], float]]] = {
    "unmatched": ("matched_share", lambda share: 1 - share),
    "score gap": ("score_gap", abs),
    "1 - box IoU": ("box_iou", lambda iou: 1 - iou),
    "1 - mask IoU": ("mask_iou", lambda iou: 1 - iou),
    "area bias": ("area_bias", abs),
}


@dataclass
class Agreement:
    """How two models' results pair up, over one picture or many. Side A is the reference."""

    only_a: int = 0
    only_b: int = 0
    pairs: dict[str, list[float]] = field(default_factory=dict)  # by measure, a value for each pair

    @classmethod
    def of(cls, a: Result, b: Result, conf: float = 0, by_place: bool = False) -> "Agreement":
        """Compare two results for one picture.

        Detections above `conf` need a partner, and both sides must have been run down to `conf * LEEWAY`. With
        `by_place`, any detection nearby will do, which suits a model's faint guesses where it sees nothing.

        A result that is neither `Detections` nor a `Classification`, such as a depth map, is compared as an array.
        """
        if isinstance(a, Detections) and isinstance(b, Detections):
            return _of_detections(a, b, conf, by_place)
        if isinstance(a, Classification) and isinstance(b, Classification):
            return _of_classes(a, b)
        return cls(pairs={"score": [float(np.abs(np.asarray(b) - np.asarray(a)).mean())]})

    def add(self, other: "Agreement") -> None:
        """Count another picture's results in."""
        self.only_a += other.only_a
        self.only_b += other.only_b
        for measure, values in other.pairs.items():
            self.pairs.setdefault(measure, []).extend(values)

    @property
    def matched(self) -> int:
        return len(self.pairs.get("score", ()))

    @property
    def count(self) -> int:
        return self.matched + self.only_a + self.only_b

    def differences(self) -> Differences:
        """Return the measures that a `Report` judges. There are none where neither side found anything."""
        figures = self.figures()
        return {name: to_gap(figures[figure]) for name, (figure, to_gap) in _DIFFERENCES.items() if figure in figures}

    def figures(self) -> dict[str, float]:
        """Return the counts, and the means over the pairs. A bias is positive where B gives more."""
        figures: dict[str, float] = {"matched": self.matched, "only_a": self.only_a, "only_b": self.only_b}
        if self.count:
            figures["matched_share"] = self.matched / self.count
        pairs = {measure: np.array(values) for measure, values in self.pairs.items() if values}
        if "score" in pairs:
            gaps = np.abs(pairs["score"])
            figures |= {"score_gap": gaps.mean(), "largest_score_gap": gaps.max(), "score_bias": pairs["score"].mean()}
        for measure in ("box_iou", "mask_iou"):
            if measure in pairs:
                figures |= {measure: pairs[measure].mean(), f"least_{measure}": pairs[measure].min()}
        if "area_a" in pairs:
            figures["area_bias"] = (pairs["area_b"].sum() + 1) / (pairs["area_a"].sum() + 1) - 1
        if "same_top1" in pairs:
            figures["same_top1"] = pairs["same_top1"].mean()
        return {name: value if isinstance(value, int) else float(value) for name, value in figures.items()}


def _of_detections(a: Detections, b: Detections, conf: float, by_place: bool) -> Agreement:
    sure_a = a.scores > conf
    sure_b = b.scores > conf
    overlaps = box_iou(a.xyxy + _GROWTH, b.xyxy + _GROWTH)
    eligible = (overlaps >= (_SAME_PLACE if by_place else _SAME_OBJECT)) & (sure_a[:, None] | sure_b)
    if not by_place:
        eligible &= _names(a)[:, None] == _names(b)
    # Two that both count pair up before either takes a faint double of the other.
    rows, columns = best_pairs((overlaps + (sure_a[:, None] & sure_b)) * eligible)
    pairs: dict[str, Array] = {"score": b.scores[columns] - a.scores[rows], "box_iou": overlaps[rows, columns]}
    if a.masks is not None and b.masks is not None:
        masks_a = a.masks[rows]
        masks_b = b.masks[columns]
        pairs |= {"area_a": masks_a.areas, "area_b": masks_b.areas}
        pairs["mask_iou"] = np.where(pairs["area_a"] + pairs["area_b"], mask_iou(masks_a, masks_b), 1)
    return Agreement(
        only_a=int(np.delete(sure_a, rows).sum()),
        only_b=int(np.delete(sure_b, columns).sum()),
        pairs={measure: values.tolist() for measure, values in pairs.items()},
    )


def _of_classes(a: Classification, b: Classification) -> Agreement:
    """Two classifications agree unless either gives the other's best class far less than its own."""
    [best_a] = a.top(1)
    [best_b] = b.top(1)
    same_top1 = float(plain_name(best_a.name) == plain_name(best_b.name))
    b_on_a = _probability(b, best_a.name)
    if b_on_a < LEEWAY * best_b.score or _probability(a, best_b.name) < LEEWAY * best_a.score:
        return Agreement(only_a=1, pairs={"same_top1": [same_top1]})
    return Agreement(pairs={"same_top1": [same_top1], "score": [b_on_a - best_a.score]})


def _names(found: Detections) -> Array:
    return np.array([plain_name(label) for label in found.labels], str)


def _probability(result: Classification, name: str) -> float:
    """Return the probability of the class of this name, or 0 if the model has none."""
    wanted = plain_name(name)
    return float(result.probs[[plain_name(other) == wanted for other in result.names]].max(initial=0))
