"""A camera's tracker, counter and totals, which are saved as one and carry on through any interruption.

A reconnect, a reload and a restart are each only a gap between two frames: the same objects are looked for after it.
"""

import logging
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from foveate.options import Options
from foveate.results import Detections
from foveate.sinks.records import Record
from foveate.sources.feed import Position, Shot
from foveate.tracking import Counter, Event, Tracker
from foveate.tracking.counter import CounterState
from foveate.tracking.events import add_to_totals
from foveate.tracking.tracker import TrackerState
from foveate.watch.clock import is_plausible
from foveate.watch.config import CameraConfig
from foveate.watch.recordings import Recording, recognise
from foveate.watch.totals import Totals

_SPARE_IDS = 1000  # more than are given out between two saves, so that none is given again after a crash
_UNKNOWN_GAP = 5.0  # seconds that a restart is taken to have lasted, if the clock can't tell

log = logging.getLogger(__name__)


class Moment(NamedTuple):
    """When a frame was taken."""

    scene: float  # by the tracker's and the counter's time, which runs on from one process to the next
    unix: float
    position: Position | None


@dataclass
class Scene:
    """What was in a live camera's view at its last frame."""

    moment: Moment
    tracker: TrackerState
    counter: CounterState


@dataclass
class Memory:
    """What is saved beside a camera's totals. Its fields, and theirs, are part of the state's format."""

    last_id: int = 0
    scene: Scene | None = None
    recordings: list[Recording] = field(default_factory=list)


_TOTALS = TypeAdapter(Totals)
_MEMORY = TypeAdapter(Memory)


class Counting:
    """Takes one camera's tracks to events and totals, and saves them with its tracker. Call `configure` first."""

    def __init__(self, name: str, saved: dict[str, Any], recording_path: str | None) -> None:
        """`saved` is from `save`, or holds at least `since`. A camera that is live has no `recording_path`."""
        memory = _MEMORY.validate_python(saved)
        self.totals = _TOTALS.validate_python(saved)
        self.counter = Counter()
        self._name = name
        self.tracker = Tracker()
        self._last_id = self.tracker.last_id = memory.last_id
        self._recordings = memory.recordings
        self._recording: Recording | None = None
        self._moment: Moment | None = None
        self._offset: float | None = None  # from the feed's time to the scene's
        self._frame_index = -1
        self._left: list[Event] = []  # not yet reported
        if recording_path:
            self._recording = recognise(recording_path, memory.recordings, memory.last_id)
            self.tracker.last_id = self._recording.last_id
            if memory.scene:  # a recording has nothing to do with what a live camera of that name last saw
                self._left = Counter().resume(memory.scene.counter, kept=())
        elif memory.scene:
            self._moment = memory.scene.moment
            self.tracker.resume(memory.scene.tracker)
            self.counter.state = memory.scene.counter

    def configure(self, config: CameraConfig, options: Options, now: float) -> list[Record]:
        """Carry on under these settings. Return the events of the places that have changed or gone."""
        tracker = Tracker.for_options(options)
        tracker.last_id = self.tracker.last_id
        tracker.resume(self.tracker.state())
        self.tracker = tracker

        counter = config.counter()
        kept = self.totals.unchanged(counter)
        left = self._left + counter.resume(self.counter.state, kept)
        self._left = []
        # A counter without places is not given frames, so it must not remember where things were.
        self.counter = counter if counter.places else Counter()

        for recording in self._recordings:
            recording.counted = {place: last for place, last in recording.counted.items() if place in kept}
        if self._recording and self._recording.counted and self._moment is None:
            log.warning(
                "%s: this recording has been counted before, and no part of it is added to the totals twice. "
                "To count it afresh, delete the state folder or name another.",
                self._name,
            )
        closed = self.totals.fit(counter, now)
        for old in closed:
            log.info("%s: %r has changed or gone, so its totals are closed: %s.", self._name, old.place, old.counts)
        return [*map(self._record, left), *({"event": "closed"} | asdict(old) for old in closed)]

    def has_seen(self, shot: Shot) -> bool:
        """Tell whether a stream is playing again what was counted before this start."""
        last = self._moment.position if self._moment and self._offset is None else None
        return bool(last and shot.position and shot.position.repeats(last))

    def time_of(self, shot: Shot) -> float:
        """Return a shot's time on the tracker's and the counter's clock."""
        if self._offset is None:
            self._offset = 0.0 if self._recording else self._scene_time(shot.frame.time, shot.position) - shot.moment
        return shot.moment + self._offset

    def update(self, tracked: Detections, shot: Shot) -> list[Record]:
        """Count what a frame's tracked objects did."""
        frame = shot.frame
        time = self.time_of(shot)
        self._moment = Moment(time, frame.time, shot.position)
        self._frame_index = frame.index
        events = self.counter.update(tracked, frame.size, time) if self.counter.places else []
        return self._count(events, frame.index)

    def end_recording(self) -> list[Record]:
        """Let everything leave."""
        if self._moment is None:
            return []
        # It comes after the last frame, and before any that the file may yet gain.
        return self._count(self.counter.finish(self._moment.scene), self._frame_index + 0.5)

    def reset_totals(self, now: float) -> Record:
        """Start the totals again at zero, and return the event that holds the old ones."""
        ended = self.totals.to_dict()
        if self.totals.closed:
            ended["closed"] = list(map(asdict, self.totals.closed))
        self.totals = Totals(now)
        self.totals.fit(self.counter, now)
        return {"event": "reset", "totals": ended}

    def save(self, is_final: bool = False) -> dict[str, Any]:
        """Copy all that it knows, as plain data. `is_final` says that no frame will follow."""
        last_id = max(self._last_id, self.tracker.last_id + (0 if is_final else _SPARE_IDS))
        memory = Memory(last_id, recordings=self._recordings)
        if self._recording is None and self._moment:
            memory.scene = Scene(self._moment, self.tracker.state(), self.counter.state)
        saved: dict[str, Any] = _TOTALS.dump_python(self.totals) | _MEMORY.dump_python(memory, mode="json")
        return saved

    def _scene_time(self, unix: float, position: Position | None) -> float:
        """Give the scene's time for the first frame since the start, by the stream's time or else the time of day."""
        if self._moment is None:
            return 0.0
        last = self._moment.position
        if last and position and last.repeats(position):  # it has carried on from about there
            return self._moment.scene + position.seconds - last.seconds
        gap = unix - self._moment.unix
        is_known = gap > 0 and is_plausible(unix) == is_plausible(self._moment.unix)
        return self._moment.scene + (gap if is_known else _UNKNOWN_GAP)

    def _count(self, events: list[Event], index: float) -> list[Record]:
        """Add events to the totals, except those that an earlier run over the same recording has added."""
        if self._recording:
            events = self._recording.uncounted(events, index)
            if events and self._recording not in self._recordings:
                self._recordings.append(self._recording)
        occupancy = self.counter.occupancy if events else {}
        return [self._record(event, occupancy.get(event.place)) for event in events]

    def _record(self, event: Event, occupancy: dict[str, int] | None = None) -> Record:
        record = event.to_dict()
        if total := add_to_totals(self.totals.counts, event):
            record["total"] = total
        if event.kind != "cross":
            record["occupancy"] = occupancy or {}
        return record
