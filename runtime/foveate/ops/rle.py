"""COCO's run-length encoding, straight from a box-local bitmap."""

from typing import TypedDict

import numpy as np

from foveate.arrays import Bitmap, Ints, Size


class Rle(TypedDict):
    size: list[int]  # height, width
    counts: str


def encode_rle(bitmap: Bitmap, left: int, top: int, size: Size) -> Rle:
    """Encode a frame of `size` that is empty except for `bitmap`, whose corner is at (left, top)."""
    height, width = size
    framed = np.zeros((bitmap.shape[0] + 2, bitmap.shape[1]), bool)
    framed[1:-1] = bitmap
    rows, columns = np.divmod(np.flatnonzero(framed[1:] != framed[:-1]), max(bitmap.shape[1], 1))
    changes = np.sort((columns + left) * height + rows + top)  # COCO counts down each column in turn
    if bitmap.shape[0] == height:  # a run that ends at the foot of one column and starts the next is one run
        changes, repeats = np.unique(changes, return_counts=True)
        changes = changes[repeats == 1]
    edges = np.concatenate([[0], changes[changes < height * width], [height * width]])
    return {"size": [height, width], "counts": _compress(edges[1:] - edges[:-1])}


def _compress(runs: Ints) -> str:
    """Write run lengths as COCO's text.

    Each run, less the run two before it, becomes signed groups of 5 bits. A group, with a sixth bit that says whether
    more follow, is one character from "0" up.
    """
    values = runs.copy()
    values[3:] -= runs[1:-2]
    groups = int(np.abs(values).max()).bit_length() // 5 + 1
    shifted = values[:, None] >> np.arange(0, 5 * groups, 5)
    more = (shifted >= 16) | (shifted < -16)
    used = np.ones_like(more)
    used[:, 1:] = more[:, :-1]
    return ((shifted & 31) + 32 * more + ord("0"))[used].astype(np.uint8).tobytes().decode("ascii")
