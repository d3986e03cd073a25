"""Comparing a new engine with the CPU."""

from collections.abc import Iterable

import numpy as np

from foveate.agreement.conversion import answer, differences
from foveate.agreement.report import Differences, Report, Row
from foveate.arrays import Image
from foveate.pipelines import Pipeline, size_of
from foveate.spec import ModelSpec

# These catch a broken engine; they don't measure accuracy. docs/performance.md has the differences that
# rounding causes.
_FLOAT_LIMITS = {
    "score": 0.25,
    "score ratio": 3,
    "score drift": 0.15,
    "box px": 32,
    "mask logit": 0.5,
    "unmatched": 0.25,
}
# The CPU runs the same quantised graph, but one rounding that falls the other way grows through the layers, until a
# detector's worst single value says nothing.
_INT8_LIMITS = dict.fromkeys(_FLOAT_LIMITS, np.inf) | {"score drift": 1, "mask logit": 10, "unmatched": 0.5}
# Most of DETR's queries find nothing, and one grey level sends those tens of pixels away or to another class. Any
# query's two best classes can swap too, but only when both score under a half.
_DETR_LIMITS = _FLOAT_LIMITS | {"score": 0.5, "score ratio": np.inf, "box px": np.inf}


def check_engine(
    engine: Pipeline, reference: Pipeline, spec: ModelSpec, precision: str, pictures: Iterable[tuple[str, Image]]
) -> Report:
    """Compare the engine with the reference on each named picture, and on a full batch of the first."""
    rows: list[Row] = []
    for name, image in pictures:
        expected = answer(reference, spec, image)
        try_batch = not rows and engine.batch_size > 1
        for count in [1, engine.batch_size] if try_batch else [1]:
            found = differences(expected, engine, spec, image, count)
            rows.append(Row(name if count == 1 else f"{name} x{count}", engine.input_size(size_of(image)), found))
    return Report("the CPU" if precision == "int8" else "FP32 on the CPU", _limits(spec, precision), rows)


def _limits(spec: ModelSpec, precision: str) -> Differences:
    if precision == "int8" and spec.finds_objects:
        return _INT8_LIMITS
    return _DETR_LIMITS if spec.preprocessing.resize == "short-edge" else _FLOAT_LIMITS
