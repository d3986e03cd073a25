"""Checkpoints of the `ultralytics` package: YOLOv5u, v8, v9, v10, 11 and 26."""

import importlib
from copy import deepcopy
from pathlib import Path
from typing import Any

from torch import nn

from foveate.arrays import Size
from foveate.errors import ExportError
from foveate.spec import ModelSpec
from foveate_export.checkpoint import layer_class, load_checkpoint
from foveate_export.families.common import (
    class_names,
    guest_imports,
    split_in_one_node,
    stride_and_size,
    unsupported_head,
)
from foveate_export.families.transforms import read_transforms
from foveate_export.source import Source, rgb_planes
from foveate_export.stand_ins import Unused

# The task of each head that finds objects.
_TASKS = {"Detect": "detect", "v10Detect": "detect", "Segment": "segment", "Segment26": "segment"}
_LAYER_MODULES = (
    "ultralytics.nn.tasks",
    *(f"ultralytics.nn.modules{part}" for part in ("", ".block", ".conv", ".head", ".transformer")),
)
_TRANSFORM_MODULES = ("ultralytics.data.augment", "ultralytics.yolo.data.augment")
_RENAMED = {"ultralytics.nn.tasks.YOLOv10DetectionModel": "ultralytics.nn.tasks.DetectionModel"}  # its authors' fork


def open_source(path: Path, imgsz: int | Size | None, head: str | None, trust: bool) -> Source:
    """Open a checkpoint. Of a model that has both heads, `head` picks one; the usual one is that with NMS."""
    try:
        with guest_imports():
            from ultralytics.data.augment import LetterBox, classify_transforms
    except ImportError as error:
        raise ExportError(
            f"Reading {path} takes Ultralytics' layer code ({error}). In foveate's folder: pip install '.[yolo]'"
        ) from error
    model, checkpoint = load_checkpoint(path, _locate, trust)
    last = model.model[-1]
    kind = type(last).__name__
    if kind != "Classify" and kind not in _TASKS:
        raise unsupported_head(path, last)
    names = class_names(model.names)
    trained_at = _training_size(checkpoint.get("train_args"))
    origin = f"{path.name} (Ultralytics)"

    if kind == "Classify":
        transforms = getattr(model, "transforms", None) or classify_transforms(trained_at or 224)
        recipe, size, prepare = read_transforms(transforms, imgsz)
        spec = ModelSpec("classify", names, size, "probabilities", 1, recipe, source=origin)
        if recipe.resize == "crop-resize":  # Release 8.0's steps. They turned BGR into RGB then, and now take RGB.
            return Source(spec, _deployed(model), model, lambda image: prepare(image[..., ::-1]))
        return Source(spec, _deployed(model), model, prepare)

    if getattr(last, "one2one_cv2", None) is not None and last.cv2 is not None:
        last.end2end = head == "nms-free"
    last.dynamic = True  # or it reuses the anchor grid of the last shape that it saw
    stride, size = stride_and_size(last, imgsz or trained_at)
    spec = ModelSpec(_TASKS[kind], names, size, "nms-free" if last.end2end else "yolov8", stride, source=origin)
    fit = LetterBox(size, auto=True, stride=stride)
    return Source(spec, _deployed(model), model, lambda image: rgb_planes(fit(image=image)))


def _training_size(settings: Any) -> Any:
    """Return the `imgsz` of the training run, if the checkpoint has it."""
    if isinstance(settings, Unused):  # a namespace's state, or omegaconf's, which wraps each value in a node
        settings = _state(settings).get("_content", _state(settings))
    size = settings.get("imgsz") if isinstance(settings, dict) else None
    return _state(size).get("_val") if isinstance(size, Unused) else size


def _state(stand_in: Unused) -> dict[str, Any]:
    return stand_in.state if isinstance(stand_in.state, dict) else {}


def _locate(name: str) -> type | None:
    """Return the class for a pickled name, if it is one of Ultralytics' layers or transforms."""
    module, _, member = _RENAMED.get(name, name).rpartition(".")
    if name == "ultralytics.nn.modules.block.Silence":  # YOLOv9e's no-op, since removed from the package
        return nn.Identity
    if module in _TRANSFORM_MODULES and member in ("CenterCrop", "ClassifyLetterBox", "ToTensor"):
        return getattr(importlib.import_module(_TRANSFORM_MODULES[0]), member, None)
    return layer_class(importlib.import_module(module), member) if module in _LAYER_MODULES else None


def _deployed(model: Any) -> nn.Module:
    """Return a copy to trace, with its batch norms folded into its convolutions."""
    fused: nn.Module = deepcopy(model).fuse(verbose=False)
    split_in_one_node(fused)
    return fused
