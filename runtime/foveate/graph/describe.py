"""The spec of an ONNX file: our own, or one worked out from what Ultralytics and YOLOv5 write."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from foveate.arrays import Floats, Size
from foveate.errors import ModelError
from foveate.heads.decoded import row_length
from foveate.spec import (
    CLASSIFIER_LAYOUTS,
    MAX_CLASSES,
    SPEC_KEY,
    Layout,
    ModelSpec,
    Preprocessing,
    Task,
    require_small_metadata,
)

Shapes = Sequence[tuple[int, ...]]  # of the outputs, fewest axes first

_EXPORT_AGAIN = "Export its checkpoint with `foveate export`."
_ATTACH = "Describe it once: foveate attach MODEL.onnx --names NAMES.txt -o OUT.onnx"
_YOLOV5_CROP = Preprocessing("crop-resize", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
_TASKS: dict[tuple[int, ...], Task] = {(2,): "classify", (3,): "detect", (3, 4): "segment"}  # by the outputs' ranks
# One value of a list or dict as Python prints it, with any bracket on each side and the sign after it.
_ITEM = re.compile(
    r"""(?: [\[({] \s* )?
    (?: (?: '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | -?[0-9.]{1,30} | True | False | None ) \s* )?
    (?: [\])}] \s* )?
    (?: [,:] \s* | \Z )""",
    re.VERBOSE,
)


def stated_size(metadata: Mapping[str, str]) -> Size | None:
    if SPEC_KEY in metadata:
        return ModelSpec.from_json(metadata[SPEC_KEY]).imgsz
    match _literal(metadata, "imgsz"):
        case [int(height), int(width)]:
            return height, width
    return None


def main_outputs(metadata: Mapping[str, str], shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    """The names of the outputs to read, fewest axes first. `shapes` has them all, in the file's order.

    The YOLOv9 repository writes one prediction for each branch, all of one shape, and the main branch's comes last.
    """
    first, *others = shapes.values()
    from_a_repository = "names" in metadata and not {"task", SPEC_KEY} & metadata.keys()
    alike = len(others) in (1, 2) and set(others) == {first} and len(first) == 3
    if from_a_repository and alike and fits("yolov8", len(_names(_literal(metadata, "names"))), [first]):
        return list(shapes)[-1:]
    return sorted(shapes, key=lambda name: len(shapes[name]))


def classifier_layout(values: Floats) -> Layout:
    """From what a classifier gave for one picture."""
    return "probabilities" if values.min() >= 0 and abs(values.sum() - 1) < 1e-3 else "logits"


def describe(metadata: Mapping[str, str], shapes: Shapes, size: Size | None, planes: int = 3) -> ModelSpec:
    """The spec, checked against the planes that the graph really takes and the shapes that it gives."""
    if SPEC_KEY not in metadata:
        spec = _stock_spec(metadata, shapes, size)
        return replace(spec, preprocessing=spec.preprocessing.in_grey()) if planes == 1 else spec
    spec = ModelSpec.from_json(metadata[SPEC_KEY])
    if spec.preprocessing.planes != planes:
        raise ModelError(f"its spec says {spec.preprocessing.channels}, but it takes {planes}-channel pictures.")
    if task_of(shapes) != spec.task or not fits(spec.layout, len(spec.names), shapes):
        raise ModelError(
            f"its spec says {spec.task}, {len(spec.names)} classes and the {spec.layout} layout, "
            f"but its outputs have the shapes {list(shapes)}."
        )
    return spec


def _stock_spec(metadata: Mapping[str, str], shapes: Shapes, size: Size | None) -> ModelSpec:
    if "names" not in metadata:
        raise ModelError(f"it has no metadata to say what its outputs, {list(shapes)}, mean. {_ATTACH}")
    ultralytics = "task" in metadata  # the YOLOv5 and v9 repositories write only the names and the stride
    if ultralytics and metadata["task"] not in _TASKS.values():
        raise ModelError(f"it is a {metadata['task']} model, and foveate runs detect, segment and classify models.")
    if "rtdetr" in (metadata.get("head", "") + metadata.get("description", "")).lower().replace("-", ""):
        raise ModelError("it is an RT-DETR model, which foveate does not run.")

    names, task = _names(_literal(metadata, "names")), task_of(shapes)
    possible: tuple[Layout, ...]
    if not ultralytics:
        possible = ("yolov5", "yolov8", "logits")
    elif "end2end" in metadata and _literal(metadata, "end2end"):
        possible = ("nms-free",)
    else:
        possible = ("yolov8", "nms-free", "probabilities")
    layouts = [layout for layout in possible if task and fits(layout, len(names), shapes)]
    if task is None or len(layouts) != 1:
        verdict = f"could mean {' or '.join(layouts)}" if layouts else "fit no layout that foveate knows"
        fix = "Export its checkpoint with `foveate export`, or say what they are with `foveate attach`."
        raise ModelError(f"with {len(names)} classes, its outputs {list(shapes)} {verdict}. {fix}")

    preprocessing = Preprocessing()
    if task == "classify":
        preprocessing = Preprocessing("resize-crop") if ultralytics else _YOLOV5_CROP
    spec = ModelSpec(
        task,
        names,
        size or ((224, 224) if task == "classify" else (640, 640)),
        layouts[0],
        stride=_literal(metadata, "stride") or 32,
        preprocessing=preprocessing,
        source="an Ultralytics export" if ultralytics else "a YOLOv5 or YOLOv9 export",
    )
    return spec if ultralytics else spec.with_yolov5_defaults()


def task_of(shapes: Shapes) -> Task | None:
    return _TASKS.get(tuple(map(len, shapes)))


def fits(layout: Layout, classes: int, shapes: Shapes) -> bool:
    if (layout in CLASSIFIER_LAYOUTS) != (len(shapes[0]) == 2):
        return False
    if layout in CLASSIFIER_LAYOUTS:
        return shapes[0][1] == classes
    masks = shapes[1][1] if len(shapes) == 2 else 0
    return shapes[0][1 if layout == "yolov8" else 2] == row_length(layout, classes) + masks


def _literal(metadata: Mapping[str, str], key: str) -> Any:
    """Python's parser is shown only plain values: a long sum crashes 3.10, and each value takes it a kilobyte."""
    text, end = metadata.get(key, "None").strip(), 0
    require_small_metadata(f"metadata {key!r}", len(text))
    for _ in range(2 * MAX_CLASSES):
        if item := _ITEM.match(text, end):
            if (end := item.end()) < len(text):
                continue
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(text)
        raise ModelError(f"its metadata {key!r} is not a Python literal. {_EXPORT_AGAIN}")
    raise ModelError(f"its metadata {key!r} has more in it than {MAX_CLASSES:,} classes, the limit.")


def _names(names: object) -> tuple[str, ...]:
    if isinstance(names, dict) and set(names) == set(range(len(names))):
        return tuple(str(names[class_id]) for class_id in range(len(names)))
    if isinstance(names, list | tuple):
        return tuple(map(str, names))
    raise ModelError(f"its class names are neither a list nor numbered from 0. {_EXPORT_AGAIN}")
