"""A picture's size, without decoding it."""

import PIL.Image
from PIL.ExifTags import Base

from foveate.arrays import Size
from foveate.sources.decoding import FORMATS

_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations


def upright_size(path: str) -> Size:
    """A square for a file that can't be read, which is reported when it is decoded."""
    try:
        with PIL.Image.open(path, formats=FORMATS) as picture:
            width, height = picture.size
            return (width, height) if picture.getexif().get(Base.Orientation) in _ON_ITS_SIDE else (height, width)
    except (OSError, ValueError, KeyError, PIL.Image.DecompressionBombError):
        return 1, 1
