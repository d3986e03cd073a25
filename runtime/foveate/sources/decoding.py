"""From an image file's bytes to upright BGR pixels.

Pillow reads the header, which OpenCV can't do without decoding it all. Then one call of one of them decodes it.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import cv2
import numpy as np
import PIL.Image
from PIL import PngImagePlugin
from PIL.ExifTags import Base

from foveate.arrays import Image
from foveate.errors import InputError
from foveate.sources.depth import file_to_8_bits
from foveate.sources.limits import IMAGE_BYTES, IMAGE_MEGAPIXELS, TooLarge, require_within
from foveate.sources.orientation import left_by_opencv, load_in_pillow, turned_upright

COMMON_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
FORMATS = (*COMMON_FORMATS, "PPM", "JPEG2000", "GIF", "AVIF")  # of Pillow's others, some start a program

_JPEG_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"
_PLANAR = 2  # a TIFF that holds all its red, then all its green
_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_DAMAGED = "it is damaged or cut short"

log = logging.getLogger(__name__)

# Pillow's limits are the whole process's, so they are only raised, as far as real photos and their metadata need.
if PIL.Image.MAX_IMAGE_PIXELS is not None:
    PIL.Image.MAX_IMAGE_PIXELS = max(PIL.Image.MAX_IMAGE_PIXELS, IMAGE_MEGAPIXELS * 10**6)
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


class NotAnImage(InputError):
    """The file is in none of the formats that are taken."""


def decode(
    file: IO[bytes],
    name: str,
    bit_depth: int | None = None,
    megapixels: float = IMAGE_MEGAPIXELS,
    formats: tuple[str, ...] = FORMATS,
) -> Image:
    """Decode an image file. Nothing past the header is read of a file that is refused for its kind or its size."""
    if not (length := file.seek(0, os.SEEK_END)):
        raise InputError(name, "it is empty.")
    if length > IMAGE_BYTES:
        raise TooLarge(name, f"it is over {IMAGE_BYTES / 1e9:g} GB. Scale it down.")
    with _as_input_errors(name):
        header = _header(file, name, formats)
        require_within(min(megapixels, IMAGE_MEGAPIXELS), (header.height, header.width), name)
        if header.format != "MPO" and getattr(header, "is_animated", False):  # an MPO is a photo and its previews
            log.warning("%s has several pages or frames, and only the first is read.", name)
        if _is_deep_colour_tiff(header) and header.getexif().get(Base.PlanarConfiguration) == _PLANAR:
            raise InputError(name, "it has 16-bit colour in separate planes, which can't be read. Save it interleaved.")
        file.seek(0)
        if not _suits_opencv(header, data := file.read()):
            del data  # so that a large file is not held beside its pixels
            return _by_pillow(header, name, bit_depth)
        # A JPEG decoded at half size would take a quarter less time, but give other pixels than the training code saw.
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _AS_STORED)
        if pixels is None:
            raise InputError(name, f"{_DAMAGED}. Get a whole copy.")
        pixels = turned_upright(pixels, left_by_opencv(header, data))
        return np.asarray(pixels, np.uint8) if pixels.dtype == np.uint8 else file_to_8_bits(pixels, bit_depth, name)


def from_pillow(picture: PIL.Image.Image, bit_depth: int | None) -> Image:
    """Return the pixels that reading the image's file would give. The caller's image is left as it is."""
    name = getattr(picture, "filename", "") or "Pillow image"
    if 0 in picture.size:
        raise InputError(name, "it is empty.")
    require_within(IMAGE_MEGAPIXELS, (picture.height, picture.width), name)
    with _as_input_errors(name):
        return _by_pillow(picture, name, bit_depth)


def _header(file: IO[bytes], name: str, formats: tuple[str, ...]) -> PIL.Image.Image:
    try:
        return PIL.Image.open(file, formats=formats)
    except (PIL.UnidentifiedImageError, KeyError) as error:  # the second from a Pillow that has no AVIF
        raise NotAnImage(name, "it is damaged, or not an image. Save it as JPEG, PNG, WebP, TIFF or BMP.") from error


def _suits_opencv(header: PIL.Image.Image, data: bytes) -> bool:
    """Tell whether OpenCV should decode the file.

    OpenCV is the faster and keeps 16-bit colour, so Pillow gets only the kinds that some OpenCV misreads.
    """
    if header.mode in ("CMYK", "F"):
        return False
    match header.format:
        case "JPEG" | "MPO":  # OpenCV 4 makes up the rest of one whose last scan has no end
            return (end := data.rfind(_JPEG_END)) > 0 and data.find(_JPEG_SCAN, end) < 0
        case "TIFF":  # OpenCV darkens transparent pixels
            return _is_deep_colour_tiff(header)
        case _:
            return header.format in ("PNG", "BMP", "PPM", "JPEG2000")


def _is_deep_colour_tiff(header: PIL.Image.Image) -> bool:
    return (
        header.format == "TIFF"
        and header.mode.startswith("RGB")
        and 16 in np.ravel(header.getexif()[Base.BitsPerSample])
    )


def _by_pillow(picture: PIL.Image.Image, name: str, bit_depth: int | None) -> Image:
    orientation = load_in_pillow(picture)
    return turned_upright(_stored_bgr(picture, name, bit_depth), orientation)


def _stored_bgr(picture: PIL.Image.Image, name: str, bit_depth: int | None) -> Image:
    """Convert a loaded image to 8-bit BGR, the way up that its pixels are stored."""
    if picture.mode.startswith(("I", "F")):  # deep grey, which `convert` would clip
        grey = np.asarray(picture)
        if picture.mode == "F" or grey.min() < 0 or grey.max() > 0xFFFF:
            raise InputError(name, "it has float, signed or 32-bit pixels. Scale them to 8- or 16-bit ones.")
        return np.asarray(cv2.cvtColor(file_to_8_bits(grey, bit_depth, name), cv2.COLOR_GRAY2BGR), np.uint8)
    plain = picture if picture.mode in ("RGB", "RGBA") else picture.convert("RGBA")
    return np.asarray(cv2.cvtColor(np.asarray(plain), cv2.COLOR_RGB2BGR), np.uint8)


@contextmanager
def _as_input_errors(name: str) -> Iterator[None]:
    """Turn whatever Pillow or OpenCV raises into an `InputError` about this file."""
    try:
        yield
    except InputError:
        raise
    except PIL.Image.DecompressionBombError as error:
        raise TooLarge(name, f"it is over {IMAGE_MEGAPIXELS} megapixels. Scale it down.") from error
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
            raise InputError(name, f"OpenCV refused to decode it ({error.err}).") from error
        raise TooLarge(name, "there is too little memory to decode it. Scale it down.") from error
    except Exception as error:  # a damaged file can make Pillow raise anything
        raise InputError(name, f"{_DAMAGED} ({error}). Get a whole copy.") from error
