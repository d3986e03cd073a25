"""One object among a counter's places: the zones that it is in, and the side of each line that it is on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from foveate.tracking.body import Body, Box
from foveate.tracking.events import Event
from foveate.tracking.places import Direction, Line, Point, Zone

_BRISK = 0.3  # the share of its wobble by which an object must be inside a zone that it was well clear of a frame ago


class Visit(NamedTuple):
    """A stay in a zone. It ends under the class that it began with, so that the two events always cancel out."""

    class_id: int
    label: str
    since: float


@dataclass
class Followed:
    """An object that a counter follows. It must pass a line or an edge by more than its box wobbles to be counted."""

    track_id: int
    class_id: int
    label: str
    box: list[float]  # in pixels, as it was last seen
    body: Body
    seen: float  # by the clock's `now`
    missing: float = 0.0  # watched seconds since then
    went_in_gap: bool = False  # whether it was last seen just before a gap in the frames
    visits: dict[str, Visit] = field(default_factory=dict)  # by zone
    # The lines that it is over but not yet clear of, and whether it passed between the ends of each.
    straddled: dict[str, bool] = field(default_factory=dict)

    def move(self, box: Box, now: float, zones: Sequence[Zone], lines: Sequence[Line], at_bottom: bool) -> list[Event]:
        """Move the object from where it was last seen to this box, and return the events on the way."""
        start = self.body.point(at_bottom)
        self.body.see(box, now - self.seen)
        end = self.body.point(at_bottom)
        self.seen = now
        self.missing = 0
        self.went_in_gap = False
        near = [zone for zone in zones if self._may_enter_or_leave(zone, start, end)]
        passed = [line for line in lines if line.separates(start, end)]
        if not (near or passed or self.straddled):
            return []  # as for nearly every object in nearly every frame

        wobble = self.body.wobble(end)
        # No wobble takes it inside from well outside, and at a slow frame rate this may be its only sight there.
        depths = {
            zone: (_BRISK * wobble[0], _BRISK * wobble[1]) if zone.region.is_clear_of_edges(start, wobble) else wobble
            for zone in near
            if zone.counts(self.label)
        }
        steps = pairwise(_waypoints(start, end, near))
        return [event for before, after in steps for event in self._step(before, after, wobble, near, lines, depths)]

    def enter(self, zone: str, time: float) -> Event:
        self.visits[zone] = Visit(self.class_id, self.label, time)
        return Event("enter", zone, self.track_id, self.class_id, self.label, self.box)

    def leave(self, zone: str, time: float, uncertain: bool = False) -> Event:
        class_id, label, since = self.visits.pop(zone)
        return Event("leave", zone, self.track_id, class_id, label, self.box, dwell=time - since, uncertain=uncertain)

    def _may_enter_or_leave(self, zone: Zone, start: Point, end: Point) -> bool:
        """Rule out quickly the usual cases: that it stays inside a zone, or stays outside."""
        region = zone.region
        if zone.name in self.visits:
            return not region.holds(end)
        return region.is_near(start, end) and (region.holds(end) or bool(region.cuts(start, end)))

    def _step(
        self,
        before: Point,
        after: Point,
        wobble: Point,
        zones: Sequence[Zone],
        lines: Sequence[Line],
        depths: Mapping[Zone, Point],
    ) -> Iterator[Event]:
        """Yield the events of one straight step. `depths` says how far inside it must be to enter each zone."""
        entered = [
            zone
            for zone, depth in depths.items()
            if zone.name not in self.visits and zone.region.holds_well(after, depth)
        ]
        for zone in zones:
            is_outside = zone.name in self.visits and not zone.region.holds(after)
            # Entering one zone ends a visit to its neighbour at once, so that nothing is in both.
            if is_outside and (entered or zone.region.is_clear_of_edges(after, wobble)):
                yield self.leave(zone.name, self.seen)
        for line in lines:
            if (direction := self._crossing(line, before, after, wobble)) and line.counts(self.label):
                yield Event("cross", line.name, self.track_id, self.class_id, self.label, self.box, direction)
        for zone in entered:
            yield self.enter(zone.name, self.seen)

    def _crossing(self, line: Line, before: Point, after: Point, wobble: Point) -> Direction | None:
        """Note a step, and return the direction if it completes a crossing."""
        if line.separates(before, after):
            if line.name in self.straddled:  # it has gone back
                del self.straddled[line.name]
            else:
                self.straddled[line.name] = line.crossing(before, after) is not None
        if line.name in self.straddled and line.is_clear(after, wobble) and self.straddled.pop(line.name):
            return "forward" if line.has_on_right(after) else "backward"
        return None


def _waypoints(start: Point, end: Point, zones: Sequence[Zone]) -> list[Point]:
    """List where to look at an object on its way: a fast one can pass right through a zone between two frames.

    The zones' edges cut the way into pieces. The points are the start, the middle of each piece, and the end.
    """
    if not zones:
        return [start, end]
    cuts = sorted({0.0, 1.0}.union(*(zone.region.cuts(start, end) for zone in zones)))
    shares = [(first + last) / 2 for first, last in pairwise(cuts)]
    middles = [(start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])) for share in shares]
    return [start, *middles, end]
