"""Which way up an image file is. Pillow and OpenCV disagree about that, so they only decode, and this decides.

An orientation that is only in XMP is ignored, as browsers and the training code ignore it: editors leave it behind
when they have turned the pixels. TIFF is the exception, since Pillow applies it whenever it loads one.
"""

import cv2
import numpy as np
import PIL.Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile

from foveate.arrays import Array, Size

_UPRIGHT = 1
_ON_ITS_SIDE = (5, 6, 7, 8)
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # for cv2.flip, once a picture on its side has been transposed
_PNG_TEXT = "Raw profile type exif"  # where ImageMagick keeps a PNG's EXIF, in hex after three lines of heading


def load_in_pillow(picture: PIL.Image.Image) -> int:
    """Load the pixels, and return the orientation that is still to be applied to them."""
    if not isinstance(picture, TiffImageFile):
        picture.load()
        return _orientation(picture)
    # Given a name, Pillow maps an uncompressed file into memory with its turned width, which scrambles the rows.
    name = picture.filename
    picture.filename = ""
    try:
        picture.load()
    finally:
        picture.filename = name
    return _UPRIGHT


def left_by_opencv(header: PIL.Image.Image, data: bytes) -> int:
    """Return the orientation that OpenCV leaves to be applied to the file `data`, with IMREAD_IGNORE_ORIENTATION."""
    if isinstance(header, TiffImageFile) and Base.Orientation in header.tag_v2:
        return _UPRIGHT  # its TIFF decoder turns the pixels even so
    return _file_orientation(header, data)


def size_when_upright(header: PIL.Image.Image, data: bytes) -> Size:
    """Return the (height, width) that decoding the file `data` would give."""
    width, height = header.size
    if isinstance(header, TiffImageFile):  # some releases of Pillow have swapped its sides already
        width = header.tag_v2[Base.ImageWidth]
        height = header.tag_v2[Base.ImageLength]
    return (width, height) if _file_orientation(header, data) in _ON_ITS_SIDE else (height, width)


def turned_upright(pixels: Array, orientation: int) -> Array:
    """Turn and flip the pixels as an EXIF orientation says."""
    if orientation in _ON_ITS_SIDE:
        pixels = np.asarray(cv2.transpose(pixels))
    return np.asarray(cv2.flip(pixels, _FLIP_CODES[orientation])) if orientation in _FLIP_CODES else pixels


def _file_orientation(header: PIL.Image.Image, data: bytes) -> int:
    if header.format == "PNG" and "exif" not in header.info and (b"eXIf" in data or _PNG_TEXT.encode() in data):
        header.load()  # it may come after the pixels
    return _orientation(header)


def _orientation(picture: PIL.Image.Image) -> int:
    """Return the EXIF orientation, from as much of the file as Pillow has read."""
    try:
        if isinstance(picture, TiffImageFile):
            exif = picture.getexif()
        else:
            exif = PIL.Image.Exif()
            exif.load(picture.info.get("exif") or bytes.fromhex(picture.info.get(_PNG_TEXT, "").split("\n", 3)[-1]))
        return int(exif.get(Base.Orientation, _UPRIGHT))
    except Exception:  # damaged metadata can make Pillow raise anything, and the pixels are still good
        return _UPRIGHT
