"""Heads that were cut off before their decoding: only the cells that pass the threshold are ever decoded."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from foveate.arrays import Floats, Ints
from foveate.heads.maps import BOXES, PROTOTYPES, SCORES, DenseMap, FeatureMap
from foveate.ops.decoding import anchor_boxes, distance_boxes, logit_floor, sigmoid
from foveate.spec import HeadLayout


@dataclass(frozen=True)
class _Level:
    stride: int
    first_cell: int
    logits: Floats  # (anchors, height, width, classes), with the objectness in front if there is one
    boxes: FeatureMap
    extras: FeatureMap | None
    anchors: Floats | None


class RawHeads:
    """One picture's maps: `tensors` are those that the trunk gave, and `lazy` are those yet to be worked out.

    Where the layout has extras, they come from the maps of `extras_role`, through the task's `decode_extras`.
    """

    ranked = False

    def __init__(
        self,
        layout: HeadLayout,
        tensors: Mapping[str, Floats],
        lazy: Mapping[str, FeatureMap],
        extras_role: str,
        decode_extras: Callable[[Floats, Ints, Ints, int], Floats],
    ) -> None:
        maps = {name: DenseMap(values) for name, values in tensors.items()} | dict(lazy)
        self.prototypes = maps.get(PROTOTYPES)
        self._layout = layout
        self._decode_extras = decode_extras
        self._levels: list[_Level] = []
        first_cell = 0
        for number, stride in enumerate(layout.strides):
            values = tensors[f"{SCORES}{number}"]
            if layout.objectness:
                level = _anchored_level(stride, first_cell, values, layout, number)
            else:
                extras = maps[f"{extras_role}{number}"] if layout.masks else None
                level = _Level(stride, first_cell, values[None], maps[f"{BOXES}{number}"], extras, None)
            self._levels.append(level)
            first_cell += level.logits[..., 0].size

    def scores(self, conf: float) -> tuple[Ints, Floats]:
        floor = logit_floor(conf)
        objectness = self._layout.objectness
        cells = []
        logits = []
        for level in self._levels:
            gates = level.logits[..., :1] if objectness else level.logits  # a score can't exceed its objectness
            passed = np.zeros(gates.shape[:3], bool)
            # One flat comparison is several times faster than a maximum over each cell's classes.
            passed.reshape(-1)[np.flatnonzero(~(gates < floor)) // gates.shape[3]] = True
            cells.append(np.flatnonzero(passed) + level.first_cell)
            logits.append(level.logits[passed])
        scores = sigmoid(np.concatenate(logits))
        return np.concatenate(cells), scores[:, 1:] * scores[:, :1] if objectness else scores

    def boxes(self, cells: Ints) -> Floats:
        xyxy = np.empty((len(cells), 4), np.float32)
        for level, here, anchors, rows, columns in self._by_level(cells):
            raw = _read(level.boxes, anchors, rows, columns)
            cells_xy = np.stack([columns, rows], axis=1).astype(np.float32)
            if level.anchors is None:
                xyxy[here] = distance_boxes(raw, cells_xy, level.stride, self._layout.dfl_bins)
            else:
                xyxy[here] = anchor_boxes(raw, cells_xy, level.stride, level.anchors[anchors])
        return xyxy

    def extras(self, cells: Ints) -> Floats:
        values = np.empty((len(cells), self._layout.masks), np.float32)
        for level, here, anchors, rows, columns in self._by_level(cells):
            if level.extras is not None:
                raw = _read(level.extras, anchors, rows, columns)
                values[here] = self._decode_extras(raw, rows, columns, level.stride)
        return values

    def objectness(self, cells: Ints) -> Floats:
        values = np.ones(len(cells), np.float32)
        if self._layout.objectness:
            for level, here, anchors, rows, columns in self._by_level(cells):
                values[here] = sigmoid(level.logits[anchors, rows, columns, 0])
        return values

    def _by_level(self, cells: Ints) -> Iterator[tuple[_Level, Ints, Ints, Ints, Ints]]:
        """Yield each level that has some of `cells`, with their positions in `cells`, anchors, rows and columns."""
        numbers = np.searchsorted([level.first_cell for level in self._levels], cells, side="right") - 1
        for number, level in enumerate(self._levels):
            here = np.flatnonzero(numbers == number)
            if len(here):
                anchors, rows, columns = np.unravel_index(cells[here] - level.first_cell, level.logits.shape[:3])
                yield level, here, anchors, rows, columns


def _anchored_level(stride: int, first_cell: int, values: Floats, layout: HeadLayout, number: int) -> _Level:
    """Take apart a map that holds the box, objectness, classes and extras of each anchor in turn."""
    anchors = np.array(layout.anchors[number], np.float32)
    values = values.reshape(*values.shape[:2], len(anchors), -1)
    first_extra = 5 + layout.classes
    logits = values[..., 4:first_extra].transpose(2, 0, 1, 3)
    return _Level(stride, first_cell, logits, DenseMap(values[..., :4]), DenseMap(values[..., first_extra:]), anchors)


def _read(source: FeatureMap, anchors: Ints, rows: Ints, columns: Ints) -> Floats:
    """Return the (N, channels) values of some cells, each for its own anchor if the map has anchors."""
    values = source.at(rows, columns)
    return values if values.ndim == 2 else values[np.arange(len(anchors)), anchors]
