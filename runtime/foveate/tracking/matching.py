"""Deciding which detection belongs to which track."""

import numpy as np

from foveate.arrays import Array, Bitmap, Ints, Size
from foveate.ops.assignment import assign
from foveate.ops.overlap import box_cover, box_iou
from foveate.results import Detections
from foveate.tracking import motion
from foveate.tracking.tracks import PROVEN, SETTLED

# In the units of `motion.surprise`: the most that a match may cost, and what adds to its cost.
_STRONG_LIMIT = 3.0
_WEAK_LIMIT = 0.0
_OTHER_CLASS = 2.0
_DOUBTFUL = 3.0  # for a track that is unproven, was missed in the last frame, or has long been unseen

_LONG_UNSEEN = 1.0  # seconds
_LONGEST_GUESS = 15.0  # seconds after which an object's motion says nothing of where it is
_SAME_PLACE_IOU = 0.45
_RECOVERY_IOU = 0.2
_RECOVERY_IOU_ACROSS_CLASSES = 0.6
_LOST_AFTER = 0.3  # seconds
_NEAR = 2.0  # box sizes
_MOST_DOUBT = 2.5  # more box sizes, for an object whose motion is little known
_MOST_RESIZED = 2.0
_NEAR_SCORE = 0.4  # a looser match needs a surer detection
_CROWDED_IOU = 0.4

_DUPLICATE_IOU = 0.7
_NESTED_COVER = 0.85
_NESTED_IOU = 0.45
_SAME_SIDE = 0.12  # of the larger box's size


