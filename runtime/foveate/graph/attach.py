"""Giving a spec to an ONNX file that has none: from its graph where that can tell, and otherwise from its owner."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import onnx
from onnx import ModelProto

from foveate.arrays import Floats, Size, size_text
from foveate.errors import ModelError, OptionError
from foveate.graph.describe import classifier_layout, fits, task_of
from foveate.graph.network import Network
from foveate.graph.parse import parse
from foveate.graph.probe import probe
from foveate.graph.survey import input_dimensions
from foveate.heads.decoded import DecodedHeads
from foveate.options import network_size
from foveate.spec import SPEC_KEY, Layout, ModelSpec, Preprocessing, require_small_metadata

_STRIDES = 32, 64, 128
_IMAGENET = "--resize resize-crop --crop-fraction 0.875 --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225"


def attach_spec(
    onnx_bytes: bytes,
    names: Sequence[str],
    recipe: Mapping[str, Any],
    *,
    imgsz: Size | None = None,
    layout: Layout | None = None,
    keep: Sequence[str] = (),
    source: str = "",
) -> bytes:
    """The same file with a spec. `recipe` has those fields of `Preprocessing` that were given."""
    network, model = Network(parse(onnx_bytes)), onnx.load_model_from_string(onnx_bytes)
    if keep:
        _keep_outputs(model, keep)
        network = Network(parse(model.SerializeToString()))
    graph = network.model(network.outputs)
    batch, planes, fixed_size = input_dimensions(network)
    size = _input_size(fixed_size, imgsz)
    values = list(probe(graph, (batch or 1, planes, *size)).values())
    listed = ", ".join(f"{output.name} {array.shape}" for output, array in zip(model.graph.output, values, strict=True))
    values.sort(key=np.ndim)
    shapes, predictions = [array.shape for array in values], values[0][0]

    task = task_of(shapes)
    if task is None:
        fix = " If some are extras, name the predictions and any prototypes with --keep." if len(shapes) > 1 else ""
        raise ModelError(f"its outputs, {listed}, are not those of a detector, segmenter or classifier.{fix}")
    layouts = [each for each in ([layout] if layout else get_args(Layout)) if fits(each, len(names), shapes)]
    if task == "classify" and layouts:
        _require_classifier(network, predictions, recipe)
        layouts = [each for each in layouts if each == classifier_layout(predictions)]
    if not layouts:
        wanted = f"don't fit the {layout} layout" if layout else "fit no layout that foveate knows"
        raise ModelError(f"with {len(names)} classes, its outputs, {listed}, {wanted}.")
    if len(layouts) > 1:
        raise OptionError(f"The outputs, {listed}, could mean {' or '.join(layouts)}. Choose with --layout.")

    spec = ModelSpec(task, tuple(names), size, layouts[0], 1, _preprocessing(recipe, planes), source=source)
    if task != "classify":
        _require_decoded(spec, predictions)
    if task != "classify" and not fixed_size and spec.preprocessing.resize == "letterbox":
        spec = replace(spec, stride=_stride(graph, batch or 1, planes, size))
    if spec.layout == "yolov5":
        spec = spec.with_yolov5_defaults()
    metadata = {entry.key: entry.value for entry in model.metadata_props} | {SPEC_KEY: spec.to_json()}
    require_small_metadata("spec", len(metadata[SPEC_KEY]))
    onnx.helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def _keep_outputs(model: ModelProto, keep: Sequence[str]) -> None:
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


def _require_classifier(network: Network, values: Floats, recipe: Mapping[str, Any]) -> None:
    last = network.producer(network.outputs[0])
    if len(values) == 1 or (last and last.op_type == "Sigmoid"):
        raise ModelError("it scores each output by itself, and foveate's classifiers choose one class of many.")
    if missing := [f"--{name}" for name in ("resize", "mean", "std") if name not in recipe]:
        raise OptionError(
            f"A classifier needs the preprocessing that it was trained with: give {', '.join(missing)}. "
            f"For most ImageNet models that is {_IMAGENET}"
        )


def _require_decoded(spec: ModelSpec, predictions: Floats) -> None:
    """Other detectors have outputs of the same shapes, with logits for scores or boxes that aren't in pixels."""
    heads = DecodedHeads(spec, predictions, None)
    cells, scores = heads.scores(-np.inf)
    if not len(cells):  # NMS is built in, and found nothing in a blank picture
        return
    boxes = heads.boxes(cells)
    if spec.layout == "nms-free":
        plausible = np.isin(predictions[:, 5], range(len(spec.names))).all() and not 0 < np.abs(boxes).max() < 2
    else:  # there are cells all over the picture
        plausible = (boxes[:, :2] + boxes[:, 2:]).max() / 2 > max(spec.imgsz) / 2
    if not plausible or scores.min() < -1e-3 or scores.max() > 1 + 1e-3:
        raise ModelError(
            f"its output has the shape of the {spec.layout} layout, but not its values: boxes in pixels, "
            f"and scores from 0 to 1 for {len(spec.names)} classes."
        )


def _stride(graph: ModelProto, batch: int, planes: int, size: Size) -> int:
    """The least step by which the input can grow."""
    for stride in _STRIDES:
        try:
            probe(graph, (batch, planes, *(-(-side // stride) * stride + stride for side in size)))
        except ModelError:
            continue
        return stride
    raise ModelError("its input is marked as of any size, but it runs at only one. Export it with a fixed size.")
