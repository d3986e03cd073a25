from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import TypeAlias

import cv2
import numpy as np

from foveate.arrays import Image, Size

NewFrame: TypeAlias = Callable[[Size], Image]

_NEARLY_SQUARE = 0.01  # scalers leave ratios such as 1280:1281
_MOST_STRETCH = 6  # a flag that says more is a mistake


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture, and where it came from."""

    image: Image = field(repr=False)
    source: str  # a file's path, or a camera's address without its password; empty for an array or bytes
    index: int = 0  # its place in its video or stream, or among the arrays of an iterable; 0 for an image file
    time: float = 0.0  # seconds into its video, or the Unix time at which a camera took it
    rate: Fraction | None = None  # its video's frames per second; None for a still or a camera
    pixel_aspect: Fraction = Fraction(1)  # a pixel's width over its height, as its video is meant to be shown


def with_aspect(frame: Frame, aspect: Fraction | None) -> Frame:
    """The frame, with the pixel aspect that makes its width over its height `aspect`, whatever its video says."""
    if aspect is None:
        return frame
    height, width = frame.image.shape[:2]
    return replace(frame, pixel_aspect=plausible(aspect * height / width))


def plausible(pixel_aspect: Fraction | None) -> Fraction:
    """The same, or 1 where it is unknown, nearly 1 or absurd."""
    if pixel_aspect and 1 + _NEARLY_SQUARE < max(pixel_aspect, 1 / pixel_aspect) <= _MOST_STRETCH:
        return pixel_aspect.limit_denominator(10_000)  # H.264 has 16 bits for each part
    return Fraction(1)


def true_size(size: Size, pixel_aspect: Fraction) -> Size:
    """A picture's size once its pixels are square. One side grows, so that no detail is lost."""
    height, width = size
    return (height, round(width * pixel_aspect)) if pixel_aspect >= 1 else (round(height / pixel_aspect), width)


def true_shape(image: Image, pixel_aspect: Fraction) -> Image:
    """The picture as it is meant to be shown: the same array, if its pixels are square."""
    if pixel_aspect == 1:
        return image
    height, width = true_size((image.shape[0], image.shape[1]), pixel_aspect)
    return np.asarray(cv2.resize(image, (width, height)), np.uint8)


def copied(image: Image, new_frame: NewFrame | None) -> Image:
    if new_frame is None:
        return image.copy()
    copy = new_frame((image.shape[0], image.shape[1]))
    copy[:] = image
    return copy
