"""Cutting objects out of their picture."""

import numpy as np

from foveate.arrays import Floats, Image, Ints, Size
from foveate.errors import OptionError
from foveate.ops.masks import Masks, cropped


def crop_windows(xyxy: Floats, size: Size, margin: float) -> Ints:
    """Return whole pixels that cover each box, grown on each side by `margin` of its size.

    Each window is inside the picture, and none is empty.
    """
    if not 0 <= margin < np.inf:
        raise OptionError(f"margin is a share of the box's size, from 0 up, not {margin!r}.")
    growth = margin * (xyxy[:, 2:] - xyxy[:, :2])
    extent = np.array(size[::-1])
    starts = np.floor(xyxy[:, :2] - growth).clip(0, extent - 1)
    ends = np.ceil(xyxy[:, 2:] + growth).clip(starts + 1, extent)
    return np.hstack([starts, ends]).astype(np.int64)


def cut_out(image: Image, windows: Ints, masks: Masks) -> list[Image]:
    """Return each window in BGRA, clear outside its mask. The colour there is black, so no background is hidden."""
    cutouts = []
    for (x1, y1, x2, y2), placed in zip(windows.tolist(), masks.placed(), strict=True):
        inside, left, top = cropped(placed, (x1, y1, x2, y2))
        height, width = inside.shape
        cutout = np.zeros((y2 - y1, x2 - x1, 4), np.uint8)
        region = cutout[top - y1 : top - y1 + height, left - x1 : left - x1 + width]
        region[..., :3] = image[top : top + height, left : left + width]
        region[..., 3] = 255
        region *= inside[..., None]
        cutouts.append(cutout)
    return cutouts
