"""Turning whatever names a picture into BGR pixels."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union, cast

import cv2
import numpy as np

from foveate.arrays import Array, Image
from foveate.errors import InputError
from foveate.masking import is_address
from foveate.sources.depth import to_8_bits
from foveate.sources.device_images import CudaArray, DeviceImage, require_picture
from foveate.sources.paths import url_error

if TYPE_CHECKING:
    import PIL.Image

Encoded: TypeAlias = bytes | bytearray | memoryview
Picture: TypeAlias = Union[Array, str, os.PathLike[str], Encoded, CudaArray, "PIL.Image.Image"]
Pixels: TypeAlias = Image | DeviceImage  # BGR, BGRA or grey

_TO_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}


def read_image(picture: Picture, bit_depth: int | None = None) -> Image:
    """Return an array, a Pillow image, a path or encoded bytes as an upright (height, width, 3) uint8 BGR array.

    `bit_depth` is how many bits are in use where pixels have 16.
    """
    return as_bgr(read_pixels(picture, bit_depth))


def as_bgr(pixels: Pixels) -> Image:
    """Convert grey or BGRA pixels to BGR. A BGR array is returned as it is."""
    if isinstance(pixels, DeviceImage):
        raise InputError("CUDA array", "only a call of a model that runs on CUDA takes one. Copy it to a numpy array.")
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    return pixels if channels == 3 else np.asarray(cv2.cvtColor(pixels, _TO_BGR[channels]), np.uint8)


def read_pixels(picture: Picture, bit_depth: int | None = None) -> Pixels:
    """Read a picture as `read_image` does, but leave a uint8 array on its device and with its own channels."""
    if isinstance(picture, np.ndarray):
        deep = picture.dtype.type is np.uint16  # in either byte order
        require_picture(picture.dtype, picture.shape, deep)
        return to_8_bits(picture, bit_depth, f"uint16 array of shape {picture.shape}") if deep else picture
    if hasattr(picture, "__cuda_array_interface__"):
        return DeviceImage.of(picture)
    from foveate.sources.decoding import decode, from_pillow  # a caller with arrays need not wait for Pillow

    if isinstance(picture, Encoded):
        return decode(io.BytesIO(bytes(picture)), "image bytes", bit_depth)
    if hasattr(picture, "getexif"):
        return from_pillow(cast("PIL.Image.Image", picture), bit_depth)
    if not isinstance(picture, str | os.PathLike):
        raise InputError(type(picture).__name__, "not a picture. Pass a BGR array, a Pillow image, a path or bytes.")
    name = os.fspath(picture)
    if is_address(name):
        raise url_error(name)
    try:
        with Path(name).open("rb") as file:
            return decode(file if file.seekable() else io.BytesIO(file.read()), name, bit_depth)
    except OSError as error:
        raise InputError(name, f"{error.strerror}.") from error
