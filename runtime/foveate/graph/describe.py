"""The spec of an ONNX file: our own, or one worked out from what Ultralytics and YOLOv5 write."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from foveate.arrays import Size
from foveate.errors import ModelError
from foveate.spec import MAX_CLASSES, SPEC_KEY, ModelSpec, require_small_metadata
from foveate.tasks import TASKS, task_of
from foveate.tasks.detect import DETECT
from foveate.tasks.task import Shapes, Stock

_EXPORT_AGAIN = "Export its checkpoint with `foveate export`."
_ATTACH = "Describe it once: foveate attach MODEL.onnx --names NAMES.txt -o OUT.onnx"
# One value of a list or dict as Python prints it, with any bracket on each side and the sign after it.
_ITEM = re.compile(
    r"""(?: [\[({] \s* )?
    (?: (?: '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | -?[0-9.]{1,30} | True | False | None ) \s* )?
    (?: [\])}] \s* )?
    (?: [,:] \s* | \Z )""",
    re.VERBOSE,
)


def stated_size(metadata: Mapping[str, str]) -> Size | None:
    """Return the input size that a file's metadata gives, if it gives one."""
    if SPEC_KEY in metadata:
        return ModelSpec.from_json(metadata[SPEC_KEY]).imgsz
    match _literal(metadata, "imgsz"):
        case [int(height), int(width)]:
            return height, width
    return None


def main_outputs(metadata: Mapping[str, str], shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    """Return the names of the outputs to read, fewest axes first. `shapes` has them all, in the file's order.

    The YOLOv9 repository writes one prediction for each branch, all of one shape, and the main branch's comes last.
    """
    first, *others = shapes.values()
    from_a_repository = "names" in metadata and not {"task", SPEC_KEY} & metadata.keys()
    alike = len(others) in (1, 2) and set(others) == {first} and len(first) == 3
    if from_a_repository and alike and DETECT.fits("yolov8", len(_names(metadata)), [first]):
        return list(shapes)[-1:]
    return sorted(shapes, key=lambda name: len(shapes[name]))


def describe(metadata: Mapping[str, str], shapes: Shapes, size: Size | None, planes: int = 3) -> ModelSpec:
    """Return the spec, checked against the planes that the graph really takes and the shapes that it gives."""
    if SPEC_KEY not in metadata:
        spec = _stock_spec(metadata, shapes, size)
        return replace(spec, preprocessing=spec.preprocessing.in_grey()) if planes == 1 else spec
    spec = ModelSpec.from_json(metadata[SPEC_KEY])
    if spec.preprocessing.planes != planes:
        raise ModelError(f"its spec says {spec.preprocessing.channels}, but it takes {planes}-channel pictures.")
    if not task_of(spec).owns(spec.layout, len(spec.names), shapes):
        raise ModelError(
            f"its spec says {spec.task}, {len(spec.names)} classes and the {spec.layout} layout, "
            f"but its outputs have the shapes {list(shapes)}."
        )
    return spec


def _stock_spec(metadata: Mapping[str, str], shapes: Shapes, size: Size | None) -> ModelSpec:
    """Work out the spec of a file that the training code exported. Exactly one task and layout must fit it."""
    if "names" not in metadata:
        raise ModelError(f"it has no metadata to say what its outputs, {list(shapes)}, mean. {_ATTACH}")
    ultralytics = "task" in metadata  # the YOLOv5 and v9 repositories write only the names and the stride
    if ultralytics and metadata["task"] not in TASKS:
        *others, last = TASKS
        raise ModelError(f"it is a {metadata['task']} model, and foveate runs {', '.join(others)} and {last} models.")
    if "rtdetr" in (metadata.get("head", "") + metadata.get("description", "")).lower().replace("-", ""):
        raise ModelError("it is an RT-DETR model, which foveate does not run.")

    names = _names(metadata)
    stock = Stock(metadata.get("task"), end_to_end=ultralytics and bool(_literal(metadata, "end2end")))
    meanings = [
        (task, layout)
        for task in TASKS.values()
        for layout in task.stock_layouts(stock)
        if task.owns(layout, len(names), shapes)
    ]
    if len(meanings) != 1:
        layouts = " or ".join(layout for _, layout in meanings)
        verdict = f"could mean {layouts}" if meanings else "fit no layout that foveate knows"
        fix = "Export its checkpoint with `foveate export`, or say what they are with `foveate attach`."
        raise ModelError(f"with {len(names)} classes, its outputs {list(shapes)} {verdict}. {fix}")

    [(task, layout)] = meanings
    spec = ModelSpec(
        task.name,
        names,
        size or task.default_size,
        layout,
        stride=_literal(metadata, "stride") or 32,
        preprocessing=task.stock_preprocessing(stock),
        source="an Ultralytics export" if ultralytics else "a YOLOv5 or YOLOv9 export",
    )
    return spec if ultralytics else spec.with_yolov5_defaults()


def _literal(metadata: Mapping[str, str], key: str) -> Any:
    """Return the value of an entry that Python printed, or None if there is no such entry.

    Python's parser is shown only plain values: a long sum crashes 3.10, and each value takes it a kilobyte.
    """
    text = metadata.get(key, "None").strip()
    require_small_metadata(f"metadata {key!r}", len(text))
    end = 0
    for _ in range(2 * MAX_CLASSES):
        if item := _ITEM.match(text, end):
            if (end := item.end()) < len(text):
                continue
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(text)
        raise ModelError(f"its metadata {key!r} is not a Python literal. {_EXPORT_AGAIN}")
    raise ModelError(f"its metadata {key!r} has more in it than {MAX_CLASSES:,} classes, the limit.")


def _names(metadata: Mapping[str, str]) -> tuple[str, ...]:
    """Return a stock file's class names, by class id."""
    names = _literal(metadata, "names")
    if isinstance(names, dict) and set(names) == set(range(len(names))):
        return tuple(str(names[class_id]) for class_id in range(len(names)))
    if isinstance(names, list | tuple):
        return tuple(map(str, names))
    raise ModelError(f"its class names are neither a list nor numbered from 0. {_EXPORT_AGAIN}")
