"""Instance masks whose memory follows the objects' area, not the frame's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, get_args

import cv2
import numpy as np

from foveate.arrays import Array, Bitmap, Floats, Ints, Size, size_text
from foveate.errors import OptionError
from foveate.ops.outlines import Polygon, Strategy, Tracer, Tracing
from foveate.ops.rle import Rle, encode_rle
from foveate.options import one_of

Index: TypeAlias = int | slice | Sequence[int] | Array
Placed: TypeAlias = tuple[Bitmap, int, int]  # a bitmap, with its left and top in the picture


@dataclass(frozen=True, eq=False, repr=False)
class Masks:
    """One bitmap for each object, at source resolution, covering only its box."""

    bitmaps: Sequence[Bitmap]
    origins: Ints  # (N, 2): x, y of each bitmap's top left pixel
    size: Size  # of the source picture
    tracings: Sequence[Tracing] | None = None  # where polygons come from, if not from the bitmaps

    def __post_init__(self) -> None:
        if self.origins.shape != (len(self.bitmaps), 2):
            raise OptionError(f"{len(self)} bitmaps need ({len(self)}, 2) origins, not {self.origins.shape}.")

    def __len__(self) -> int:
        return len(self.bitmaps)

    def __getitem__(self, index: Index) -> "Masks":
        chosen = positions(index, len(self))
        tracings = self.tracings and [self.tracings[at] for at in chosen]
        bitmaps = [self.bitmaps[at] for at in chosen.tolist()]
        return Masks(bitmaps, self.origins.take(chosen, axis=0), self.size, tracings)

    def __repr__(self) -> str:
        return f"Masks({len(self)} in {size_text(self.size)})"

    @property
    def areas(self) -> Ints:
        """The (N,) pixel counts of the masks."""
        return np.array([np.count_nonzero(bitmap) for bitmap in self.bitmaps], np.int64)

    def placed(self) -> Iterator[Placed]:
        """Yield each bitmap with its left and top."""
        for bitmap, (left, top) in zip(self.bitmaps, self.origins.tolist(), strict=True):
            yield bitmap, left, top

    def dense(self) -> Bitmap:
        """Return (N, height, width) bools. This is the one form that takes a frame of memory for each object."""
        frames = np.zeros((len(self), *self.size), bool)
        for frame, (bitmap, left, top) in zip(frames, self.placed(), strict=True):
            frame[top : top + bitmap.shape[0], left : left + bitmap.shape[1]] = bitmap
        return frames

    def rle(self) -> list[Rle]:
        """Return COCO's compressed run lengths, which are exact, and ready for JSON or pycocotools."""
        return [encode_rle(bitmap, left, top, self.size) for bitmap, left, top in self.placed()]

    def polygons(self, *, tolerance: float = 0, normalised: bool = False) -> list[list[Polygon]]:
        """Return for each mask all of its pieces with their holes, largest first.

        `tolerance` is how far, in pixels, a simplified ring may stray. `normalised` divides by the picture's size.
        """
        return list(map(Tracer(self.size, tolerance, normalised).pieces, self._tracings()))

    def outlines(
        self, strategy: Strategy = "bridge", *, tolerance: float = 0, normalised: bool = False
    ) -> list[Floats]:
        """Return one (K, 2) ring for each mask, as a YOLO label holds, so holes are lost.

        "bridge" joins the pieces by lines of no width, "largest" keeps one piece, and "concat" lists all their points.
        """
        one_of("strategy", strategy, get_args(Strategy))
        tracer = Tracer(self.size, tolerance, normalised)
        return [tracer.outline(tracing, strategy) for tracing in self._tracings()]

    def _tracings(self) -> Sequence[Tracing]:
        return self.tracings or [Tracing(bitmap, (left, top)) for bitmap, left, top in self.placed()]


def positions(index: Index, count: int) -> Ints:
    """Return the positions that a numpy-style index picks out of `count` items."""
    chosen: Ints = np.arange(count)[index]
    return chosen if chosen.ndim else chosen.reshape(1)


def masks_from_placed(placed: Sequence[Placed], size: Size, tracings: Sequence[Tracing] | None = None) -> Masks:
    """Undo `Masks.placed`."""
    origins = np.array([(left, top) for _, left, top in placed], np.int64).reshape(-1, 2)
    return Masks([bitmap for bitmap, _, _ in placed], origins, size, tracings)


def masks_from_dense(frames: Array) -> Masks:
    """Undo `Masks.dense`. Each bitmap is cut to the pixels that are set."""
    placed = []
    for frame in frames:
        bitmap = np.ascontiguousarray(frame, bool)
        left, top, width, height = cv2.boundingRect(bitmap.view(np.uint8))
        placed.append((bitmap[top : top + height, left : left + width].copy(), left, top))
    return masks_from_placed(placed, frames.shape[1:])


def joined_masks(masks: Masks, groups: list[list[int]]) -> Masks:
    """Return the union of each group of masks."""
    placed = list(masks.placed())
    unions = [placed[group[0]] if len(group) == 1 else _union(masks[group]) for group in groups]
    return masks_from_placed(unions, masks.size)


def rescaled_masks(masks: Masks, old: Size, new: Size) -> Masks:
    """Return the masks after their picture is resized from `old` to `new`."""
    step = np.divide(old, new)[::-1]  # old pixels for each new one, across and down
    return masks_from_placed([_rescaled(*placed, step) for placed in masks.placed()], new)


def cropped(placed: tuple[Array, int, int], window: Sequence[int]) -> tuple[Array, int, int]:
    """Return the part of a placed bitmap or picture that lies inside an xyxy window, without copying it."""
    bitmap, left, top = placed
    x1, y1, x2, y2 = window
    inside = bitmap[max(y1 - top, 0) : max(y2 - top, 0), max(x1 - left, 0) : max(x2 - left, 0)]
    return inside, max(left, x1), max(top, y1)


def _union(pieces: Masks) -> Placed:
    """Return one bitmap that covers all the pieces."""
    origin = pieces.origins.min(axis=0)
    starts = pieces.origins - origin
    ends = starts[:, ::-1] + [piece.shape for piece in pieces.bitmaps]
    union = np.zeros(ends.max(axis=0), bool)
    for piece, (left, top) in zip(pieces.bitmaps, starts.tolist(), strict=True):
        union[top : top + piece.shape[0], left : left + piece.shape[1]] |= piece
    return union, origin[0], origin[1]


def _rescaled(bitmap: Bitmap, left: int, top: int, step: Array) -> Placed:
    """Resample a bitmap so that each new pixel takes the old one under its centre."""
    origin = np.array([left, top])
    start = np.ceil(origin / step - 0.5).astype(int)
    end = np.ceil((origin + bitmap.shape[::-1]) / step - 0.5).astype(int)
    width, height = (end - start).tolist()
    if not (width and height):
        return np.zeros((0, 0), bool), start[0], start[1]
    new_to_old = np.column_stack([np.diag(step), (start + 0.5) * step - 0.5 - origin])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(
        bitmap.astype(np.uint8), new_to_old, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return moved.astype(bool), start[0], start[1]
