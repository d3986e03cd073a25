"""Reading a classifier's preprocessing from the transforms that come with it."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from torch import Tensor

from foveate.arrays import Image, Size
from foveate.errors import ExportError
from foveate.ops.crops import before_crop
from foveate.options import network_size
from foveate.spec import Preprocessing, Resize
from foveate_export.source import pillow_picture


def read_transforms(transforms: Any, imgsz: int | Size | None) -> tuple[Preprocessing, Size, Callable[[Image], Tensor]]:
    """Return the recipe, the input size, and the transforms themselves as a function of a BGR picture at that size."""
    compose = deepcopy(transforms)
    steps = getattr(compose, "transforms", [compose])
    kinds = [type(step).__name__.removeprefix("Maybe") for step in steps]  # timm has a MaybeToTensor
    scaling: dict[str, Any] = {}
    if kinds[-1] == "Normalize":
        scaling = {"mean": tuple(map(float, steps[-1].mean)), "std": tuple(map(float, steps[-1].std))}
        kinds.pop()

    if kinds == ["CenterCrop", "ToTensor"] and hasattr(steps[0], "h"):  # YOLOv5's own classes, which take BGR arrays
        crop = steps[0]
        if imgsz:
            crop.h, crop.w = network_size(imgsz, 1)
        return Preprocessing("crop-resize", **scaling), (crop.h, crop.w), compose

    if kinds == ["Resize", "CenterCrop", "ToTensor"]:
        resize, crop = steps[:2]
        edges = [resize.size] if isinstance(resize.size, int) else resize.size
        fraction = crop.size[0] / edges[0]
        stretches = len(edges) == 2
        if imgsz:
            crop.size = network_size(imgsz, 1)
            height, width = before_crop(crop.size, fraction)
            resize.size = height if height == width and not stretches else [height, width]
        kind: Resize = "stretch" if stretches else "resize-crop"
        recipe = Preprocessing(kind, fraction, resize.interpolation.value, **scaling)
        return recipe, (crop.size[0], crop.size[1]), lambda image: compose(pillow_picture(image))

    raise unknown_preprocessing(", ".join(kinds))


def unknown_preprocessing(steps: str) -> ExportError:
    """Return the error for steps that no recipe can state."""
    return ExportError(
        f"The model's preprocessing ({steps}) is not one that foveate knows. "
        "Describe it in a ModelSpec and call foveate_export.export(module, spec, path)."
    )
