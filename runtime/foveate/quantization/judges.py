"""The two ways to measure what a quantised model has lost."""

from dataclasses import dataclass
from typing import Protocol

from foveate.agreement.results import Agreement
from foveate.errors import DataError
from foveate.evaluation.baseline import Change, Changes, changes
from foveate.evaluation.comparing import LIMITS, with_leeway
from foveate.evaluation.running import Evaluator, Progress
from foveate.model import Model
from foveate.quantization.pictures import Still, images_of

LEAST_EVIDENCE = 50  # objects or pictures; with fewer, a loss of several points could pass unseen

_LIKENESS = {"score gap": "scores", "1 - box IoU": "box IoU", "1 - mask IoU": "mask IoU", "area bias": "mask area"}


class Judge(Protocol):
    @property
    def basis(self) -> str:
        """What it measures on, for people to read."""

    def loss(self, model: Model) -> Changes: ...


@dataclass
class ByLabels:
    """mAP or top-1, as `foveate val --baseline` judges it."""

    evaluator: Evaluator
    original: Model
    max_drop: float
    progress: Progress | None

    def __post_init__(self) -> None:
        self._before = self.evaluator.run(self.original, progress=self.progress).to_dict()
        self.basis = f"{self._before['images']} labelled images"
        _require_evidence(self._before["labels"], f"{self.evaluator.data.source} has {self._before['labels']} labels")
        changes(self._before, self._before, self.max_drop)  # now, if it is unfit to compare with

    def loss(self, model: Model) -> Changes:
        return changes(self._before, self.evaluator.run(model, progress=self.progress).to_dict(), self.max_drop)


@dataclass
class ByAgreement:
    """The share of results that the float model and this one have in common. The rest of `compare` must pass too."""

    stills: list[Still]
    original: Model
    max_drop: float

    def __post_init__(self) -> None:
        self._conf = self.original.options.conf
        self._expected = [with_leeway(self.original, image, self._conf) for image in images_of(self.stills)]
        count = sum(Agreement.of(result, result, self._conf).count for result in self._expected)
        self.basis = f"{len(self.stills)} images that it was not calibrated on"
        _require_evidence(count, f"The images held back from calibration give the float model {count} results")

    def loss(self, model: Model) -> Changes:
        total = Agreement()
        for image, expected in zip(images_of(self.stills), self._expected, strict=True):
            total.add(Agreement.of(expected, with_leeway(model, image, self._conf), self._conf))
        gaps = total.differences()
        rows = [Change("agreement", 100, 100 - 100 * gaps.pop("unmatched"), self.max_drop)]
        for name, gap in gaps.items():
            rows.append(Change(_LIKENESS[name], 100, 100 - 100 * gap, max(100 * LIMITS[name], self.max_drop), False))
        return Changes(rows)


def _require_evidence(count: int, has: str) -> None:
    if count < LEAST_EVIDENCE:
        raise DataError(f"{has}, and measuring a loss takes at least {LEAST_EVIDENCE}. Use more images of real scenes.")
