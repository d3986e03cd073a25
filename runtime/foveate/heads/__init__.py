"""One picture's head outputs behind one interface, whether they are raw or decoded, lazy or dense."""

from typing import Protocol, TypeAlias

from foveate.arrays import Floats, Ints
from foveate.heads.maps import FeatureMap

Outputs: TypeAlias = dict[str, Floats]  # one picture's, by our names; all but the predictions are channels-last maps


class Heads(Protocol):
    """What a network says of the objects in one picture.

    Cells are numbered as in the family's usual output: by level, then anchor, row and column.
    """

    @property
    def ranked(self) -> bool:
        """Whether the cells are only an NMS-free head's best rows, which don't say where they came from."""

    @property
    def prototypes(self) -> FeatureMap | None:
        """The maps that masks are made of, if the network gives any."""

    def scores(self, conf: float) -> tuple[Ints, Floats]:
        """Return at least every cell with a score above `conf` or NaN, in order, and their (N, classes) scores."""

    def boxes(self, cells: Ints) -> Floats:
        """Return the cells' (N, 4) xyxy boxes, in network pixels."""

    def extras(self, cells: Ints) -> Floats:
        """Return the (N, extras) values that follow the cells' scores, such as mask coefficients."""

    def objectness(self, cells: Ints) -> Floats:
        """Return the cells' (N,) objectness, which is 1 for a head that has none."""
