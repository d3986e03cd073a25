"""Maps that are worked out only where they are read."""

import math
from dataclasses import dataclass

import numpy as np

from foveate.arrays import Floats, Ints, Size
from foveate.backends import Session
from foveate.graph.plan import INSIDE, VALUES, WINDOWS, Branch

# Costs are counted in multiplies. These two sit in a broad optimum timed on x86; they affect speed, never results.
_CALL_COST = 2e7  # what one more run of a session costs
_BATCH_PENALTY = 2  # how much less efficient a batch of tiny windows is than one large window

Window = tuple[int, int, int, int]  # x1, y1, x2, y2 in the map's cells


@dataclass(eq=False)
class LazyMap:
    """A `FeatureMap` that runs its branch on just the parts of one picture's features that are asked for."""

    branch: Branch
    session: Session
    features: Floats  # (height, width, channels)

    @property
    def size(self) -> Size:
        return self.features.shape[0] * self.branch.scale, self.features.shape[1] * self.branch.scale

    def at(self, rows: Ints, columns: Ints) -> Floats:
        """Return the cells' values, from a small window for each or, for a crowd, from one window round them all."""
        around = int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1
        if len(rows) * self._cost((0, 0, 1, 1)) * _BATCH_PENALTY >= self._cost(around):
            return self._patch(around)[rows - around[1], columns - around[0]]
        tops, down = np.divmod(rows - self.branch.halo, self.branch.scale)
        lefts, across = np.divmod(columns - self.branch.halo, self.branch.scale)
        side = 2 * self.branch.halo // self.branch.scale + 1
        return self._run(tops, lefts, side, side)[np.arange(len(rows)), down, across]

    def windows(self, windows: Ints) -> list[Floats]:
        wanted: list[Window] = [(x1, y1, x2, y2) for x1, y1, x2, y2 in windows.tolist()]
        patches: dict[int, Floats] = {}
        for group, members in self._merge(wanted).items():
            values = self._patch(group)
            left, top, _, _ = group
            for member in members:
                x1, y1, x2, y2 = wanted[member]
                patches[member] = values[y1 - top : y2 - top, x1 - left : x2 - left]
        return [patches[member] for member in range(len(wanted))]

    def _merge(self, windows: list[Window]) -> dict[Window, list[int]]:
        """Join windows wherever their union is cheaper than running them apart, and return each union's members."""
        if not windows:
            return {}
        everything = _union(*windows)
        budget = self._cost(everything) + _CALL_COST
        spent = 0.0
        groups: dict[Window, list[int]] = {}
        for member, window in sorted(enumerate(windows), key=lambda item: -self._cost(item[1])):
            members = [member]
            union = window
            while (partner := self._best_partner(union, groups)) is not None:
                spent -= self._cost(partner) + _CALL_COST
                union = _union(union, partner)
                members = groups.pop(partner) + members
            groups[union] = members
            spent += self._cost(union) + _CALL_COST
            if spent > budget:
                return {everything: list(range(len(windows)))}
        return groups

    def _best_partner(self, window: Window, groups: dict[Window, list[int]]) -> Window | None:
        """Return the group that `window` adds least to, unless it is cheaper to run it alone."""
        alone = self._cost(window) + _CALL_COST
        extra = {group: self._cost(_union(window, group)) - self._cost(group) for group in groups}
        return min((group for group in groups if extra[group] < alone), key=extra.__getitem__, default=None)

    def _cost(self, window: Window) -> float:
        """Return how many multiplies it takes to work out a window, with its halo."""
        branch = self.branch
        margin = 2 * branch.halo / branch.scale - branch.shrink
        width = (window[2] - window[0]) / branch.scale
        height = (window[3] - window[1]) / branch.scale
        return branch.multiplies * (width + margin) * (height + margin)

    def _patch(self, window: Window) -> Floats:
        """Return the values in one window, from the feature cells that cover it and its halo."""
        x1, y1, x2, y2 = window
        top, down = divmod(y1 - self.branch.halo, self.branch.scale)
        left, across = divmod(x1 - self.branch.halo, self.branch.scale)
        bottom = math.ceil((y2 + self.branch.halo) / self.branch.scale)
        right = math.ceil((x2 + self.branch.halo) / self.branch.scale)
        values = self._run(np.array([top]), np.array([left]), bottom - top, right - left)
        return values[0, down : down + y2 - y1, across : across + x2 - x1]

    def _run(self, tops: Ints, lefts: Ints, height: int, width: int) -> Floats:
        """Return the branch's output for windows of the features, which may reach past their edges."""
        map_height, map_width, channels = self.features.shape
        rows = (tops[:, None] + np.arange(height))[:, :, None]
        columns = (lefts[:, None] + np.arange(width))[:, None, :]
        inside = ((rows >= 0) & (rows < map_height)) & ((columns >= 0) & (columns < map_width))
        windows = self.features.reshape(-1, channels).take(rows * map_width + columns, axis=0, mode="clip")
        windows[~inside] = 0
        values = self.session.run({WINDOWS: windows, INSIDE: inside[:, None].astype(np.float32)})[VALUES]
        out_height, out_width = (side * self.branch.scale - 2 * self.branch.halo for side in (height, width))
        return values.reshape(len(tops), out_height, out_width, -1)


def _union(*windows: Window) -> Window:
    x1, y1, x2, y2 = zip(*windows, strict=True)
    return min(x1), min(y1), max(x2), max(y2)
