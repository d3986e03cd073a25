"""From a mask's bitmap to polygons."""

from typing import Literal, NamedTuple

import cv2
import numpy as np

from foveate.arrays import Array, Bitmap, Floats, Size
from foveate.errors import OptionError

Strategy = Literal["bridge", "largest", "concat"]  # how several pieces become one ring


class Polygon(NamedTuple):
    """One connected piece of a mask. Rings are (K, 2) x, y, through the mask's edge pixels."""

    outer: Floats
    holes: list[Floats]


class Tracing(NamedTuple):
    """A bitmap to trace, whose pixel (x, y) lies at `origin + step * (x, y)` in the source."""

    bitmap: Bitmap
    origin: tuple[float, float]
    step: float = 1


class Tracer:
    """Traces the masks of a picture of `size`.

    `tolerance` is how far, in source pixels, a simplified ring may stray. `normalised` gives points from 0 to 1.
    """

    def __init__(self, size: Size, tolerance: float, normalised: bool) -> None:
        if not 0 <= tolerance < np.inf:
            raise OptionError(f"tolerance is a number of pixels, from 0 up, not {tolerance!r}.")
        self._extent = np.array(size[::-1], np.float32)
        self._tolerance = tolerance
        self._normalised = normalised

    def pieces(self, tracing: Tracing) -> list[Polygon]:
        """Return the connected pieces of a mask with their holes, largest first."""
        contours, parents = _contours(tracing.bitmap, cv2.RETR_CCOMP)
        outers = sorted(
            (at for at, parent in enumerate(parents) if parent < 0), key=lambda at: -cv2.contourArea(contours[at])
        )
        pieces = {at: Polygon(self._ring(contours[at], tracing), []) for at in outers}
        for contour, parent in zip(contours, parents, strict=True):
            if parent >= 0:
                pieces[parent].holes.append(self._ring(contour, tracing))
        return list(pieces.values())

    def outline(self, tracing: Tracing, strategy: Strategy) -> Floats:
        """Return one ring round a mask, without holes. It is empty for an empty mask."""
        contours, _ = _contours(tracing.bitmap, cv2.RETR_EXTERNAL)
        if not contours:
            return np.empty((0, 2), np.float32)
        if strategy == "largest" or len(contours) == 1:  # one piece is the same by any strategy
            return self._ring(max(contours, key=len), tracing)  # as the training code counts: by points, not by area
        if strategy == "concat":
            return np.concatenate([self._ring(contour, tracing) for contour in contours])
        ordered = sorted(contours, key=cv2.contourArea, reverse=True)
        return self._placed(_bridged([self._simplified(contour, tracing) for contour in ordered]), tracing)

    def _ring(self, contour: Array, tracing: Tracing) -> Floats:
        return self._placed(self._simplified(contour, tracing), tracing)

    def _simplified(self, contour: Array, tracing: Tracing) -> Array:
        simpler = cv2.approxPolyDP(contour, self._tolerance / tracing.step, closed=True) if self._tolerance else contour
        return (simpler if len(simpler) >= 3 else contour).reshape(-1, 2)  # a small piece stays a polygon

    def _placed(self, pixels: Array, tracing: Tracing) -> Floats:
        points = np.minimum(np.maximum(pixels * tracing.step + tracing.origin, 0), self._extent)
        ring: Floats = (points / self._extent if self._normalised else points).astype(np.float32)
        return ring


def _contours(bitmap: Bitmap, mode: int) -> tuple[list[Array], list[int]]:
    """Return a bitmap's contours, and for each the position of the one that it is a hole in, or -1."""
    if not bitmap.size:
        return [], []
    contours, links = cv2.findContours(bitmap.view(np.uint8), mode, cv2.CHAIN_APPROX_SIMPLE)
    return list(contours), links.reshape(-1, 4)[:, 3].tolist() if contours else []


def _bridged(rings: list[Array]) -> Array:
    """Return the first ring with a detour round each of the others. A bridge is walked both ways, so it has no area."""
    # As complex numbers, points give their distances in one step.
    main_points, *other_points = (ring.astype(float).view(complex).ravel() for ring in rings)
    detours = []
    for ring, points in zip(rings[1:], other_points, strict=True):
        facing = main_points[_nearest(main_points, points.sum() / len(points))]
        entry = _nearest(points, facing)
        detours.append((_nearest(main_points, points[entry]), np.concatenate([ring[entry:], ring[: entry + 1]])))
    parts = []
    done = 0
    for turn_off, detour in sorted(detours, key=lambda pair: pair[0]):
        parts += [rings[0][done : turn_off + 1], detour]
        done = turn_off
    return np.concatenate([*parts, rings[0][done:]])


def _nearest(ring: Array, point: Array) -> int:
    return int(np.abs(ring - point).argmin())
