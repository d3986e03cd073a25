"""One camera's running counts, the places that they belong to, and the time of day at which they start again."""

import datetime
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from foveate.tracking import Counter, Zone
from foveate.tracking.events import Ways, copy_totals, zero_totals
from foveate.tracking.places import Place
from foveate.watch.clock import is_plausible

Definition: TypeAlias = dict[str, Any]  # all that decides what a place counts

_DAY = 24 * 3600


@dataclass
class Closed:
    """The totals of a place that has been changed or deleted."""

    place: str
    definition: Definition | None  # version 1 of the state did not keep it
    until: float
    counts: Ways


@dataclass
class Totals:
    """What each place has counted since the Unix time `since`, or since it was last changed.

    These are kept apart from `Counter.totals`: they outlast the counter, and leave out what a recording added before.
    """

    since: float
    counts: dict[str, Ways] = field(default_factory=dict)
    definitions: dict[str, Definition] = field(default_factory=dict)
    closed: list[Closed] = field(default_factory=list)

    def unchanged(self, counter: Counter) -> set[str]:
        """Name the counter's places that still count what they counted before."""
        return {place.name for place in counter.places if self._is_unchanged(place, counter.at_bottom)}

    def fit(self, counter: Counter, now: float) -> list[Closed]:
        """Keep totals for exactly this counter's places. Return those of any others, which are closed."""
        kept = self.unchanged(counter)
        closed = [
            Closed(name, self.definitions.get(name), now, ways)
            for name, ways in self.counts.items()
            if name not in kept and any(any(by_class.values()) for by_class in ways.values())
        ]
        self.closed += closed
        self.definitions = {place.name: _definition(place, counter.at_bottom) for place in counter.places}
        before = self.counts
        self.counts = {place.name: zero_totals(place) for place in counter.places}
        for name in kept:
            for way, by_class in before[name].items():
                self.counts[name][way] |= by_class
        return closed

    def to_dict(self) -> dict[str, Any]:
        """Copy the live totals, as the status shows them."""
        return {"since": self.since, "counts": copy_totals(self.counts)}

    def are_due(self, reset_at: datetime.time, now: float) -> bool:
        """Tell whether the local time `reset_at` has come since they began, even if nothing was running then.

        A clock that steps back over it brings no second reset, and one that has not been set brings none at all.
        """
        if is_plausible(self.since) != is_plausible(now):
            return False
        # Where clocks change, that time may come twice in a day or not at all, and a whole day may be left out.
        today = datetime.datetime.fromtimestamp(now).date()
        days = (today + datetime.timedelta(offset) for offset in range(-3, 2))
        moments = (datetime.datetime.combine(day, reset_at).timestamp() for day in days)
        latest = max(moment for moment in moments if moment <= now)
        # Totals begun under a clock that was far ahead would never be due. Those go at the time of day itself.
        return self.since < latest or (self.since > now + _DAY and now - latest < 60)

    def _is_unchanged(self, place: Place, at_bottom: bool) -> bool:
        if place.name in self.definitions:
            return self.definitions[place.name] == _definition(place, at_bottom)
        # Version 1 of the state has only names, so totals stay with a place that could have counted them.
        ways = self.counts.get(place.name)
        if ways is None or not ways.keys() <= zero_totals(place).keys():
            return False
        return all(place.counts(label) for by_class in ways.values() for label in by_class)


def _definition(place: Place, at_bottom: bool) -> Definition:
    points = [list(point) for point in place.points]
    # The same corners are the same zone, wherever their list starts and whichever way round it goes.
    if isinstance(place, Zone):
        points = min(order[at:] + order[:at] for order in (points, points[::-1]) for at in range(len(points)))
    return {
        "points": points,
        "classes": place.classes and sorted(set(place.classes)),
        "anchor": "bottom" if at_bottom else "centre",
    }
