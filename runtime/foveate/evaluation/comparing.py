"""How far two models agree on pictures that have no labels, and how fast each is."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from timeit import repeat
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
    """How model B's results and speed differ from model A's."""

    figures: dict[str, float]
    report: Report
    milliseconds: tuple[float, ...]  # each model's median for a picture

    @property
    def verdict(self) -> Verdict:
        """Whether the models agree. It is inconclusive where neither found anything, since nothing was compared."""
        if self.report.failures:
            return "differ"
        return "agree" if self.report.overall else "inconclusive"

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
    """Compare B with A on the first `limit` pictures or video frames, at A's confidence. Classes go by name."""
    a, b = (model if isinstance(model, Model) else load(model) for model in (a, b))
    if a.options.class_conf or b.options.class_conf:
        raise OptionError("Models are compared at one confidence. Leave class_conf out.")
    if a.spec.task != b.spec.task and not (a.spec.finds_objects and b.spec.finds_objects):  # those share their boxes
        raise OptionError(f"A {a.spec.task} model can't be compared with a {b.spec.task} model.")
    if not set(map(plain_name, a.spec.names)) & set(map(plain_name, b.spec.names)):
        raise OptionError("The two models share no class name. `foveate info MODEL` lists each one's.")
    conf = a.options.conf
    total = Agreement()
    rows: list[Row] = []
    timed: list[Image] = []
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
    """Run a model some way below `conf`, as `Agreement.of` needs it."""
    return model.pipeline.run([image], replace(model.options, conf=conf * LEEWAY))[0]


def agreement_with(expected: Iterable[Result], model: Model, images: Iterable[Image], conf: float) -> Agreement:
    """Return how far a model agrees with the results that `with_leeway` gave for another on the same images."""
    total = Agreement()
    for result, image in zip(expected, images, strict=True):
        total.add(Agreement.of(result, with_leeway(model, image, conf), conf))
    return total


def speeds(models: Sequence[Model], images: Sequence[Image]) -> tuple[float, ...]:
    """Return each model's median milliseconds for a picture. They take turns, so a busy machine slows them alike."""
    seconds = [[min(repeat(partial(model, image), number=1, repeat=2)) for model in models] for image in images]
    return tuple(round(1000 * median(times), 3) for times in zip(*seconds, strict=True))
