"""Giving a spec to an ONNX file that has none: from its graph where that can tell, and otherwise from its owner."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto

from foveate.arrays import Floats, Size, size_text
from foveate.errors import ModelError, OptionError
from foveate.graph.network import Network
from foveate.graph.parse import parse
from foveate.graph.probe import probe
from foveate.graph.survey import input_dimensions
from foveate.options import network_size
from foveate.spec import SPEC_KEY, ModelSpec, Preprocessing, require_small_metadata
from foveate.tasks import TASKS
from foveate.tasks.task import Task

_STRIDES = 32, 64, 128


def attach_spec(
    onnx_bytes: bytes,
    names: Sequence[str],
    recipe: Mapping[str, Any],
    *,
    imgsz: Size | None = None,
    layout: str | None = None,
    keep: Sequence[str] = (),
    source: str = "",
) -> bytes:
    """Return the same file with a spec. `recipe` has those fields of `Preprocessing` that were given."""
    network = Network(parse(onnx_bytes))
    model = onnx.load_model_from_string(onnx_bytes)
    if keep:
        _keep_outputs(model, keep)
        network = Network(parse(model.SerializeToString()))
    graph = network.model(network.outputs)
    batch, planes, fixed_size = input_dimensions(network)
    size = _input_size(fixed_size, imgsz)
    values = list(probe(graph, (batch or 1, planes, *size)).values())
    listed = ", ".join(f"{output.name} {array.shape}" for output, array in zip(model.graph.output, values, strict=True))
    values.sort(key=np.ndim)

    task, layout = _meaning(values, len(names), layout, listed)
    spec = ModelSpec(task.name, tuple(names), size, layout, 1, _preprocessing(recipe, planes), source=source)
    last = network.producer(network.outputs[0])
    task.check_attached(spec, values[0][0], last.op_type if last else "", recipe)
    if task.camera_shaped and not fixed_size and spec.preprocessing.resize == "letterbox":
        spec = replace(spec, stride=_stride(graph, batch or 1, planes, size))
    if spec.layout == "yolov5":
        spec = spec.with_yolov5_defaults()
    metadata = {entry.key: entry.value for entry in model.metadata_props} | {SPEC_KEY: spec.to_json()}
    require_small_metadata("spec", len(metadata[SPEC_KEY]))
    onnx.helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def _meaning(values: Sequence[Floats], classes: int, wanted: str | None, listed: str) -> tuple[Task[Any], str]:
    """Return the one task and layout that fit a graph's outputs. `listed` describes those outputs for a message."""
    shapes = [array.shape for array in values]
    tasks = [task for task in TASKS.values() if task.has_ranks(shapes)]
    if not tasks:
        *others, last = (task.noun for task in TASKS.values())
        fix = " If some are extras, name the predictions and any prototypes with --keep." if len(shapes) > 1 else ""
        raise ModelError(f"its outputs, {listed}, are not those of a {', '.join(others)} or {last}.{fix}")
    meanings = [
        (task, layout)
        for task in tasks
        for layout in task.possible_layouts(values[0][0])
        if wanted in (None, layout) and task.fits(layout, classes, shapes)
    ]
    if not meanings:
        verdict = f"don't fit the {wanted} layout" if wanted else "fit no layout that foveate knows"
        raise ModelError(f"with {classes} classes, its outputs, {listed}, {verdict}.")
    if len(meanings) > 1:
        layouts = " or ".join(layout for _, layout in meanings)
        raise OptionError(f"The outputs, {listed}, could mean {layouts}. Choose with --layout.")
    return meanings[0]


def _keep_outputs(model: ModelProto, keep: Sequence[str]) -> None:
    """Remove all other outputs from `model`."""
    outputs = {output.name: output for output in model.graph.output}
    if unknown := [name for name in keep if name not in outputs]:
        raise OptionError(f"The file has no output {unknown[0]}. It has {', '.join(outputs)}.")
    for name in outputs.keys() - set(keep):
        model.graph.output.remove(outputs[name])


def _input_size(fixed: Size | None, wanted: Size | None) -> Size:
    if fixed and wanted not in (None, fixed):
        raise OptionError(f"This file is fixed at {size_text(fixed)}. Leave --imgsz out.")
    size = fixed or wanted
    if size is None:
        raise OptionError("This file takes any size. Give the one that it was trained at with --imgsz.")
    return network_size(size, 1)


def _preprocessing(recipe: Mapping[str, Any], planes: int) -> Preprocessing:
    given = Preprocessing(**{"channels": "grey" if planes == 1 else "rgb", **recipe})
    if given.planes != planes:
        raise OptionError(f"This file takes {planes}-channel pictures, not {given.channels}. Leave --channels out.")
    return given


def _stride(graph: ModelProto, batch: int, planes: int, size: Size) -> int:
    """Return the least step by which the input can grow."""
    for stride in _STRIDES:
        try:
            probe(graph, (batch, planes, *((math.ceil(side / stride) + 1) * stride for side in size)))
        except ModelError:
            continue
        return stride
    raise ModelError("its input is marked as of any size, but it runs at only one. Export it with a fixed size.")
