"""From tracks to events: entering and leaving zones, and crossing lines."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from foveate.arrays import Image, Size
from foveate.drawing import Canvas, legible
from foveate.errors import OptionError
from foveate.options import checked_size, one_of, positive_number
from foveate.results import Detections
from foveate.tracking.body import Body
from foveate.tracking.clock import LONGEST_STEP, PATIENCE, Clock
from foveate.tracking.events import Event, Ways, add_to_totals, captions, copy_totals, zero_totals
from foveate.tracking.followed import Followed
from foveate.tracking.places import Line, Zone

Anchor = Literal["bottom", "centre", "center"]


@dataclass
class CounterState:
    """What a counter remembers of the scene. Its fields, and theirs, are part of the format of `watch`'s state."""

    clock: Clock
    objects: dict[int, Followed] = field(default_factory=dict)  # by track id


class Counter:
    """Counts one tracker's objects as they enter zones and cross lines.

    An object is one point: the middle of its box's bottom edge, or the box's centre. It has left when it has been
    missing for `patience` seconds and its tracker has given it up.
    """

    def __init__(
        self,
        zones: Iterable[Zone] = (),
        lines: Iterable[Line] = (),
        anchor: Anchor = "bottom",
        patience: float = PATIENCE,
    ) -> None:
        self.zones = tuple(zones)
        self.lines = tuple(lines)
        self.places = *self.zones, *self.lines
        names = [place.name for place in self.places]
        for name in names:
            if names.count(name) > 1:
                raise OptionError(f"Two zones or lines are called {name!r}. Give each a name of its own.")
        self.at_bottom = one_of("anchor", anchor, get_args(Anchor)) == "bottom"
        self._patience = positive_number("patience", patience)
        self._checked_names: tuple[str, ...] = ()
        self._totals = {place.name: zero_totals(place) for place in self.places}
        self.state = CounterState(Clock(longest_step=LONGEST_STEP * self._patience))

    @property
    def totals(self) -> dict[str, Ways]:
        """A copy of all that this counter has counted: {place: {way: {class: number}}}.

        A zone's way is "enter", and a line's are "forward" and "backward". Every place is there from the start.
        """
        return copy_totals(self._totals)

    @property
    def occupancy(self) -> dict[str, dict[str, int]]:
        """How many objects are in each zone now: {zone: {class: number}}."""
        counts: dict[str, dict[str, int]] = {zone.name: {} for zone in self.zones}
        for followed in self.state.objects.values():
            for name, visit in followed.visits.items():
                counts[name][visit.label] = counts[name].get(visit.label, 0) + 1
        return counts

    def update(self, tracked: Detections, frame_size: Size, time: float) -> list[Event]:
        """Return the events up to this frame, whose size is (height, width). `time` is seconds on a monotonic clock."""
        if tracked.track_ids is None:
            raise OptionError("Counting needs track ids. Pass what Tracker.update returns.")
        self._require_classes(tracked)
        height, width = checked_size(frame_size)
        clock = self.state.clock
        step = clock.tick(time)
        after_gap = step > self._patience
        for followed in self.state.objects.values():
            # One that had been missing for a while already went before the gap.
            followed.went_in_gap |= after_gap and followed.missing <= clock.longest_step
            followed.missing += min(step, clock.longest_step)

        events: list[Event] = []
        columns = tracked.track_ids.tolist(), tracked.class_ids.tolist(), tracked.labels, tracked.xyxy.tolist()
        for track_id, class_id, label, pixels in zip(*columns, strict=True):
            x1, y1, x2, y2 = pixels
            if not math.isfinite(x1 + y1 + x2 + y2):
                continue
            box = x1 / width, y1 / height, max(x2, x1 + 1) / width, max(y2, y1 + 1) / height
            if known := self.state.objects.get(track_id):
                known.class_id = class_id
                known.label = label
                known.box = pixels
                events += known.move(box, clock.now, self.zones, self.lines, self.at_bottom)
            else:
                events += self._admit(Followed(track_id, class_id, label, pixels, Body.of(box), clock.now))
        if after_gap:
            events = [replace(event, uncertain=True) for event in events]
        for event in events:
            add_to_totals(self._totals, event)
        return [*events, *self._let_missing_go(tracked.hidden_ids)]

    def finish(self, time: float) -> list[Event]:
        """Let every object leave, and keep the totals. Call this when a recording ends or the tracker is reset."""
        events = []
        for followed in self.state.objects.values():
            end = followed.seen if followed.missing else self.state.clock.peek(time)
            events += [followed.leave(zone, end) for zone in list(followed.visits)]
        self.state.objects.clear()
        return events

    def resume(self, state: CounterState, kept: Collection[str]) -> list[Event]:
        """Carry on from another counter's state, in which only the places named in `kept` were as ours are.

        Whatever was in another zone leaves it.
        """
        self.state = state
        events = []
        for followed in state.objects.values():
            followed.straddled = {line: between for line, between in followed.straddled.items() if line in kept}
            ended = [zone for zone in followed.visits if zone not in kept]
            events += [followed.leave(zone, followed.seen, uncertain=True) for zone in ended]
        return events

    def draw(self, image: Image, totals: Mapping[str, str] | None = None) -> Image:
        """Draw each place on the picture itself, and return the picture. A line's arrow points forward.

        A place is captioned with its name and what it has counted, unless `totals` gives other texts by place.
        """
        texts = captions(self._totals) if totals is None else totals
        canvas = Canvas(image, in_place=True)
        last_pixel = np.subtract(image.shape[1::-1], 1)
        for number, place in enumerate(self.places, 1):
            caption = ": ".join(filter(None, [legible(place.name, number), texts.get(place.name)]))
            draw = canvas.zone if isinstance(place, Zone) else canvas.gate
            draw(np.rint(np.multiply(place.points, last_pixel)).astype(np.int64), caption)
        return image

    def _require_classes(self, tracked: Detections) -> None:
        """Raise if a place counts a class that these detections can never have."""
        names = tracked.names
        if not names and len(tracked):  # their labels are their class ids
            for place in self.places:
                if not all(map(str.isdigit, place.classes or ())):
                    raise OptionError(f"{place.name!r} counts classes by name. Give the detections their `names`.")
        if names and names != self._checked_names:
            for place in self.places:
                place.require_classes(names)
            self._checked_names = names

    def _admit(self, newcomer: Followed) -> list[Event]:
        """Begin to follow an object. It enters the zones that it is in."""
        self.state.objects[newcomer.track_id] = newcomer
        point = newcomer.body.point(self.at_bottom)
        zones = [zone for zone in self.zones if zone.counts(newcomer.label) and zone.region.holds(point)]
        return [newcomer.enter(zone.name, newcomer.seen) for zone in zones]

    def _let_missing_go(self, hidden_ids: frozenset[int]) -> Iterator[Event]:
        """Forget the objects that have been missing too long. They leave the zones that they were in."""
        for followed in list(self.state.objects.values()):
            if followed.missing > self._patience and followed.track_id not in hidden_ids:
                del self.state.objects[followed.track_id]
                for zone in list(followed.visits):
                    yield followed.leave(zone, followed.seen, followed.went_in_gap)
