"""Working out which of the detections in a picture's tiles are one object.

1. Two views are compared only where they overlap, since that is all that both can see.
2. The most alike pairs are linked first, and an object takes at most one detection from each view. So whatever the
   model told apart in one tile stays apart.
3. An object is the best detection that saw all of it, or the union of its pieces.
"""

from collections.abc import Iterator
from itertools import pairwise, permutations

import numpy as np

from foveate.arrays import Bitmap, Floats, Ints
from foveate.ops.assignment import assign
from foveate.ops.masks import Masks, cropped, masks_from_placed
from foveate.ops.overlap import box_cover, box_iou, mask_iou
from foveate.ops.tiles import Tiling

_EDGE = 0.01  # of a tile's side: a box that ends this near a seam is taken to be cut by it
_SAME = np.array([0.5, 0.3, 0.15])  # the IoU that makes two one object, by how many of them are cut
_SAME_ACROSS_CLASSES = 0.7  # for a piece, which is easily taken for something else
_UNLIKE = 0.1  # the IoU whose likeness is 0
_SAME_CLASS = 2  # what having the same class adds to a likeness
_SAME_MASK = 2  # what having the same mask adds
_NEARLY_ALL = 0.8  # of a box
_OUTWARD = np.array([-1, -1, 1, 1], np.float32)  # the way in which each of x1, y1, x2 and y2 grows a box


