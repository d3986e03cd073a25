"""A frame: one picture, whose pixels may still be as they were decoded, and where it came from."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Protocol, TypeAlias

import cv2
import numpy as np

from foveate.arrays import Image, Size
from foveate.errors import InputError
from foveate.sources.images import Picture, read_image

NewFrame: TypeAlias = Callable[[Size], Image]

_NEARLY_SQUARE = 0.01  # scalers leave ratios such as 1280:1281
_MOST_STRETCH = 6  # a flag that says more is a mistake


class LazyImage(Protocol):
    """Pixels in the form in which they arrived, such as a decoder's YUV planes or a JPEG file."""

    def bgr(self) -> Image:
        """Convert them, or raise InputError if they turn out to be damaged."""


@dataclass(frozen=True)
class StillImage:
    """A `LazyImage` of anything that `read_image` takes."""

    picture: Picture
    bit_depth: int | None = None

    def bgr(self) -> Image:
        return read_image(self.picture, self.bit_depth)


class _ConvertedWhenRead:
    """A dataclass field that takes a `LazyImage` too, and swaps it for its BGR array when it is first read."""

    def __set__(self, frame: "Frame", image: Image | LazyImage) -> None:
        vars(frame)["image"] = image

    def __get__(self, frame: "Frame | None", owner: type) -> Image:
        if frame is None:
            raise AttributeError("image")  # which tells the dataclass that the field has no default
        fields = vars(frame)
        if convert := getattr(fields["image"], "bgr", None):
            fields["image"] = convert()
        image: Image = fields["image"]
        return image


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """One picture, and where it came from. A frame that nobody looks at is never converted to BGR."""

    image: _ConvertedWhenRead = _ConvertedWhenRead()  # (height, width, 3) BGR
    source: str = ""  # a file's path, or a camera's address without its password; empty for an array or bytes
    index: int = 0  # its place in its video or stream, or among the arrays of an iterable; 0 for an image file
    time: float = 0.0  # seconds into its video, or the Unix time at which a camera took it
    rate: Fraction | None = None  # its video's frames per second; None for a still or a camera
    pixel_aspect: Fraction = Fraction(1)  # a pixel's width over its height, as its video is meant to be shown

    def __repr__(self) -> str:
        return f"Frame(source={self.source!r}, index={self.index}, time={self.time})"

    @property
    def size(self) -> Size:
        """The picture's (height, width)."""
        return self.image.shape[:2]

    def replace(self, **fields: Any) -> "Frame":
        """Return a copy with some fields set anew. It converts no pixels."""
        return Frame(**vars(self) | fields)


def decoded(item: Frame | InputError) -> Frame | InputError:
    """Convert a frame's pixels now, and return the frame, or else the error that this gave."""
    try:
        return item.replace(image=item.image) if isinstance(item, Frame) else item
    except InputError as error:
        return error


def with_aspect(frame: Frame, aspect: Fraction | None) -> Frame:
    """Give a frame the pixel aspect that makes its width over its height `aspect`, whatever its video says."""
    if aspect is None:
        return frame
    height, width = frame.size
    return frame.replace(pixel_aspect=plausible(aspect * height / width))


def plausible(pixel_aspect: Fraction | None) -> Fraction:
    """Return a pixel aspect as it is, or 1 where it is unknown, nearly 1 or absurd."""
    if pixel_aspect and 1 + _NEARLY_SQUARE < max(pixel_aspect, 1 / pixel_aspect) <= _MOST_STRETCH:
        return pixel_aspect.limit_denominator(10_000)  # H.264 has 16 bits for each part
    return Fraction(1)


def true_size(size: Size, pixel_aspect: Fraction) -> Size:
    """Return a picture's size once its pixels are square. One side grows, so that no detail is lost."""
    height, width = size
    return (height, round(width * pixel_aspect)) if pixel_aspect >= 1 else (round(height / pixel_aspect), width)


def true_shape(image: Image, pixel_aspect: Fraction) -> Image:
    """Return a picture as it is meant to be shown, which is the same array if its pixels are square."""
    if pixel_aspect == 1:
        return image
    height, width = true_size(image.shape[:2], pixel_aspect)
    return np.asarray(cv2.resize(image, (width, height)), np.uint8)


def copied(image: Image, new_frame: NewFrame | None) -> Image:
    """Copy a picture, into memory from `new_frame` if that is given."""
    if new_frame is None:
        return image.copy()
    copy = new_frame(image.shape[:2])
    copy[:] = image
    return copy
