"""What a tracker knows of each object, as one table, and the rules for when a track is real and when it has ended."""

import numpy as np

from foveate.arrays import Array, Bitmap, Ints
from foveate.results import Detections
from foveate.tracking import motion

SETTLED = 1.0  # seconds of stillness
PROVEN = 0.8  # the sum of squared scores with which a track is reported

_LEAST_PROOF = 0.27  # from any strong detection, so that three are always enough
_SLOW_STEP = 0.3  # seconds between frames at which a detection proves twice as much, since there are so few
_TOO_SLOW_STEP = 0.7  # beyond this, the second sight of a fast object is too likely to be of the next one
_MOST_VOTES = 5.0  # so that a wrong class is outvoted soon, however long it has stood
_FADING_SUPPORT = 0.25
_RETURNING_SUPPORT = 0.6
_SUPPORT_SPAN = 1.5  # times a track's patience: how far back its support looks
_MOVING_SPAN = 6.0  # likewise for one that moves, since what is mistaken for an object mostly stands still
_CLEARLY_STRONG = 0.25  # of the way from the threshold to 1
_HELD_FADED = 8.0  # times its patience
_TRUST = 0.25  # seconds of patience for each second that an object has stood still
_MOST_PATIENCE = 30.0  # seconds
_SAME_SPOT = 0.75  # the share of the smaller box that lies in the larger

TRACK = np.dtype(
    [
        ("id", np.int64),  # 0 until it is first proven
        ("proof", float),
        ("support", float),  # the share of its recent detections that were strong
        ("faded", float),  # watched seconds since it lost its support, or 0 while it has that
        ("class_id", np.int64),
        ("votes", float),  # the scores for that class, less those for others
        ("seen", float),  # by the clock's `now`
        ("missing", float),  # watched seconds since then
        ("still", float),  # watched seconds for which it had stood at its spot
        ("spot", float, 4),  # xyxy, where it came to rest
        ("heading", float, 2),  # in pixels, from the spot before that; 0 if it has never moved
        ("xyxy", float, 4),  # when it was seen
        ("motion", float, (5, 4)),  # likewise
    ]
)


def begin(found: Detections, now: float, step: float) -> Array:
    """Make a track for each of these strong detections. `step` is the seconds since the last frame."""
    tracks = np.zeros(len(found), TRACK)
    tracks["proof"] = _proof(found.scores, np.ones(len(found), bool), step)
    tracks["support"] = 1
    tracks["class_id"] = found.class_ids
    tracks["votes"] = found.scores
    tracks["seen"] = now
    tracks["spot"] = tracks["xyxy"] = found.xyxy
    tracks["motion"] = motion.start(found.xyxy)
    return tracks


def patience_of(tracks: Array, patience: float) -> Array:
    """Return for how many seconds each track may be missing.

    Whatever leaves is seen to move first, so one that vanishes from where it has long stood is likely hidden.
    """
    seconds: Array = np.maximum(np.minimum(_TRUST * tracks["still"], _MOST_PATIENCE), patience)
    return seconds


def weigh(tracks: Array, scores: Array, thresholds: Array, step: float, patience: float) -> None:
    """Update the proof and support of tracks that have each been seen, with these scores and thresholds.

    A track that is kept going mostly by weak scores fades: it is not reported, but still takes its object's detections,
    so that they start no new track. It returns when they are mostly strong again, or soon if they are clearly so.
    """
    strong = scores > thresholds
    span = np.where(tracks["still"] >= SETTLED, _SUPPORT_SPAN * patience_of(tracks, patience), _MOVING_SPAN * patience)
    has_faded = tracks["faded"] > 0
    span[has_faded] = _SUPPORT_SPAN * patience
    tracks["support"] += np.minimum(step / span, 1) * (strong - tracks["support"])
    tracks["proof"] = np.minimum(tracks["proof"] + _proof(scores, strong, step), PROVEN)

    fades = ~has_faded & (tracks["support"] < _FADING_SUPPORT)
    if (fades | has_faded).any():
        is_clear = scores > thresholds + _CLEARLY_STRONG * (1 - thresholds)
        tracks["proof"][fades | (has_faded & ~is_clear)] = 0
        returns = has_faded & ((tracks["proof"] >= PROVEN) | (tracks["support"] > _RETURNING_SUPPORT))
        tracks["proof"][returns] = PROVEN
        tracks["support"][returns] = 1
        tracks["faded"] = np.where((fades | has_faded) & ~returns, tracks["faded"] + step, 0)


def are_hidden(tracks: Array, patience: float) -> Bitmap:
    """Tell which tracks are not reported now, but may well still be there: those missing, and those lately faded."""
    is_held = tracks["faded"] <= _HELD_FADED * patience_of(tracks, patience)
    hidden: Bitmap = ((tracks["missing"] > 0) | (tracks["faded"] > 0)) & is_held
    return hidden


def vote(tracks: Array, scores: Array, class_ids: Ints) -> None:
    """Update the class of tracks that have each been seen."""
    votes = tracks["votes"] + np.where(class_ids == tracks["class_id"], scores, -scores)
    tracks["votes"] = np.minimum(abs(votes), _MOST_VOTES)
    tracks["class_id"] = np.where(votes < 0, class_ids, tracks["class_id"])


def note_stillness(tracks: Array, step: float, strong: Bitmap) -> None:
    """Add to the stillness of tracks that are at their spots. A box that is cut short has not moved.

    Only strong detections earn a track more patience. Weak ones only show that it has settled.
    """
    # Each coordinate becomes a contiguous row, on which numpy is much quicker.
    boxes = tracks["xyxy"].T.copy()
    spots = tracks["spot"].T.copy()
    shared = np.maximum(np.minimum(boxes[2:], spots[2:]) - np.maximum(boxes[:2], spots[:2]), 0)
    smaller = np.minimum(boxes[2:] - boxes[:2], spots[2:] - spots[:2])
    stands = shared[0] * shared[1] > _SAME_SPOT * smaller[0] * smaller[1]
    earns = strong | (tracks["still"] < SETTLED)
    tracks["still"] = np.where(stands, tracks["still"] + step * earns, 0)
    moves = boxes - spots
    tracks["heading"] = np.where(stands, tracks["heading"].T, (moves[:2] + moves[2:]) / 2).T
    tracks["spot"] = np.where(stands, spots, boxes).T


def _proof(scores: Array, strong: Bitmap, step: float) -> Array:
    """Return what each detection adds to its track's proof."""
    weight = min(max(2 * step / _SLOW_STEP, 1), 2) if step < _TOO_SLOW_STEP else 1
    proof: Array = np.maximum(weight * scores * scores, _LEAST_PROOF * strong)
    return proof
