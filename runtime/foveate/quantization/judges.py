"""The two ways to measure what a quantised model has lost."""

from functools import partial

from foveate.agreement.results import Agreement
from foveate.errors import DataError
from foveate.evaluation.baseline import Change, Changes, changes
from foveate.evaluation.comparing import LIMITS, agreement_with, with_leeway
from foveate.evaluation.running import Evaluator, Progress
from foveate.model import Model
from foveate.quantization.pictures import Still, images_of

LEAST_EVIDENCE = 50  # objects or pictures; with fewer, a loss of several points could pass unseen

# What the table calls each of `Agreement`'s differences, once it is turned into a likeness out of 100.
_LIKENESS = {"score gap": "scores", "1 - box IoU": "box IoU", "1 - mask IoU": "mask IoU", "area bias": "mask area"}


class ByLabels:
    """Judges by the task's metric, such as mAP or top-1, as `foveate val --baseline` does."""

    def __init__(self, evaluator: Evaluator, original: Model, max_drop: float, progress: Progress | None) -> None:
        self._measure = partial(evaluator.run, progress=progress)
        self._max_drop = max_drop
        self._before = self._measure(original).to_dict()
        self.basis = f"{self._before['images']} labelled images"
        _require_evidence(self._before["labels"], f"{evaluator.data.source} has {self._before['labels']} labels")
        changes(self._before, self._before, max_drop)  # to fail now, if the float model is unfit to compare with

    def loss(self, model: Model) -> Changes:
        return changes(self._before, self._measure(model).to_dict(), self._max_drop)


class ByAgreement:
    """Judges by the share of results that a model has in common with the float model, and by `compare`'s limits."""

    def __init__(self, stills: list[Still], original: Model, max_drop: float) -> None:
        self._stills = stills
        self._max_drop = max_drop
        self._conf = original.options.conf
        self._expected = [with_leeway(original, image, self._conf) for image in images_of(stills)]
        self.basis = f"{len(stills)} images that it was not calibrated on"
        count = sum(Agreement.of(result, result, self._conf).count for result in self._expected)
        _require_evidence(count, f"The images held back from calibration give the float model {count} results")

    def loss(self, model: Model) -> Changes:
        gaps = agreement_with(self._expected, model, images_of(self._stills), self._conf).differences()
        rows = [Change("agreement", 100, 100 - 100 * gaps.pop("unmatched"), self._max_drop)]
        for name, gap in gaps.items():
            allowed = max(100 * LIMITS[name], self._max_drop)
            rows.append(Change(_LIKENESS[name], 100, 100 - 100 * gap, allowed, decisive=False))
        return Changes(rows)


# Each has a `basis`, which says what it measures on, and gives the `loss` of a model against the float one.
Judge = ByLabels | ByAgreement


def _require_evidence(count: int, has: str) -> None:
    if count < LEAST_EVIDENCE:
        raise DataError(f"{has}, and measuring a loss takes at least {LEAST_EVIDENCE}. Use more images of real scenes.")
