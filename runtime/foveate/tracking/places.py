"""Zones, lines and ignored regions. Their points are fractions of the frame, so they outlast a change of resolution."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np

from foveate.arrays import Size
from foveate.errors import OptionError
from foveate.hints import class_hint
from foveate.options import checked_size
from foveate.results import Detections

Point: TypeAlias = tuple[float, float]  # x, y
Points: TypeAlias = Sequence[Sequence[float]]
Direction: TypeAlias = Literal["forward", "backward"]

_LEAST_AREA = 1e-9  # of the frame; anything smaller is rounding
_INSET = 1e-6


class Region:
    """A polygon. A point on the edge between two of them is in exactly one."""

    def __init__(self, points: Points, what: str = "An ignored region") -> None:
        given = _checked_points(points, what)
        edges = [(start, end) for start, end in zip(given, given[1:] + given[:1], strict=True) if start != end]
        if any(_cut(*one, *other) for one, other in combinations(edges, 2)):
            raise OptionError(f"{what} has edges that cross. List its corners in order round it.")
        area = abs(sum(_turn((0, 0), *edge) for edge in edges)) / 2
        if area < _LEAST_AREA:
            raise OptionError(f"{what} has no area. Give it at least three corners that are not in a row.")
        self.points = tuple(start for start, _ in edges)
        # Upper end first, so that neighbours do the same arithmetic on the edge that they share.
        self._edges = [(start, end) if start[1] < end[1] else (end, start) for start, end in edges]
        xs, ys = zip(*self.points, strict=True)
        self._bounds = min(xs), min(ys), max(xs), max(ys)
        self._half_width = area / sum(math.dist(*edge) for edge in edges)  # exact for a long, narrow strip

    def is_near(self, before: Point, after: Point) -> bool:
        """Tell quickly whether a step could touch the polygon."""
        left, top, right, bottom = self._bounds
        (x1, y1), (x2, y2) = before, after
        beside = (x1 < left and x2 < left) or (x1 > right and x2 > right)
        return not (beside or (y1 < top and y2 < top) or (y1 > bottom and y2 > bottom))

    def cuts(self, before: Point, after: Point) -> list[float]:
        """List where a step crosses the polygon's edges, as shares of the way."""
        turns = [(_turn(*edge, before), _turn(*edge, after)) for edge in self._edges if _cut(*edge, before, after)]
        return [first / (first - last) for first, last in turns]

    def is_clear_of_edges(self, point: Point, wobble: Point) -> bool:
        """Tell whether no edge comes within the ellipse round a point whose half-axes are `wobble`."""
        return not any(_touches(point, wobble, *edge) for edge in self._edges)

    def holds_well(self, point: Point, wobble: Point) -> bool:
        """Tell whether a point is inside by more than its wobble, or by as much as a narrow polygon has room for."""
        most = self._half_width / 2
        return self.holds(point) and self.is_clear_of_edges(point, (min(wobble[0], most), min(wobble[1], most)))

    def holds(self, point: Point) -> bool:
        """Tell whether a point is inside: a ray from it then meets an odd number of edges."""
        inside = False
        for upper, lower in self._edges:
            if upper[1] <= point[1] < lower[1] and _turn(upper, lower, point) > 0:
                inside = not inside
        return inside


class Place:
    """Somewhere that objects are counted: those of the named `classes`, or all."""

    points: tuple[Point, ...]

    def __init__(self, name: str, classes: Iterable[str] | None) -> None:
        if not isinstance(name, str) or not name:
            raise OptionError(f"A zone or line needs a name, not {name!r}.")
        names = list(classes) if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
        if classes is not None and not (names and all(isinstance(each, str) for each in names)):
            raise OptionError(f"The classes of {name!r} must be names, such as ['person'], not {classes!r}.")
        self.name = name
        self.classes = None if classes is None else tuple(map(str, names))

    def counts(self, label: str) -> bool:
        return self.classes is None or label in self.classes

    def require_classes(self, names: Sequence[str]) -> None:
        """Raise if the place counts a class that is not among a model's names, and so would stay at zero."""
        for label in self.classes or ():
            if label not in names:
                hint = class_hint(label, names)
                raise OptionError(f"{self.name!r} counts {label!r}, but the model has no such class. {hint}")


class Zone(Place):
    """A polygon that objects enter, dwell in and leave."""

    def __init__(self, name: str, points: Points, classes: Iterable[str] | None = None) -> None:
        super().__init__(name, classes)
        self.region = Region(points, f"The zone {name!r}")
        self.points = self.region.points


