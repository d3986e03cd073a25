"""How far two models agree on pictures that have no labels, and how fast each is."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, Literal

from foveate.agreement.report import Report, Row
from foveate.agreement.results import LEEWAY, Agreement
from foveate.arrays import Image
from foveate.errors import OptionError
from foveate.loading import AnyPath, load
from foveate.model import Model
from foveate.pipelines import size_of
from foveate.results import Result
from foveate.sources.probes import frame_name
from foveate.sources.reading import Source, first_frames
from foveate.spec import plain_name

Verdict = Literal["agree", "differ", "inconclusive"]

# INT8 models that lose under a point of mAP stay within these.
LIMITS = {"unmatched": 0.05, "score gap": 0.08, "1 - box IoU": 0.08, "1 - mask IoU": 0.1, "area bias": 0.05}
_TIMED = 20  # pictures

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Comparison:
    figures: dict[str, float]
    report: Report
    milliseconds: tuple[float, ...]  # each model's median for a picture

    @property
    def verdict(self) -> Verdict:
        """Where neither model found anything, nothing was compared."""
        return "differ" if self.report.failures else "agree" if self.report.overall else "inconclusive"

    def __repr__(self) -> str:
        return f"Comparison({self.verdict}, on {len(self.report.rows)} pictures)"

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "failures": self.report.failures,
            "pictures": len(self.report.rows),
            **self.figures,
            "milliseconds": dict(zip("ab", self.milliseconds, strict=True)),
            "limits": self.report.limits,
            "worst": [{"picture": row.picture, **row.differences} for row in self.report.worst if row.differences],
        }


def compare(
    a: Model | AnyPath,
    b: Model | AnyPath,
    pictures: Source,
    limit: int = 1000,
    progress: Callable[[int, None], None] | None = None,
) -> Comparison:
    """B against A on the first `limit` pictures or video frames, at A's confidence. Classes are matched by name."""
    a, b = (model if isinstance(model, Model) else load(model) for model in (a, b))
    if a.options.class_conf or b.options.class_conf:
        raise OptionError("Models are compared at one confidence. Leave class_conf out.")
    if (a.spec.task == "classify") != (b.spec.task == "classify"):
        raise OptionError(f"A {a.spec.task} model can't be compared with a {b.spec.task} model.")
    if not set(map(plain_name, a.spec.names)) & set(map(plain_name, b.spec.names)):
        raise OptionError("The two models share no class name. `foveate info MODEL` lists each one's.")
    total, rows, timed, conf = Agreement(), list[Row](), list[Image](), a.options.conf
    for frame in first_frames(pictures, limit, a.bit_depth):
        agreement = Agreement.of(with_leeway(a, frame.image, conf), with_leeway(b, frame.image, conf), conf)
        total.add(agreement)
        rows.append(Row(frame_name(frame), a.input_size(size_of(frame.image)), agreement.differences()))
        if len(timed) < _TIMED:
            timed.append(frame.image)
        if progress:
            progress(len(rows), None)
    if not rows:
        raise OptionError("There are no pictures to compare on.")
    if len(rows) == limit:
        log.warning("Only the first %d pictures were compared. --limit allows more.", limit)
    return Comparison(total.figures(), Report("A", LIMITS, rows, total.differences()), speeds([a, b], timed))


def with_leeway(model: Model, image: Image, conf: float) -> Result:
    return model.pipeline.run([image], replace(model.options, conf=conf * LEEWAY))[0]


def speeds(models: Sequence[Model], images: Sequence[Image]) -> tuple[float, ...]:
    """Median milliseconds for a picture. The models take turns, so that a busy machine slows them alike."""
    seconds = [[min(_seconds(model, image) for _ in range(2)) for model in models] for image in images]
    return tuple(round(1000 * median(times), 3) for times in zip(*seconds, strict=True))


def _seconds(model: Model, image: Image) -> float:
    start = time.perf_counter()
    model(image)
    return time.perf_counter() - start
