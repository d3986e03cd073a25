"""Covering a large picture with overlapping tiles."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import TypeAlias

from foveate.arrays import Size

Window: TypeAlias = tuple[int, int, int, int]  # x1, y1, x2, y2

OVERLAP = 0.2  # of a tile's side, at least


@dataclass(frozen=True)
class Tiling:
    """The views of a picture: its tiles, all of one size, and last the whole of it. A small one has only that."""

    size: Size
    windows: tuple[Window, ...]
    neighbours: tuple[tuple[int, int], ...]  # each pair of views that overlap, the earlier first

    @property
    def whole(self) -> int:
        """The position of the view that is the whole picture."""
        return len(self.windows) - 1


def tile_size(size: Size, tile: int) -> Size:
    """Return the size of a picture's tiles, which is less than `tile` along a side that is shorter."""
    return min(size[0], tile), min(size[1], tile)


@lru_cache(64)
def tiling(size: Size, tile: int) -> Tiling:
    """Lay tiles with a side of `tile` over a picture."""
    whole = 0, 0, size[1], size[0]
    if max(size) <= tile:
        return Tiling(size, (whole,), ())
    height, width = tile_size(size, tile)
    tops = _starts(size[0], tile)
    lefts = _starts(size[1], tile)
    windows = [(left, top, left + width, top + height) for top, left in product(tops, lefts)]
    pairs = (
        (row * len(lefts) + column, other_row * len(lefts) + other_column)
        for (row, other_row), (column, other_column) in product(_overlapping(tops, tile), _overlapping(lefts, tile))
    )
    neighbours = [(one, other) for one, other in pairs if one < other]
    with_whole = [(view, len(windows)) for view in range(len(windows))]
    return Tiling(size, (*windows, whole), (*neighbours, *with_whole))


def _starts(length: int, tile: int) -> list[int]:
    """Return where the tiles start along one side, evenly spaced from one edge to the other."""
    steps = math.ceil(max(length - tile, 0) / round(tile * (1 - OVERLAP)))
    return [0, *(round((length - tile) * step / steps) for step in range(1, steps + 1))]


def _overlapping(starts: list[int], tile: int) -> list[tuple[int, int]]:
    """Return the pairs of tiles along one side that overlap. Even spacing can bring one over the next but one."""
    pairs = product(range(len(starts)), repeat=2)
    return [(one, other) for one, other in pairs if abs(starts[one] - starts[other]) < tile]
