"""Carrying out a spec's preprocessing: the input size for a picture, and its pixels at that size."""

import cv2
import numpy as np

from foveate.arrays import Image, Size
from foveate.ops.crops import antialiased, crop_resize
from foveate.ops.fitting import Fit
from foveate.spec import TASK_RULES, ModelSpec, Preprocessing


def fit_for(spec: ModelSpec, source: Size, size: Size, any_shape: bool = True) -> Fit:
    """Return where a picture of size `source` lies in the network's input.

    With `any_shape`, the input follows the picture's shape if the task and the resize allow. Without, it is `size`.
    """
    resize = spec.preprocessing.resize
    if resize == "letterbox":
        return Fit.of(source, size, spec.stride if any_shape and TASK_RULES[spec.task].camera_shaped else None)
    network = _by_short_edge(source, size) if resize == "short-edge" and any_shape else size
    return Fit(source, network, network)


def input_range(spec: ModelSpec, size: Size) -> tuple[Size, Size]:
    """Return the least and the greatest height and width that `fit_for` can ask of a network."""
    if spec.preprocessing.resize == "short-edge":
        return (1, 1), (max(size), max(size))
    if spec.preprocessing.resize == "letterbox" and TASK_RULES[spec.task].camera_shaped:
        return (spec.stride, spec.stride), size
    return size, size


def prepare(image: Image, recipe: Preprocessing, fit: Fit, out: Image) -> Image:
    """Fill `out`, which has the network's size and `recipe.planes` channels, from a BGR picture."""
    planes = out
    if recipe.channels == "grey":
        image = as_grey(image)
        planes = out[..., 0]
    if recipe.resize == "letterbox":
        fit.apply(image, planes)
    elif recipe.antialiased:
        planes[:] = antialiased(image, fit.network, recipe)
    else:
        planes[:] = crop_resize(image, fit.network)
    return out


def as_grey(image: Image) -> Image:
    """Turn a (height, width, 3) BGR picture into a (height, width) grey one, with OpenCV's weights."""
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)


def _by_short_edge(source: Size, size: Size) -> Size:
    """Return the size by DETR's rule. The floating-point steps keep their order, since they decide the last pixel."""
    short, long = sorted(source)
    wanted, most = sorted(size)
    exact = most * short / long if long / short * wanted > most else wanted
    new_short = max(round(exact), 1)
    new_long = min(long if new_short == short else int(exact * long / short), most)
    return (new_long, new_short) if source[0] > source[1] else (new_short, new_long)
