"""Reading a model's preprocessing from its `transformers` image processor."""

from collections.abc import Callable
from typing import Any

from PIL.Image import Resampling
from torch import Tensor

from foveate.arrays import Image, Size
from foveate.errors import OptionError
from foveate.ops.crops import before_crop
from foveate.options import network_size
from foveate.spec import Filter, Preprocessing, Resize
from foveate_export.families.transforms import unknown_preprocessing
from foveate_export.source import pillow_picture

_FILTERS: dict[int, Filter] = {Resampling.BILINEAR: "bilinear", Resampling.BICUBIC: "bicubic"}
_CONVNEXT_STRETCHES_FROM = 384


def read_processor(processor: Any, imgsz: int | Size | None) -> tuple[Preprocessing, Size, Callable[[Image], Tensor]]:
    """Return the recipe, the input size, and the processor itself as a function of a BGR picture at that size."""
    if not getattr(processor, "do_resize", False) or getattr(processor, "resample", None) not in _FILTERS:
        raise unknown_preprocessing(type(processor).__name__)
    if imgsz:
        _set_size(processor, network_size(imgsz, 1))
    resize, size, fraction = _geometry(processor)
    # The processor scales grey levels by any factor, where a recipe always divides them by 255.
    scale = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    normalises = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalises else ([0] * 3, [1] * 3)
    recipe = Preprocessing(
        resize,
        fraction,
        _FILTERS[processor.resample],
        "bgr" if getattr(processor, "do_flip_channel_order", False) else "rgb",
        tuple(value / scale for value in mean),
        tuple(value / scale for value in std),
        crop_rounding="down",
    )
    return recipe, size, lambda image: processor(pillow_picture(image), return_tensors="pt").pixel_values[0]


def _geometry(processor: Any) -> tuple[Resize, Size, float]:
    """Return the kind of resize, the input size and the crop fraction."""
    size = processor.size
    crop = processor.crop_size if getattr(processor, "do_center_crop", False) else None
    short = size.get("shortest_edge")
    if short and type(processor).__name__.startswith("ConvNext"):
        if short >= _CONVNEXT_STRETCHES_FROM:
            return "stretch", (short, short), 1
        return "resize-crop", (short, short), processor.crop_pct
    if short and crop:
        return "resize-crop", (crop["height"], crop["width"]), crop["height"] / short
    if short and size.get("longest_edge"):
        return "short-edge", (short, size["longest_edge"]), 1
    if size.get("height"):
        final = crop or size
        return "stretch", (final["height"], final["width"]), final["height"] / size["height"]
    raise unknown_preprocessing(type(processor).__name__)


def _set_size(processor: Any, size: Size) -> None:
    """Change the input size, and keep the kind of resize and the crop fraction."""
    resize, _, fraction = _geometry(processor)
    sizes = type(processor.size)
    if resize == "short-edge":
        processor.size = sizes(shortest_edge=min(size), longest_edge=max(size))
        return
    height, width = size
    if getattr(processor, "do_center_crop", False):
        processor.crop_size = sizes(height=height, width=width)
        height, width = before_crop(size, fraction)
    if not processor.size.get("shortest_edge"):
        processor.size = sizes(height=height, width=width)
    elif height == width:
        processor.size = sizes(shortest_edge=height)
    else:
        raise OptionError("This model takes a square, so imgsz must be one number.")
