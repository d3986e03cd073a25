"""Where an object is, judged from boxes that wobble and that other things cut short."""

import math
from dataclasses import dataclass

from foveate.tracking.places import Point, clamp, inside_frame

Box = tuple[float, float, float, float]  # xyxy, as fractions of the frame

# Shares of a box's width and height. A walker's width changes with each stride, and their height hardly at all.
_WOBBLE = 0.11, 0.05  # how far a steady box moves while the object doesn't
_STRIDE = 0.3, 0.0  # how much more than _SUDDEN the size of a moving one may change

_SUDDEN = 0.12  # a greater change of size, with no travel to explain it, is not the object's own
_STRIDE_STEPS = 3  # how many of its last steps a stride may add to a width
_CREEP = 0.08  # the share by which a size may change in a second with no travel at all
_SAME_SHAPE = 0.03  # the most that width over height changes in a box that has only been scaled
_FOLLOW = 0.5  # the share of a believable change of size that is taken on at once
_GROW = 0.1  # likewise of a sudden growth, which may be a neighbour's box, or the rest of the object coming into view
_PERSPECTIVE = 1.1  # the most that a size changes, for each unit of travel
_MOVING = 0.02  # of its size, from one box to the next
_SMOOTHING = 0.04  # seconds
_JITTER_FOLLOW = 0.15
_JITTERS = 4.0  # how many times its usual jitter a box may stray
_MOST_WOBBLE = 3.0  # times _WOBBLE


@dataclass
class Extent:
    """An object along one axis of the frame. While part of it is hidden, it keeps the size that it had before."""

    start: float
    end: float
    size: float  # its usual length
    step: float = 0.0  # its last move
    lag: float = 0.0  # how far its smoothed position trails
    jitter: float = 0.0  # the usual size of a move that the next one takes back

    def see(self, start: float, end: float, seconds: float, axis: int, travel: float, is_moving: bool) -> None:
        """Take in the two sides of a new box, `seconds` after the last. `is_moving` is along either axis."""
        before = (self.start + self.end) / 2
        change = end - start - self.size
        if abs(change) <= _SUDDEN * self.size or self._travel_explains(change, axis, travel):
            # The usual size follows only so fast, or a cut by degrees would go unnoticed.
            most = _PERSPECTIVE * travel + _CREEP * (seconds if seconds < 1 else 1) * self.size
            self.size += clamp(_FOLLOW * change, -most, math.inf if is_moving else most)
            self.start = start
            self.end = end
        else:
            self._keep_size(start, end, is_moving)
        step = (self.start + self.end) / 2 - before
        taken_back = _shared_move(step, -self.step)
        self.jitter += _JITTER_FOLLOW * (taken_back - self.jitter)
        self.step = step
        most_lag = _WOBBLE[axis] * self.size
        self.lag = clamp((self.lag + step) * _SMOOTHING / (_SMOOTHING + seconds), -most_lag, most_lag)

    def wobble(self, axis: int) -> float:
        """Return how far the object must be past a boundary before that is believed."""
        least = _WOBBLE[axis] * self.size
        return clamp(_JITTERS * self.jitter, least, _MOST_WOBBLE * least)

    def _travel_explains(self, change: float, axis: int, travel: float) -> bool:
        """Tell whether a sudden change of size can be the object's own, from a stride or from perspective."""
        stride = min(_STRIDE_STEPS * max(travel, abs(self.step)), _STRIDE[axis] * self.size)
        return abs(change) <= _SUDDEN * self.size + stride + _PERSPECTIVE * travel

    def _keep_size(self, start: float, end: float, is_moving: bool) -> None:
        """Move to the nearest of the places at which the usual size would explain a box."""
        first, last = sorted((start, end - self.size))
        unmoved = (self.start + self.end - self.size) / 2
        self.start = clamp(unmoved, first, last)
        self.end = self.start + self.size
        change = end - start - self.size
        explained = _PERSPECTIVE * abs(self.start - unmoved)
        if change < 0:
            self.size += max(change, -explained)
        else:
            self.size += min(change, explained + _GROW * change if is_moving else explained)


@dataclass
class Body:
    """An object's whole box, in fractions of the frame."""

    x: Extent
    y: Extent

    @classmethod
    def of(cls, box: Box) -> "Body":
        left, top, right, bottom = box
        return cls(Extent(left, right, right - left), Extent(top, bottom, bottom - top))

    def see(self, box: Box, seconds: float) -> None:
        """Take in a new box, `seconds` after the last."""
        left, top, right, bottom = box
        x_scale = (right - left) / self.x.size
        y_scale = (bottom - top) / self.y.size
        if abs(x_scale / y_scale - 1) < _SAME_SHAPE:  # it has kept its shape, so it has come closer or gone further
            self.x.size *= y_scale
            self.y.size *= y_scale
        # Travel moves both sides of a box. A cut moves only one.
        x_travel = _shared_move(left - self.x.start, right - self.x.end)
        y_travel = _shared_move(top - self.y.start, bottom - self.y.end)
        is_moving = x_travel > _MOVING * self.x.size or y_travel > _MOVING * self.y.size
        self.x.see(left, right, seconds, 0, x_travel, is_moving)
        self.y.see(top, bottom, seconds, 1, y_travel, is_moving)

    def point(self, at_bottom: bool) -> Point:
        """Return the middle of the body's bottom edge, or its centre."""
        x = (self.x.start + self.x.end) / 2
        y = self.y.end if at_bottom else (self.y.start + self.y.end) / 2
        return inside_frame(x - self.x.lag, y - self.y.lag)

    def wobble(self, point: Point) -> Point:
        """Return the half-axes of the ellipse in which its point may stray while the object stays put.

        The ellipse shrinks towards the frame's edge, or a line there could never be crossed.
        """
        x, y = point
        return min(self.x.wobble(0), x / 2, (1 - x) / 2), min(self.y.wobble(1), y / 2, (1 - y) / 2)


def _shared_move(one: float, other: float) -> float:
    """Return the distance that two moves both cover in the same direction."""
    if one * other <= 0:
        return 0.0
    return abs(one) if abs(one) < abs(other) else abs(other)
