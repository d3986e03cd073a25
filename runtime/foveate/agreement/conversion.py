"""Checking a converted network against the one that it came from: its raw outputs, and its finished detections."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from foveate.agreement.raw import head_differences, score_differences, top_scores
from foveate.agreement.report import Differences
from foveate.agreement.results import LEEWAY, Agreement
from foveate.arrays import Floats, Image
from foveate.heads import Heads
from foveate.options import Options
from foveate.pipelines import Pipeline
from foveate.results import Detections, Result
from foveate.spec import ModelSpec
from foveate.tasks.task import NotFinite, require_finite

_COMPARED = 20  # of each side's best detections


@dataclass(frozen=True)
class Detector:
    """What one side made of a picture, if its task finds objects."""

    heads: Heads
    finish: Callable[[Options], Result]


Answer = Detector | Floats  # any other task reads one array, such as a classifier's probabilities


def answer(pipeline: Pipeline, spec: ModelSpec, image: Image, batch: int = 1) -> Answer:
    """Return a pipeline's answer for the last of `batch` copies of a picture."""
    outputs = pipeline.infer([image] * batch)[-1]
    require_finite(*outputs.values())
    heads = pipeline.heads(outputs)
    if not spec.finds_objects:
        return np.asarray(heads)
    return Detector(heads, lambda options: pipeline.run([image], options)[0])


def differences(expected: Answer, converted: Pipeline, spec: ModelSpec, image: Image, batch: int = 1) -> Differences:
    """Return how far the converted network's answer for a picture is from the expected one."""
    try:
        with np.errstate(all="ignore"):
            return _between(expected, answer(converted, spec, image, batch), spec)
    except NotFinite:
        return {"score": np.nan}


def _between(expected: Answer, actual: Answer, spec: ModelSpec) -> Differences:
    if not isinstance(expected, Detector) or not isinstance(actual, Detector):
        return score_differences(np.asarray(expected), np.asarray(actual))
    # The threshold follows the best score, so there is something to compare even where the model sees nothing.
    conf = float(top_scores(expected.heads)[-1]) / 2
    options = replace(Options.of(spec), conf=conf * LEEWAY)
    theirs, ours = (cast(Detections, side.finish(options)) for side in (expected, actual))
    # Only the best few of each side need a partner.
    conf = max(conf, *(float(found.scores[_COMPARED:].max(initial=0)) for found in (theirs, ours)))
    finished = Agreement.of(theirs, ours, conf, by_place=True)
    return {**head_differences(expected.heads, actual.heads), "unmatched": finished.differences().get("unmatched", 0)}
