"""Checkpoints of the original YOLOv5 repository and its fork YOLOv9: detect, segment and classify."""

from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from foveate.arrays import Size
from foveate.errors import ExportError
from foveate.spec import ModelSpec
from foveate_export.checkpoint import layer_class, load_checkpoint
from foveate_export.families import yolov9
from foveate_export.families.common import class_names, stride_and_size, unsupported_head
from foveate_export.families.transforms import read_transforms
from foveate_export.families.yolov5_code import YOLOV5, YOLOV9, yolov5_code
from foveate_export.source import Source, rgb_planes

# The task of each head that finds objects.
_TASKS = {"Detect": "detect", "Segment": "segment", **yolov9.TASKS}
_NOT_LAYERS = ("AutoShape", "DetectMultiBackend")  # wrappers that open files and URLs


def wrote(pickled: list[str]) -> bool:
    """Tell whether a checkpoint that holds these names is from one of the two repositories."""
    return any(_unpackaged(name).startswith("models.") for name in pickled)


def open_source(path: Path, pickled: list[str], imgsz: int | Size | None, repo: Path | None, trust: bool) -> Source:
    """Open a checkpoint that holds the names in `pickled`, with the layers of the checkout `repo` or of a package."""
    repository = YOLOV9 if yolov9.wrote(pickled) else YOLOV5
    with yolov5_code(repo, repository) as code:
        model, checkpoint = load_checkpoint(path, partial(_locate, code, path), trust)
    augmentations = code["utils.augmentations"]
    last = model.model[-1]
    kind = type(last).__name__
    # The two repositories give the same names to heads that differ: YOLOv9's have DFL, and YOLOv5's anchors.
    finds_objects = kind in _TASKS and hasattr(last, "dfl" if repository is YOLOV9 else "na")
    if kind != "Classify" and not finds_objects:
        raise unsupported_head(path, last)
    names = class_names(model.names)
    settings = checkpoint.get("opt")
    trained_at = settings.get("imgsz") if isinstance(settings, dict) else None
    origin = f"{path.name} ({repository.title})"

    if kind == "Classify":
        transforms = getattr(model, "transforms", None) or augmentations.classify_transforms(trained_at or 224)
        recipe, size, prepare = read_transforms(transforms, imgsz)
        spec = ModelSpec("classify", names, size, "logits", 1, recipe, source=origin)
        return Source(spec, yolov9.fused(model), model, prepare)

    if repository is YOLOV9:
        last.dynamic = True  # or it reuses the anchor grid of the last shape that it saw
        deployed = yolov9.deployed(model, code["models.yolo"])
        original = yolov9.MainOutputs(model)
    else:
        _rebuild_grids_on_every_call(last)
        deployed = original = model
    layout = "yolov8" if repository is YOLOV9 else "yolov5"
    stride, size = stride_and_size(last, imgsz or trained_at)
    spec = ModelSpec(_TASKS[kind], names, size, layout, stride, source=origin).with_yolov5_defaults()
    fit = partial(augmentations.letterbox, new_shape=size, stride=stride)
    return Source(spec, deployed, original, lambda image: rgb_planes(fit(image)[0]))


def _rebuild_grids_on_every_call(head: Any) -> None:
    """Make a YOLOv5 head work out its grids from each input's size, so that none is frozen into the trace."""
    head.dynamic = True
    head.onnx_dynamic = True  # release 6's name for that
    head.inplace = False
    del head.anchor_grid  # which release 6 saved as a buffer
    head.anchor_grid = [None] * head.nl
    head.grid = [None] * head.nl


def _unpackaged(name: str) -> str:
    """Take off the package's name, which a checkpoint trained with a packaged copy has in front of each name."""
    return name.removeprefix(f"{YOLOV5.package}.").removeprefix(f"{YOLOV9.package}.")


def _locate(code: dict[str, ModuleType], path: Path, name: str) -> type | None:
    """Return the class for a pickled name, if it is one of the repository's layers or transforms."""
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
