"""Feature maps that are read a few cells or windows at a time."""

from dataclasses import dataclass
from typing import Protocol

from foveate.arrays import Floats, Ints, Size

# The names under which a specialised network gives its outputs.
PREDICTIONS = "predictions"  # of a graph that runs whole
PROTOTYPES = "prototypes"
# The roles of raw heads. Each has a map for every level, whose name ends in the level's number.
SCORES = "scores"
BOXES = "boxes"
COEFFICIENTS = "coefficients"


class FeatureMap(Protocol):
    @property
    def size(self) -> Size: ...

    def at(self, rows: Ints, columns: Ints) -> Floats:
        """Return the (N, channels) values of one or more cells."""

    def windows(self, windows: Ints) -> list[Floats]:
        """Return the (height, width, channels) patch in each of (N, 4) windows: x1, y1, x2, y2, inside the map."""


@dataclass(frozen=True)
class DenseMap:
    """A map that has been worked out everywhere."""

    values: Floats  # (height, width, channels)

    @property
    def size(self) -> Size:
        return self.values.shape[0], self.values.shape[1]

    def at(self, rows: Ints, columns: Ints) -> Floats:
        return self.values[rows, columns]

    def windows(self, windows: Ints) -> list[Floats]:
        return [self.values[y1:y2, x1:x2] for x1, y1, x2, y2 in windows.tolist()]
