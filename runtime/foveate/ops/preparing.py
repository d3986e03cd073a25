"""Carrying out a spec's preprocessing: the input size for a picture, and its pixels at that size."""

import cv2
import numpy as np

from foveate.arrays import Image, Size
from foveate.ops.crops import antialiased, crop_resize
from foveate.ops.fitting import Fit
from foveate.spec import ModelSpec, Preprocessing


def fit_for(spec: ModelSpec, source: Size, size: Size, any_shape: bool = True) -> Fit:
    """With `any_shape`, a detector's input follows the picture's shape. Without, every input is `size`."""
    resize = spec.preprocessing.resize
    if resize == "letterbox":
        return Fit.of(source, size, spec.stride if any_shape and spec.task != "classify" else None)
    network = _by_short_edge(source, size) if resize == "short-edge" and any_shape else size
    return Fit(source, network, network)


def input_range(spec: ModelSpec, size: Size) -> tuple[Size, Size]:
    """The least and the greatest height and width that `fit_for` can ask of a network."""
    if spec.preprocessing.resize == "short-edge":
        return (1, 1), (max(size), max(size))
    if spec.preprocessing.resize == "letterbox" and spec.task != "classify":
        return (spec.stride, spec.stride), size
    return size, size


def prepare(image: Image, recipe: Preprocessing, fit: Fit, out: Image) -> Image:
    """Fill `out`, which has the network's size and `recipe.planes` channels, from a BGR picture."""
    if recipe.channels == "grey":
        _resize(as_grey(image), recipe, fit, out[..., 0])
    else:
        _resize(image, recipe, fit, out)
    return out


def as_grey(image: Image) -> Image:
    """(height, width, 3) BGR -> (height, width), with OpenCV's weights."""
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)


def _resize(image: Image, recipe: Preprocessing, fit: Fit, out: Image) -> None:
    if recipe.resize == "letterbox":
        fit.apply(image, out)
    elif recipe.antialiased:
        out[:] = antialiased(image, fit.network, recipe)
    else:
        out[:] = crop_resize(image, fit.network)


def _by_short_edge(source: Size, size: Size) -> Size:
    """DETR's rule. Its floating-point steps are kept in their order, since they decide the last pixel."""
    (short, long), (wanted, most) = sorted(source), sorted(size)
    exact = most * short / long if long / short * wanted > most else wanted
    new_short = max(round(exact), 1)
    new_long = min(long if new_short == short else int(exact * long / short), most)
    return (new_long, new_short) if source[0] > source[1] else (new_short, new_long)
