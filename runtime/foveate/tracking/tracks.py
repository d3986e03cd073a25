"""What a tracker knows of each object, as one table, and the rules for when a track is real and when it has ended."""

import numpy as np

from foveate.arrays import Array, Bitmap, Ints
from foveate.results import Detections
from foveate.tracking import motion

PROVEN = 0.8  # the sum of squared scores with which a track is reported

_LEAST_PROOF = 0.27  # from any strong detection, so that three are always enough
_SLOW_STEP = 0.3  # seconds between frames at which a detection proves twice as much, since there are so few
_MOST_VOTES = 5.0  # so that a wrong class is outvoted soon, however long it has stood
_LEAST_SUPPORT = 0.25
_SUPPORT_SPAN = 1.5  # times a track's patience: how far back its support looks
_WAKING = 0.25  # of the way from the threshold to 1: the score that a track needs once it has lost its support
_TRUST = 0.25  # seconds of patience for each second that an object has stood still
_MOST_PATIENCE = 30.0  # seconds
_SAME_SPOT = 0.75  # the share of the smaller box that lies in the larger

TRACK = np.dtype(
    [
        ("id", np.int64),  # 0 until it is first proven
        ("proof", float),
        ("support", float),  # the share of its recent detections that were strong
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
    """Say for how many seconds each track may be missing.

    Whatever leaves is seen to move first, so one that vanishes from where it has long stood is likely hidden.
    """
    seconds: Array = np.maximum(np.minimum(_TRUST * tracks["still"], _MOST_PATIENCE), patience)
    return seconds


def weigh(tracks: Array, scores: Array, thresholds: Array, step: float, patience: float) -> None:
    """Update the proof and support of tracks that have each been seen, with these scores and thresholds.

    A track that is kept going mostly by weak scores loses its proof. It still takes its object's detections, so that
    they start no new track, and it is reported again, under the same id, only when they are clearly strong.
    """
    strong = scores > thresholds
    is_dormant = tracks["support"] < _LEAST_SUPPORT
    share = np.minimum(step / (_SUPPORT_SPAN * patience_of(tracks, patience)), 1)
    support = tracks["support"] + share * (strong - tracks["support"])
    proof = tracks["proof"] + _proof(scores, strong, step)
    if is_dormant.any():
        is_clear = scores > thresholds + _WAKING * (1 - thresholds)
        proof[is_dormant & ~is_clear] = 0
        support[is_dormant] = proof[is_dormant] >= PROVEN
    tracks["proof"] = np.where(is_dormant | (support >= _LEAST_SUPPORT), np.minimum(proof, PROVEN), 0)
    tracks["support"] = support


def vote(tracks: Array, scores: Array, class_ids: Ints) -> None:
    """Update the class of tracks that have each been seen."""
    votes = tracks["votes"] + np.where(class_ids == tracks["class_id"], scores, -scores)
    tracks["votes"] = np.minimum(abs(votes), _MOST_VOTES)
    tracks["class_id"] = np.where(votes < 0, class_ids, tracks["class_id"])


def note_stillness(tracks: Array, steps: Array) -> None:
    """Add (N,) seconds to the stillness of tracks that are at their spots. A box that is cut short has not moved."""
    boxes = tracks["xyxy"]
    spots = tracks["spot"]
    shared = np.maximum(np.minimum(boxes[:, 2:], spots[:, 2:]) - np.maximum(boxes[:, :2], spots[:, :2]), 0)
    smaller = np.minimum(boxes[:, 2:] - boxes[:, :2], spots[:, 2:] - spots[:, :2])
    stands = shared[:, 0] * shared[:, 1] > _SAME_SPOT * smaller[:, 0] * smaller[:, 1]
    tracks["still"] = (tracks["still"] + steps) * stands
    tracks["heading"] = np.where(stands[:, None], tracks["heading"], motion.centres(boxes - spots))
    tracks["spot"] = np.where(stands[:, None], spots, boxes)


def _proof(scores: Array, strong: Bitmap, step: float) -> Array:
    weight = min(max(2 * step / _SLOW_STEP, 1), 2)
    proof: Array = np.maximum(weight * scores * scores, _LEAST_PROOF * strong)
    return proof
