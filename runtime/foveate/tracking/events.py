"""What a counter reports: events, and the totals that they add up to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from foveate.tracking.places import Direction, Place, Zone

Ways: TypeAlias = dict[str, dict[str, int]]  # one place's totals: {"enter", "forward" or "backward": {class: number}}

_WORDS = {"enter": "entered", "forward": "forward", "backward": "backward"}


@dataclass(frozen=True)
class Event:
    """An object has entered or left a zone, or crossed a line."""

    kind: Literal["enter", "leave", "cross"]
    place: str  # the name of the zone or line
    track_id: int
    class_id: int
    label: str
    box: list[float]  # xyxy pixels, where the object was last seen
    direction: Direction | None = None  # of a crossing; see `Line`
    dwell: float | None = None  # on leaving: seconds since it entered
    uncertain: bool = False  # it happened at some time in a gap between frames, or watching ended before it did

    def to_dict(self) -> dict[str, Any]:
        """Return the event as plain data, as in a JSON line."""
        fields = {
            "event": self.kind,
            "line" if self.kind == "cross" else "zone": self.place,
            "track_id": self.track_id,
            "class_id": self.class_id,
            "class": self.label,
            "box": [round(side, 2) for side in self.box],
            "direction": self.direction,
            "dwell": None if self.dwell is None else round(self.dwell, 3),
            "uncertain": self.uncertain or None,
        }
        return {name: value for name, value in fields.items() if value is not None}


def zero_totals(place: Place) -> Ways:
    """Return the totals of a place that has counted nothing. Each class that the place names is there at zero."""
    ways = ["enter"] if isinstance(place, Zone) else ["forward", "backward"]
    return {way: dict.fromkeys(place.classes or (), 0) for way in ways}


def add_to_totals(totals: Mapping[str, Ways], event: Event) -> int | None:
    """Count an event, and return the new total for its place, way and class. Leaving is not counted."""
    if event.kind == "leave":
        return None
    by_class = totals[event.place][event.direction or event.kind]
    by_class[event.label] = by_class.get(event.label, 0) + 1
    return by_class[event.label]


def copy_totals(totals: Mapping[str, Ways]) -> dict[str, Ways]:
    return {place: {way: by_class.copy() for way, by_class in ways.items()} for place, ways in totals.items()}


def captions(totals: Mapping[str, Ways]) -> dict[str, str]:
    """Word each place's totals, such as "12 forward, 3 backward"."""
    return {
        place: ", ".join(f"{sum(ways[way].values())} {word}" for way, word in _WORDS.items() if way in ways)
        for place, ways in totals.items()
    }
