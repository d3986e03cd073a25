"""What a counter reports."""

from dataclasses import dataclass
from typing import Any, Literal

from foveate.tracking.places import Direction


@dataclass(frozen=True)
class Event:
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
        """Give it as plain data, as in a JSON line."""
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