class Matching:
    """One frame's pairing of tracks with detections. Each stage takes what those before it left.

    `owners` has each detection's row among the tracks, or -1. `expected` has each track's motion as of this frame.
    """

    def __init__(self, tracks: Array, found: Detections, strong: Bitmap, now: float) -> None:
        self._tracks = tracks
        self._found = found
        self._strong = strong
        self._unseen = now - tracks["seen"]
        self._can_guess = self._unseen <= _LONGEST_GUESS
        self._is_at_edge = np.zeros(len(tracks), bool)
        self._free = np.ones(len(tracks), bool)
        self._other_class = tracks["class_id"][:, None] != found.class_ids
        self.owners = np.full(len(found), -1)
        self.expected = motion.predict(tracks["motion"], np.minimum(self._unseen, _LONGEST_GUESS))

    def rule_out_departed(self, frame_size: Size) -> None:
        """Make no guesses for what was heading out of the frame, so that a newcomer there is not taken for it."""
        centres = self.expected[:, 0, :2]
        room = np.minimum(centres, frame_size[::-1] - centres)
        self._is_at_edge = (room < self.expected[:, 0, 2:] / 2).any(axis=1)
        self._can_guess &= ~((room < 0).any(axis=1) & (self._unseen > _LOST_AFTER))

    def by_exact_guess(self) -> None:
        """Find tracks just where they were, or just where a steady speed has taken them.

        After a gap, anything might be within a track's reach. These two cases are the usual ones, and the surest.
        """
        tracks = self._tracks
        boxes = self._found.xyxy
        is_settled = tracks["still"] >= SETTLED
        shifts = self.expected[:, 0, :2] - tracks["motion"][:, 0, :2]
        stopped = box_iou(np.where(is_settled[:, None], tracks["spot"], tracks["xyxy"]), boxes)
        steady = box_iou(tracks["xyxy"] + np.tile(shifts, 2), boxes) * (self._can_guess & ~is_settled)[:, None]
        may_match = is_settled[:, None] | (self._strong & ~self._other_class)
        gains = np.maximum(stopped, steady) * may_match - _SAME_PLACE_IOU
        self._pair(np.arange(len(tracks)), np.arange(len(boxes)), gains)
        columns = (self.owners >= 0).nonzero()[0]
        rows = self.owners[columns]
        self._restart(rows[stopped[rows, columns] >= steady[rows, columns]])

    def by_motion(self) -> None:
        """Find tracks where they were heading. Strong detections choose first and weak ones next, as in ByteTrack."""
        doubtful = (self._tracks["proof"] < PROVEN) | (self._tracks["missing"] > 0) | (self._unseen > _LONG_UNSEEN)
        costs = motion.surprise(self.expected, self._found.xyxy)
        costs += _OTHER_CLASS * self._other_class + _DOUBTFUL * doubtful[:, None]
        if self._unseen.max() > _LONG_UNSEEN:
            costs[self._behind()] = np.inf
        for wanted, limit in ((self._strong, _STRONG_LIMIT), (~self._strong, _WEAK_LIMIT)):
            rows, columns = self._unpaired(self._can_guess, wanted)
            if len(rows) and len(columns):
                self._pair(rows, columns, limit - costs.take(rows, 0).take(columns, 1))

    def by_last_place(self) -> None:
        """Find tracks where they were last seen, as OC-SORT does: they have stopped or turned."""
        rows, columns = self._unpaired(self._free, self._strong)
        if len(rows) and len(columns):
            boxes = self._found.xyxy[columns]
            overlaps = np.maximum(*(box_iou(self._tracks[field][rows], boxes) for field in ("xyxy", "spot")))
            least = np.where(self._unseen[rows, None] > _LONGEST_GUESS, _SAME_PLACE_IOU, _RECOVERY_IOU)
            least = np.where(self._other_class[rows][:, columns], _RECOVERY_IOU_ACROSS_CLASSES, least)
            self._restart(self._pair(rows, columns, overlaps - least))

    def by_nearness(self) -> None:
        """Give lost tracks the sure newcomers of their class nearby, since objects don't appear from nowhere."""
        is_lost = (self._tracks["id"] > 0) & (self._unseen > _LOST_AFTER) & self._can_guess & ~self._is_at_edge
        rows, columns = self._unpaired(is_lost, self._strong & (self._found.scores > _NEAR_SCORE))
        if len(rows) and len(columns):
            last = self._tracks["xyxy"][rows]
            boxes = self._found.xyxy[columns]
            # It may have kept going, or have stopped on the way.
            ahead = self.expected[rows, 0, :2]
            guesses = np.array([ahead, (motion.centres(last) + ahead) / 2])
            distances = np.linalg.norm(guesses[:, :, None] - motion.centres(boxes), axis=3).min(axis=0)
            doubt = np.minimum(motion.doubt(self.expected[rows]), _MOST_DOUBT)
            doubt[self._tracks["still"][rows] >= SETTLED] = 0
            smaller = np.minimum(_sizes(last)[:, None], _sizes(boxes))
            larger = np.maximum(_sizes(last)[:, None], _sizes(boxes))
            gains = (_NEAR + doubt[:, None] - distances / larger) * (larger < _MOST_RESIZED * smaller)
            is_alone = box_iou(boxes, self._found.xyxy[self.owners >= 0]).max(axis=1, initial=0) <= _CROWDED_IOU
            is_unlike = (self._other_class | self._behind())[rows][:, columns]
            self._restart(self._pair(rows, columns, gains * (is_alone & ~is_unlike)))

    def newcomers(self) -> Ints:
        """List the strong detections that have no track, except second boxes on an object that has a better one."""
        found = self._found
        columns = (self._strong & (self.owners < 0)).nonzero()[0]
        if not len(columns):
            return columns
        ranks = np.empty(len(found), np.int64)
        ranks[np.argsort(-found.scores, kind="stable")] = np.arange(len(found))
        is_ahead = (self.owners >= 0) | (ranks < ranks[columns, None])
        same_class = found.class_ids[columns, None] == found.class_ids
        has_twin = (_are_twins(found.xyxy[columns], found.xyxy, same_class) & is_ahead).any(axis=1)
        newcomers: Ints = columns[~has_twin]
        return newcomers

    def _behind(self) -> Bitmap:
        """Tell which detections lie well back along the way that each long unseen track came: (N, M).

        Such a one is most likely the next to come that way. Taking it for the track would count a crossing backwards.
        """
        last = self._tracks["xyxy"]
        headings = self._tracks["heading"]
        offsets = motion.centres(self._found.xyxy) - motion.centres(last)[:, None]
        one_size = _sizes(last) * np.linalg.norm(headings, axis=1)
        is_back: Bitmap = (offsets * headings[:, None]).sum(axis=2) < -one_size[:, None]
        is_back[self._unseen <= _LONG_UNSEEN] = False
        return is_back

    def _unpaired(self, tracks: Bitmap, detections: Bitmap) -> tuple[Ints, Ints]:
        """List the rows and columns, among these, that are not yet paired."""
        return (tracks & self._free).nonzero()[0], (detections & (self.owners < 0)).nonzero()[0]

    def _pair(self, rows: Ints, columns: Ints, gains: Array) -> Ints:
        """Make the best pairs, and return their tracks' rows."""
        chosen_rows, chosen_columns = assign(gains)
        paired = rows[chosen_rows]
        self.owners[columns[chosen_columns]] = paired
        self._free[paired] = False
        return paired

    def _restart(self, rows: Ints) -> None:
        """Forget the motion of tracks that were not found by it."""
        unseen = np.minimum(self._unseen[rows], _LONGEST_GUESS)
        self.expected[rows] = motion.predict(motion.start(self._tracks["xyxy"][rows]), unseen)


def _are_twins(a: Array, b: Array, same_class: Bitmap) -> Bitmap:
    """Tell which of (N, 4) and (M, 4) boxes are two on one object: (N, M).

    One may be nested in the other, as a cab's is in its lorry's. A child in front of an adult, or one parked car
    behind another, is much smaller and shares few sides.
    """
    overlaps = box_iou(a, b)
    is_nested = np.maximum(box_cover(a, b), box_cover(b, a).T) > _NESTED_COVER
    is_large = overlaps > _NESTED_IOU
    larger = np.tile(np.maximum((a[:, 2:] - a[:, :2])[:, None], b[:, 2:] - b[:, :2]), 2)
    is_flush = (abs(a[:, None] - b) < _SAME_SIDE * larger).sum(axis=2) >= 3
    are_alike = np.where(same_class, is_large | is_flush, is_large & is_flush)
    twins: Bitmap = (overlaps > _DUPLICATE_IOU) | (is_nested & are_alike)
    return twins


def _sizes(xyxy: Array) -> Array:
    """Return the side of a square as large as each box."""
    sizes: Array = np.sqrt((xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1))
    return sizes
