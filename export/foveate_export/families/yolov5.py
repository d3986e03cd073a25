"""Checkpoints of the original YOLOv5 repository and its fork YOLOv9: detect, segment and classify."""

from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from foveate.arrays import Size
from foveate.errors import ExportError
from foveate.options import network_size
from foveate.spec import Layout, ModelSpec, Task
from foveate_export.checkpoint import layer_class, load_checkpoint
from foveate_export.families import yolov9
from foveate_export.families.common import class_names, unsupported_head
from foveate_export.families.transforms import read_transforms
from foveate_export.families.yolov5_code import YOLOV5, YOLOV9, yolov5_code
from foveate_export.source import Source, rgb_planes

_TASKS: dict[str, Task] = {"Detect": "detect", "Segment": "segment", "Classify": "classify"}
_TASKS |= yolov9.TASKS
_NOT_LAYERS = ("AutoShape", "DetectMultiBackend")  # wrappers that open files and URLs


def wrote(pickled: list[str]) -> bool:
    return any(_unpackaged(name).startswith("models.") for name in pickled)


def open_source(path: Path, pickled: list[str], imgsz: int | Size | None, repo: Path | None, trust: bool) -> Source:
    repository = YOLOV9 if yolov9.wrote(pickled) else YOLOV5
    with yolov5_code(repo, repository) as code:
        model, checkpoint = load_checkpoint(path, partial(_locate, code, path), trust)
    last, augmentations = model.model[-1], code["utils.augmentations"]
    task = _TASKS.get(type(last).__name__)
    if task is None or (task != "classify" and not hasattr(last, "dfl" if repository is YOLOV9 else "na")):
        raise unsupported_head(path, last)
    settings = checkpoint.get("opt")
    names, trained_at = class_names(model.names), settings.get("imgsz") if isinstance(settings, dict) else None
    origin = f"{path.name} ({repository.title})"

    if task == "classify":
        transforms = getattr(model, "transforms", None) or augmentations.classify_transforms(trained_at or 224)
        recipe, size, prepare = read_transforms(transforms, imgsz, stride=1)
        spec = ModelSpec(task, names, size, "logits", 1, recipe, source=origin)
        return Source(spec, yolov9.fused(model), model, prepare)

    layout: Layout
    if repository is YOLOV9:
        last.dynamic = True  # or it reuses the anchor grid of the last shape that it saw
        layout, deployed = "yolov8", yolov9.deployed(model, code["models.yolo"])
        original = yolov9.MainOutputs(model, task)
    else:
        _rebuild_grids_on_every_call(last)
        layout, deployed, original = "yolov5", model, model
    stride = max(int(last.stride.max()), 32)
    size = network_size(imgsz or trained_at or 640, stride)
    spec = ModelSpec(task, names, size, layout, stride, source=origin).with_yolov5_defaults()
    fit = partial(augmentations.letterbox, new_shape=size, stride=stride)
    return Source(spec, deployed, original, lambda image: rgb_planes(fit(image)[0]))


def _rebuild_grids_on_every_call(head: Any) -> None:
    """Release 6 has another name for that setting, and saved one grid as a buffer."""
    head.dynamic = head.onnx_dynamic = True
    head.inplace = False
    del head.anchor_grid
    head.grid, head.anchor_grid = [None] * head.nl, [None] * head.nl


def _unpackaged(name: str) -> str:
    """A checkpoint trained with a packaged copy has the package's name in front of the repository's own."""
    return name.removeprefix(f"{YOLOV5.package}.").removeprefix(f"{YOLOV9.package}.")


def _locate(code: dict[str, ModuleType], path: Path, name: str) -> type | None:
    module, _, member = _unpackaged(name).rpartition(".")
    if module not in code or member in _NOT_LAYERS:
        return None
    if not hasattr(code[module], member):
        raise ExportError(
            f"{path} uses {name}, which the code here doesn't have. Pass the checkout that trained it: --repo PATH"
        )
    if module == "utils.augmentations":
        return getattr(code[module], member) if member in ("CenterCrop", "ToTensor") else None
    return layer_class(code[module], member)
