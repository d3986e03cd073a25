"""Giving each object an id that it keeps from frame to frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from foveate.arrays import Array, Ints, Size
from foveate.errors import OptionError
from foveate.options import Options, Overrides, checked_size, fraction, positive_number
from foveate.results import Detections
from foveate.results.classification import class_name
from foveate.tracking import motion, tracks
from foveate.tracking.clock import LONGEST_STEP, PATIENCE, USUAL_FPS, Clock
from foveate.tracking.matching import Matching

WEAKEST = 0.1  # the lowest score that can keep a track going

_AT_REST = 5.0  # seconds of stillness, after which an object is not worth saving often


def weak_thresholds(options: Options) -> Overrides:
    """Return the keywords that make a model with these options report weak detections too. See `Tracker`."""
    class_conf = {class_id: min(conf, WEAKEST) for class_id, conf in options.class_conf}
    return {"conf": min(options.conf, WEAKEST), "class_conf": class_conf}


@dataclass
class TrackerState:
    """All that a tracker remembers, as plain data. Classes go by name, so that it outlasts a change of model."""

    clock: Clock
    frame_size: Size | None
    labels: list[str]
    columns: dict[str, list[Any]]  # of `tracks.TRACK`


class Tracker:
    """Follows the objects of one stream. Each stream needs a tracker of its own.

    A detection that scores above `conf` (or its class's entry in `class_conf`, by id) can start a track. A weaker one
    can only continue one, which carries an object through blur and partial cover. So run the model with lower
    thresholds than usual, and give the tracker the usual ones. For a loaded model, that is:

        tracker = Tracker.for_options(model.options)
        tracked = tracker.update(model(image, **weak_thresholds(model.options)), time)

    A track ends when it has been looked for in vain for over `patience` seconds, or longer if it had stood still.
    """

    def __init__(
        self,
        fps: float = USUAL_FPS,
        *,
        conf: float = 0.25,
        class_conf: Mapping[int, float] | None = None,
        patience: float = PATIENCE,
    ) -> None:
        self._fps = positive_number("fps", fps)
        self._conf = fraction("conf", conf)
        self._patience = positive_number("patience", patience)
        self._class_conf = {key: fraction("class_conf", value) for key, value in (class_conf or {}).items()}
        if not all(isinstance(key, Integral) for key in self._class_conf):
            raise OptionError("A tracker's class_conf goes by class id. For names, use Tracker.for_options.")
        self.reset()

    @classmethod
    def for_options(cls, options: Options, fps: float = USUAL_FPS) -> "Tracker":
        """Make a tracker that starts tracks on the detections that a model with these options would report."""
        return cls(fps, conf=options.conf, class_conf=dict(options.class_conf))

    def reset(self) -> None:
        """Forget everything. Ids start from 1 again."""
        self.last_id = 0
        self._clock = Clock(1 / self._fps, LONGEST_STEP * self._patience)
        self._tracks: Array = np.empty(0, tracks.TRACK)
        self._names: tuple[str, ...] = ()
        self._frame_size: Size | None = None

    def update(self, detections: Detections, time: float | None = None, frame_size: Size | None = None) -> Detections:
        """Return the detections that belong to a track, with `track_ids`, and each with its track's usual class.

        `time` is seconds on any monotonic clock. Without it, frames are 1 / fps apart. With `frame_size`, which is
        (height, width), tracks outlast a change of resolution.
        """
        if not isinstance(detections, Detections):
            raise OptionError(f"Tracking needs a detector's Detections, not {type(detections).__name__}.")
        found = _valid(detections)
        is_first = self._clock.now < 0
        step = self._clock.tick(time)
        watched = min(step, self._clock.longest_step)
        self._follow_names(found.names)
        self._follow_size(frame_size)

        thresholds = self._thresholds(found)
        matching = self._match(found, found.scores > thresholds, after_gap=step > watched)
        self._tracks["missing"] += watched
        self._continue(matching, found, thresholds, watched)
        self._start(matching, found, watched, is_first)
        shown, rows = self._name_proven(matching.owners)
        ids = self._tracks["id"][rows]
        class_ids = self._tracks["class_id"][rows]
        self._end_missing()
        hidden_ids = frozenset(self._tracks["id"][tracks.are_hidden(self._tracks, self._patience)].tolist())
        return found[shown].replace(track_ids=ids, class_ids=class_ids, hidden_ids=hidden_ids)

    @property
    def is_at_rest(self) -> bool:
        """Whether every track has stood still for a while."""
        return bool((self._tracks["still"] >= _AT_REST).all())

    @property
    def is_in_doubt(self) -> bool:
        """Whether the tracker is waiting to see if something new is real, or if something missing has gone."""
        return bool(((self._tracks["id"] == 0) | (self._tracks["missing"] > 0)).any())

    def state(self) -> TrackerState:
        """Copy what the tracker remembers, for `resume`."""
        labels = [class_name(self._names, class_id) for class_id in self._tracks["class_id"].tolist()]
        columns = {name: self._tracks[name].round(6).tolist() for name in tracks.TRACK.names or ()}
        return TrackerState(replace(self._clock), self._frame_size, labels, columns)

    def resume(self, state: TrackerState) -> None:
        """Carry on from another tracker's state. Set `last_id` too."""
        self._clock = replace(self._clock, now=state.clock.now, origin=state.clock.origin)
        self._frame_size = state.frame_size
        self._names = tuple(state.labels)  # one for each track, until the next frame brings the model's own
        self._tracks = np.zeros(len(state.labels), tracks.TRACK)
        if state.labels:
            for name, column in state.columns.items():
                self._tracks[name] = column
            self._tracks["class_id"] = np.arange(len(state.labels))

    def _follow_names(self, names: tuple[str, ...]) -> None:
        """Renumber the tracks' classes if the model has changed. A class that it lacks gives way at the next vote."""
        if not names or names == self._names:
            return
        if self._names:
            numbers = {name: class_id for class_id, name in enumerate(names)}
            labels = [class_name(self._names, class_id) for class_id in self._tracks["class_id"].tolist()]
            self._tracks["class_id"] = [numbers.get(label, -1) for label in labels]
            self._tracks["votes"] *= self._tracks["class_id"] >= 0
        self._names = names

    def _follow_size(self, frame_size: Size | None) -> None:
        """Move the tracks if the resolution has changed."""
        if frame_size is None:
            return
        size = checked_size(frame_size)
        if self._frame_size not in (None, size):
            factors = np.tile(np.divide(size, self._frame_size)[::-1], 2)
            self._tracks["xyxy"] *= factors
            self._tracks["spot"] *= factors
            self._tracks["motion"][:, :2] *= factors  # the values and their rates; the covariance is relative
        self._frame_size = size

    def _thresholds(self, found: Detections) -> Array:
        """Return the score above which each detection is strong."""
        thresholds = np.full(len(found), self._conf, found.scores.dtype)
        for class_id, conf in self._class_conf.items():
            thresholds[found.class_ids == class_id] = conf
        return thresholds

    def _match(self, found: Detections, strong: Array, after_gap: bool) -> Matching:
        """Pair tracks with detections, the surest way first."""
        matching = Matching(self._tracks, found, strong, self._clock.now)
        if len(found) and len(self._tracks):
            if self._frame_size:
                matching.rule_out_departed(self._frame_size)
            if after_gap:
                matching.by_exact_guess()
            matching.by_motion()
            if (strong & (matching.owners < 0)).any():
                matching.by_last_place()
                matching.by_nearness()
        return matching

    def _continue(self, matching: Matching, found: Detections, thresholds: Array, step: float) -> None:
        """Update each track that some detection matches."""
        columns = (matching.owners >= 0).nonzero()[0]
        if not len(columns):
            return
        rows = matching.owners[columns]
        scores = found.scores[columns]
        seen = self._tracks.take(rows)
        seen["seen"] = self._clock.now
        seen["missing"] = 0
        seen["xyxy"] = found.xyxy[columns]
        seen["motion"] = motion.correct(matching.expected[rows], seen["xyxy"])
        tracks.note_stillness(seen, step, scores > thresholds[columns])
        tracks.weigh(seen, scores, thresholds[columns], step, self._patience)
        tracks.vote(seen, scores, found.class_ids[columns])
        self._tracks.put(rows, seen)

    def _start(self, matching: Matching, found: Detections, step: float, is_first: bool) -> None:
        """Add a track for each newcomer."""
        columns = matching.newcomers()
        if not len(columns):
            return
        new = tracks.begin(found[columns], self._clock.now, step)
        if is_first:  # in the first frame, or the only one, nothing has had the chance to prove itself
            new["proof"] = tracks.PROVEN
        matching.owners[columns] = len(self._tracks) + np.arange(len(new))
        self._tracks = np.concatenate([self._tracks, new])

    def _name_proven(self, owners: Ints) -> tuple[Ints, Ints]:
        """Give ids to the tracks that have earned them. Return the proven tracks' detections and rows."""
        is_proven = self._tracks["proof"] >= tracks.PROVEN
        for row in (is_proven & (self._tracks["id"] == 0)).nonzero()[0].tolist():
            self.last_id += 1
            self._tracks["id"][row] = self.last_id
        owned = (owners >= 0).nonzero()[0]
        shown = owned[is_proven[owners[owned]]]
        return shown, owners[shown]

    def _end_missing(self) -> None:
        """Forget the tracks that have been missing too long. One that never had an id gets no second chance."""
        patience = np.where(self._tracks["id"] > 0, tracks.patience_of(self._tracks, self._patience), 0)
        is_alive = self._tracks["missing"] <= patience
        if not is_alive.all():
            self._tracks = self._tracks[is_alive]


def _valid(found: Detections) -> Detections:
    """Keep the detections with a finite score and a box of some size."""
    with np.errstate(invalid="ignore"):
        widths = found.xyxy[:, 2] - found.xyxy[:, 0]
        heights = found.xyxy[:, 3] - found.xyxy[:, 1]
        is_valid = (np.minimum(widths, heights) > 0) & np.isfinite(np.maximum(widths, heights) + found.scores)
    return found if is_valid.all() else found[is_valid]
