"""From the 9 to 16 bits that a camera keeps in uint16 to the 8 that a model takes."""

import numpy as np

from foveate.arrays import Array, Image
from foveate.errors import InputError

_DEEPEST_SENSOR = 14  # a file that uses no more bits than this is likelier a camera's than a dark picture
_OPTION = "bit_depth (--bit-depth, in the commands that have it)"


class UnknownDepth(InputError):
    """`bit_depth` is missing or wrong."""


def to_8_bits(pixels: Array, bit_depth: int | None, name: str) -> Image:
    """Keep the top 8 of each value's lowest `bit_depth` bits. `name` is for messages."""
    if bit_depth is None:
        raise UnknownDepth(name, f"uint16 may hold 9 to 16 bits. Say how many with {_OPTION}, or pass uint8.")
    if (brightest := int(pixels.max())) >> bit_depth:
        raise UnknownDepth(
            name,
            f"it has a value of {brightest}, which is more than {bit_depth} bits. "
            f"Raise {_OPTION}: to 16 if the camera fills the top bits.",
        )
    return np.right_shift(pixels, bit_depth - 8, out=np.empty(pixels.shape, np.uint8), casting="unsafe")


def file_to_8_bits(pixels: Array, bit_depth: int | None, name: str) -> Image:
    """Bring a file's pixels to 8 bits. With no `bit_depth` they have 16, unless that would make them nearly black."""
    if bit_depth is None and 0 < (brightest := int(pixels.max())) < 2**_DEEPEST_SENSOR:
        raise UnknownDepth(
            name,
            f"it has 16-bit pixels, and none is above {brightest}, as from a camera of 10, 12 or 14 bits. "
            f"Say how many with {_OPTION}: 16 if it is only dark.",
        )
    return to_8_bits(pixels, bit_depth or 16, name)
