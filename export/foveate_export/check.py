"""Comparing an export, as the runtime runs it, with the model that it came from."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from foveate.agreement.conversion import Answer, Detector, differences
from foveate.agreement.report import Report, Row
from foveate.arrays import Floats, Image
from foveate.backends.choosing import cpu_target
from foveate.errors import ExportError
from foveate.graph.plan import TRUNK, Plan
from foveate.graph.tune import tune
from foveate.ops.fitting import Fit
from foveate.pipelines import size_of
from foveate.pipelines.host import HostPipeline
from foveate.results import Classification
from foveate.spec import ModelSpec
from foveate.tasks import task_of
from foveate.tasks.classify import classifier_layout
from foveate_export.source import Source, leading_tensors

# What two FP32 runs may differ by. Rounding alone stays far under these.
_LIMITS = {"score": 1e-3, "score ratio": 0.05, "box px": 0.1, "mask logit": 0.01, "unmatched": 0.25}


def check(source: Source, plan: Plan, pictures: Iterable[tuple[str, Image]]) -> Report:
    """Run each picture through the source and through the plan of its export, and report how far they differ."""
    trunk = tune(plan.graphs[TRUNK], plan.spec.imgsz, plan.batch or 1, winograd=True)  # the most that `load` does to it
    pipeline = HostPipeline(replace(plan, graphs=plan.graphs | {TRUNK: trunk}), cpu_target(), plan.spec.imgsz)
    rows = []
    for name, image in pictures:
        fit = pipeline.fit(size_of(image))
        expected = _source_answer(source, image, fit)
        rows.append(Row(name, fit.network, differences(expected, pipeline, source.spec, image)))
    return Report("the source model", _LIMITS | source.limits, rows)


def _source_answer(source: Source, image: Image, fit: Fit) -> Answer:
    """Run the source model on a picture, with its own preprocessing."""
    spec = source.spec
    task = task_of(spec)
    with torch.no_grad():
        outputs = [batch[0] for batch in leading_tensors(source.original(source.prepare(image)[None]), spec)]
    if not all(output.isfinite().all() for output in outputs):
        raise ExportError("The source model itself gives NaN or infinite values. Export an earlier checkpoint.")
    if task.result is Classification:
        return _probabilities(outputs[0], spec)

    arrays = [(output.permute(1, 2, 0) if output.ndim == 3 else output).numpy() for output in outputs]  # channels last
    expected = task.read(spec, None, dict(zip(task.outputs, arrays, strict=True)), {})
    if not spec.finds_objects:
        return np.asarray(expected)
    if np.ptp(expected.scores(0)[1]) == 0:
        raise ExportError("The source model gives every cell and class the same score: its head has no weights.")
    return Detector(expected, partial(task.finish, expected, fit, spec))


def _probabilities(output: torch.Tensor, spec: ModelSpec) -> Floats:
    """Return a classifier's probabilities, by torch's softmax so that the check covers ours."""
    layout = classifier_layout(output.numpy())
    if layout != spec.layout:
        raise ExportError(f'The model\'s outputs are {layout}. Give its spec the layout "{layout}".')
    return (output.softmax(0) if layout == "logits" else output).numpy()