class Line(Place):
    """A segment that objects cross.

    Walk along it from `start` to `end`: "forward" is from your left to your right. On the screen, that is down over a
    line drawn from left to right, and rightwards over one drawn from bottom to top.
    """

    def __init__(
        self, name: str, start: Sequence[float], end: Sequence[float], classes: Iterable[str] | None = None
    ) -> None:
        super().__init__(name, classes)
        self.points = tuple(_checked_points([start, end], f"The line {name!r}"))
        self.start, self.end = self.points
        if self.start == self.end:
            raise OptionError(f"The line {name!r} starts where it ends. Give it two different points.")

    def has_on_right(self, point: Point) -> bool:
        return _turn(self.start, self.end, point) > 0

    def separates(self, before: Point, after: Point) -> bool:
        """Tell whether two points are on different sides of the line, if it went on for ever."""
        return (_turn(self.start, self.end, before) > 0) != (_turn(self.start, self.end, after) > 0)

    def is_clear(self, point: Point, wobble: Point) -> bool:
        """Tell whether the ellipse round a point whose half-axes are `wobble` lies wholly on one side."""
        reach = math.hypot((self.end[1] - self.start[1]) * wobble[0], (self.end[0] - self.start[0]) * wobble[1])
        return abs(_turn(self.start, self.end, point)) > reach

    def crossing(self, before: Point, after: Point) -> Direction | None:
        """Say which way a step passes between the line's ends, if it does."""
        passes_beside = _turn(before, after, self.start) * _turn(before, after, self.end) > 0
        if passes_beside or not self.separates(before, after):
            return None
        return "forward" if self.has_on_right(after) else "backward"


def ignoring(detections: Detections, regions: Iterable[Points | Region], frame_size: Size) -> Detections:
    """Return the detections whose centre is in none of the polygons."""
    height, width = checked_size(frame_size)
    ignored = as_regions(regions)
    if not ignored:
        return detections
    centres = [
        inside_frame((x1 + x2) / 2 / width, (y1 + y2) / 2 / height) for x1, y1, x2, y2 in detections.xyxy.tolist()
    ]
    return detections[np.array([not any(region.holds(centre) for region in ignored) for centre in centres], bool)]


def as_regions(regions: Iterable[Points | Region]) -> list[Region]:
    return [region if isinstance(region, Region) else Region(region) for region in regions]


def inside_frame(x: float, y: float) -> Point:
    """Move a point just inside the frame, so that a box that the frame cuts off is in a zone that reaches as far."""
    return clamp(x, _INSET, 1 - _INSET), clamp(y, _INSET, 1 - _INSET)


def clamp(value: float, least: float, most: float) -> float:
    """Keep a value within bounds. This runs several times for each object, and `min` with `max` is much slower."""
    return least if value < least else most if value > most else value


def _checked_points(points: Points, what: str) -> list[Point]:
    """Return points as pairs of floats, or raise an error that starts with `what`."""
    try:
        pairs = [(float(x), float(y)) for x, y in points]
    except (TypeError, ValueError) as error:
        raise OptionError(f"{what} needs points as [x, y] pairs, not {points!r}.") from error
    for x, y in pairs:
        if not (0 <= x <= 1 and 0 <= y <= 1):
            raise OptionError(
                f"{what} has the point [{x:g}, {y:g}]. Points are fractions from 0 to 1: "
                "divide pixels by the frame's width and height."
            )
    return pairs


def _turn(start: Point, end: Point, point: Point) -> float:
    """Return twice the triangle's area. It is positive if, on the screen, the point is right of the way to `end`."""
    return (end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0])


def _cut(a: Point, b: Point, c: Point, d: Point) -> bool:
    """Tell whether the segments ab and cd cross. Touching is not crossing."""
    return _turn(a, b, c) * _turn(a, b, d) < 0 and _turn(c, d, a) * _turn(c, d, b) < 0


def _touches(point: Point, wobble: Point, start: Point, end: Point) -> bool:
    """Tell whether a segment meets the ellipse round a point. It is scaled so that the ellipse is a unit circle."""
    x = (point[0] - start[0]) / wobble[0]
    y = (point[1] - start[1]) / wobble[1]
    run = (end[0] - start[0]) / wobble[0]
    rise = (end[1] - start[1]) / wobble[1]
    along = clamp((x * run + y * rise) / (run * run + rise * rise), 0, 1)
    return math.hypot(x - along * run, y - along * rise) < 1
