"""A picture's size, without decoding it."""

from pathlib import Path

import PIL.Image

from foveate.arrays import Size
from foveate.sources.decoding import FORMATS
from foveate.sources.limits import IMAGE_BYTES
from foveate.sources.orientation import size_when_upright


def upright_size(path: str) -> Size:
    """Return the size that `read_image` gives. A file that can't be read is 1x1, and decoding it will say why."""
    try:
        with Path(path).open("rb") as file, PIL.Image.open(file, formats=FORMATS) as header:
            file.seek(0)
            return size_when_upright(header, file.read(min(Path(path).stat().st_size, IMAGE_BYTES)))
    except Exception:  # a damaged file can make Pillow raise anything
        return 1, 1