class Seams:
    """The detections of all of a picture's views, in the picture's pixels. `counts` says how many each view gave.

    Without `class_ids`, classes make no difference.
    """

    def __init__(
        self,
        tiling: Tiling,
        counts: list[int],
        xyxy: Floats,
        scores: Floats,
        class_ids: Ints | None,
        masks: Masks | None,
    ) -> None:
        self._tiling = tiling
        self._xyxy = xyxy
        self._scores = scores
        self._masks = masks
        self._class_ids = np.zeros(len(xyxy), np.int64) if class_ids is None else class_ids
        self._views = np.repeat(np.arange(len(counts)), counts)  # of each detection
        self._windows = np.array(tiling.windows, np.float32)  # of each view
        self._by_view = [np.arange(start, end) for start, end in pairwise(np.cumsum([0, *counts]))]
        self._margin = max(_EDGE * float(self._windows[0, 2:].max()), 2)
        self._cut_sides = self._cut_by(xyxy, self._views)
        self._cut = np.asarray(self._cut_sides.any(axis=1))
        self._drop_scraps()

    def objects(self) -> list[tuple[float, list[int]]]:
        """Return each object's score and the detections whose union it is. Both objects and parts come best first."""
        views = self._views.tolist()
        scores = self._scores.tolist()
        groups = {at: [at] for found in self._by_view for at in found.tolist()}
        links = (link for pair in self._tiling.neighbours for link in self._links(*pair))
        for _, one, other in sorted(links, reverse=True):
            ours, theirs = groups[one], groups[other]
            if {views[at] for at in ours}.isdisjoint(views[at] for at in theirs):
                ours += theirs
                groups.update(dict.fromkeys(theirs, ours))
        ranked = (sorted(group, key=lambda at: -scores[at]) for first, group in groups.items() if group[0] == first)
        objects = [(scores[group[0]], parts) for group in ranked if (parts := self._parts(group))]
        return sorted(objects, key=lambda found: -found[0])

    def _cut_by(self, xyxy: Floats, views: Ints | int) -> Bitmap:
        """Return (N, 4): which sides of each box reach a seam of the view, or go past it."""
        windows = self._windows[views]
        cut: Bitmap = ((windows - xyxy) * _OUTWARD < self._margin) & (windows != self._windows[-1])
        return cut

    def _drop_scraps(self) -> None:
        """Drop each cut piece that lies well inside another tile, since that tile saw it, and more of it."""
        for pair in (pair for pair in self._tiling.neighbours if self._tiling.whole not in pair):
            for view, other in permutations(pair):
                found = self._by_view[view]
                if self._cut[found].any():
                    self._by_view[view] = found[~self._cut[found] | self._cut_by(self._xyxy[found], other).any(axis=1)]

    def _links(self, view: int, other_view: int) -> Iterator[tuple[float, int, int]]:
        """Yield the likeness and the two detections of each pair that two views take for one object."""
        ones, others = self._by_view[view], self._by_view[other_view]
        if not (len(ones) and len(others)):
            return
        shared = _clipped(self._windows[view], self._windows[other_view])
        ious = box_iou(_clipped(self._xyxy[ones], shared), _clipped(self._xyxy[others], shared))
        cuts = self._cut[ones, None].astype(int) + self._cut[others]
        same_class = self._class_ids[ones, None] == self._class_ids[others]
        possible = ious > np.where(same_class, _SAME[cuts], np.where(cuts > 0, _SAME_ACROSS_CLASSES, np.inf))
        rows, columns = possible.nonzero()
        likeness = np.zeros(ious.shape)
        # Logarithms favour two fair pairs over a good and a poor one, which keeps slanting neighbours in order.
        likeness[possible] = np.log(ious[possible] / _UNLIKE) + _SAME_CLASS * same_class[possible]
        if min(len(set(rows)), len(set(columns))) < len(rows):  # some detection has more than one possible partner
            if self._masks is not None:  # only they tell apart neighbours whose boxes are much the same
                shown = (_cropped(self._masks[chosen], shared) for chosen in (ones[rows], others[columns]))
                likeness[possible] += _SAME_MASK * mask_iou(*shown)
            rows, columns = assign(likeness)
        yield from zip(likeness[rows, columns].tolist(), ones[rows].tolist(), others[columns].tolist(), strict=True)

    def _parts(self, group: list[int]) -> list[int]:
        """Return which of an object's detections, given best first, make up its box and mask. A mistake has none."""
        if len(group) == 1 and not self._cut[group[0]]:
            return [] if self._views[group[0]] == self._tiling.whole and self._overruled(group[0]) else group
        extent = union(self._xyxy[group])
        saw_all = (~self._cut[group] & ~self._cut_by(extent, self._views[group]).any(axis=1)).tolist()
        pieces = [at for at in group if self._views[at] != self._tiling.whole]
        if any(saw_all[index] for index, at in enumerate(group) if at in pieces):
            return [group[saw_all.index(True)]]
        outermost = (self._xyxy[pieces] * _OUTWARD).argmax(axis=0)
        complete = not self._cut_sides[pieces][outermost, range(4)].any()
        if overview := [at for at in group if at not in pieces]:
            agree = box_iou(union(self._xyxy[pieces])[None], self._xyxy[overview]).item() > _NEARLY_ALL
            return pieces if complete and agree else overview  # the pieces are sharper
        return pieces if complete or not self._within_large(extent, self._class_ids[group[0]]) else []

    def _within_large(self, box: Floats, class_id: int) -> bool:
        """Return whether a box lies inside an object of its class that the whole picture showed."""
        large = self._by_view[self._tiling.whole]
        return bool((box_cover(box[None], self._xyxy[large[self._class_ids[large] == class_id]]) > _NEARLY_ALL).any())

    def _overruled(self, at: int) -> bool:
        """Return whether a tile had a closer look at all of this box, and is surer of something else there.

        Shrunk to fit the network, a huddle of small objects is easily taken for one.
        """
        box = self._xyxy[at]
        tiles = np.arange(self._tiling.whole)
        for view in tiles[~self._cut_by(box, tiles).any(axis=1)]:
            found = self._by_view[view]
            if box_iou(box[None], self._xyxy[found[self._scores[found] > self._scores[at]]]).any():
                return True
        return False


def union(xyxy: Floats) -> Floats:
    """Return the least box that holds all of (N, 4) boxes."""
    return np.concatenate([xyxy[:, :2].min(axis=0), xyxy[:, 2:].max(axis=0)])


def _clipped(xyxy: Floats, window: Floats) -> Floats:
    return np.minimum(np.maximum(xyxy, window[[0, 1, 0, 1]]), window[[2, 3, 2, 3]])


def _cropped(masks: Masks, window: Floats) -> Masks:
    edges = window.astype(int).tolist()
    return masks_from_placed([cropped(placed, edges) for placed in masks.placed()], masks.size)
