"""All that belongs to one camera: from a result to tracks, events and totals, and on to the outputs."""

import datetime
import logging
import math
import threading
import time
import uuid
from collections import deque
from dataclasses import asdict
from functools import partial
from typing import Any, cast

from foveate.arrays import Image
from foveate.errors import DeviceError, FoveateError, InputError
from foveate.options import Options
from foveate.results import Detections, Result
from foveate.sinks.records import Record, frame_record
from foveate.sources.feed import Feed, Shot
from foveate.sources.frame import Frame, decoded, with_aspect
from foveate.streams import Stream
from foveate.tracking import ChangeTest, Counter
from foveate.tracking.events import captions
from foveate.tracking.places import as_regions
from foveate.watch.clock import is_plausible
from foveate.watch.config import CameraConfig
from foveate.watch.counting import Counting
from foveate.watch.models import Served
from foveate.watch.outputs import Outputs
from foveate.watch.outputs.pictures import View
from foveate.watch.status import CameraStatus

_RATE_WINDOW = 10.0  # seconds over which the frame rate is stated
_WATCHED_FOR = 5.0  # seconds after someone last asked for a picture
_EVENTS_KEPT = 50
_SAVE_EVERY = 2.0  # seconds, between events
_SAVE_EVERY_AT_REST = 60.0  # likewise, while nothing moves, which spares an SD card

log = logging.getLogger(__name__)


class Camera:
    """One camera's stream, counts and outputs. One worker at a time runs its frames, and the main thread tends it."""

    def __init__(
        self, name: str, config: CameraConfig, feed: Feed, saved: dict[str, Any], served: Served, outputs: Outputs
    ) -> None:
        """Make a camera. `saved` is what the state folder or `stop` gave for a camera of this name."""
        self.name = name
        self.feed = feed
        self.recent_events = deque[Record](maxlen=_EVENTS_KEPT)
        self._turn = threading.Lock()
        self._counting = Counting(name, saved, None if feed.is_live else config.source.target)
        self._saved_at = -math.inf
        self._was_at_rest = False
        self._time = 0.0  # of the last frame
        self._told_online: bool | None = None
        self._finished = deque[float]()  # when each recent result was
        self._delay: float | None = None
        self._processed = 0
        self._reused = 0
        self._failed = 0
        self._in_work: Shot | None = None
        self._looked_at = -math.inf
        self._shown: View | None = None
        self.configure(config, served, outputs)

    def configure(self, config: CameraConfig, served: Served, outputs: Outputs) -> None:
        """Take on new settings, while no worker runs. Tracks carry on, and so do the places that are unchanged."""
        with self._turn:
            self.config = config
            self._served = served
            self._outputs = outputs
            self._due = -math.inf
            model = served.model
            now = round(time.time(), 3)
            events = self._counting.configure(config, model.options, now)
            ignored = as_regions(config.ignore)
            tracker = self._counting.tracker if config.tracks else None
            change = ChangeTest(config.refresh, ignored) if config.skip_still else None
            self._stream = Stream(model.spec, model.options, tracker, change, ignored)
            if events:
                self._save([self._stamped(event, now) for event in events])

    @property
    def options(self) -> Options:
        """The options that its frames are run with."""
        return self._stream.options

    def is_ready(self) -> bool:
        """Tell whether it has a frame that is due to be run."""
        if not (shot := self.feed.waiting()):
            return False
        return shot.moment >= self._due if self.feed.is_live else not self._outputs.are_crowded()

    def next_frame(self) -> Frame | None:
        """Give the newest frame to a worker, which then calls `finish`. Give None if there is nothing to run."""
        if not (shot := self._take()):
            return None
        if (result := self._stream.reusable(shot.frame, self._counting.time_of(shot))) is not None:
            self.accept(shot, result, reused=True)
            return None
        self._in_work = shot
        return shot.frame

    def finish(self, frame: Frame, outcome: Result | Exception) -> None:
        """Take the model's result for the frame that `next_frame` gave. Raise an error that is not that frame's own."""
        shot, self._in_work = self._in_work, None
        assert shot
        if not isinstance(outcome, Exception):
            self.accept(shot, outcome)
        elif isinstance(outcome, FoveateError) and not isinstance(outcome, DeviceError):
            self._failed += 1
            if self._failed.bit_count() == 1:  # ever more rarely
                log.error("%s: the model has failed on %d frames. %s", self.name, self._failed, outcome)
        else:
            raise outcome

    def accept(self, shot: Shot, result: Result, reused: bool = False) -> None:
        """Track and count a frame's result, and pass it on."""
        with self._turn:
            self._time = shot.frame.time
            result = self._stream.finish(shot.frame, result, self._counting.time_of(shot))
            events = self._counting.update(cast(Detections, result), shot) if self.config.tracks else []
            self._publish(shot, result, events, reused)
            self._measure(shot, reused)

    def end_recording(self) -> None:
        """Let all that is in a zone leave it, since its file has no more frames."""
        with self._turn:
            if events := self._counting.end_recording():
                self._save([self._stamped(event, self._time) for event in events])

    def stop(self) -> dict[str, Any]:
        """Stop its feed, and save and return its state. Nothing leaves: it may well be there at the next start."""
        self.feed.stop()
        with self._turn:
            saved = self._counting.save(is_final=True)
            if self.config.tracks:
                self._outputs.count(self.name, [], saved)
            return saved

    def notice_state(self) -> None:
        """Tell the outputs if the camera has come or gone."""
        state = self.feed.state
        error = self.feed.error
        if self.feed.is_live and state != "connecting" and self._told_online != (state == "online"):
            self._told_online = state == "online"
            event = {"event": state} if self._told_online else {"event": state, "error": error}
            self._outputs.announce(self.name, self._stamped(event, time.time()))

    def reset_totals_if_due(self, reset_at: datetime.time | None, now: float) -> None:
        with self._turn:
            totals = self._counting.totals
            if is_plausible(now) and not is_plausible(totals.since):  # the clock has been set, and no day has passed
                totals.since = round(now, 3)
            if reset_at is not None and (totals.counts or totals.closed) and totals.are_due(reset_at, now):
                self._save([self._stamped(self._counting.reset_totals(now), now)])

    def look(self) -> View | None:
        """Return the latest frame. Frames are kept only while someone keeps asking, so the first answer is None."""
        self._looked_at = time.monotonic()
        return self._shown

    def status(self) -> CameraStatus:
        with self._turn:
            now = time.monotonic()
            window = _RATE_WINDOW if self.feed.state == "online" else 0
            recent = [moment for moment in self._finished if now - moment < window]
            return CameraStatus(
                source=self.config.source.shown,
                state=self.feed.state,
                error=self.feed.error,
                fps=round((len(recent) - 1) / (now - recent[0]), 2) if len(recent) > 1 else 0.0,
                delay=self._delay,
                processed=self._processed,
                reused=self._reused,
                failed=self._failed,
                occupancy=self._counting.counter.occupancy,
                totals=self._counting.totals.to_dict(),
                **asdict(self.feed.counts),
            )

    def _take(self) -> Shot | None:
        """Take the feed's waiting shot and convert its pixels. Give None for one that is repeated or damaged."""
        if not (shot := self.feed.take()):
            return None
        if self._counting.has_seen(shot):
            self.feed.counts.dropped += 1
            return None
        if self.config.fps:
            # Half an interval's credit, or jitter would hold a camera well below a cap that equals its own rate.
            self._due = max(self._due, shot.moment - 0.5 / self.config.fps) + 1 / self.config.fps
        frame = decoded(shot.frame)
        if isinstance(frame, InputError):
            self.feed.counts.damaged += 1
            return None
        return shot._replace(frame=with_aspect(frame, self.config.aspect))

    def _publish(self, shot: Shot, result: Result, events: list[Record], reused: bool) -> None:
        frame = shot.frame
        outputs = self._outputs
        if outputs.want_frames:
            record = frame_record(frame, result) | {"camera": self.name, "model": self._served.hash}
            outputs.frame(self.name, record | {"reused": True} if reused else record)
        is_watched = time.monotonic() - self._looked_at < _WATCHED_FOR
        view = None
        if outputs.want_pictures or is_watched:
            texts = captions(self._counting.totals.counts)
            draw = partial(_annotated, frame.image, result, self._counting.counter, texts)
            view = View(self.name, frame, shot.moment, draw)
        self._shown = view if is_watched else None
        where: Record = {"frame": frame.index}
        if view and outputs.want_pictures and (snapshot := outputs.picture(view, has_events=bool(events))):
            where["snapshot"] = str(snapshot)
        if events or self._should_save():
            self._save([self._stamped(event, frame.time) | where for event in events])

    def _should_save(self) -> bool:
        """Tell whether the scene that was saved is too old to carry on from after a crash."""
        if not (self.config.tracks and self.feed.is_live):
            return False
        age = time.monotonic() - self._saved_at
        return age > _SAVE_EVERY_AT_REST or (
            age > _SAVE_EVERY and not (self._was_at_rest and self._counting.tracker.is_at_rest)
        )

    def _save(self, events: list[Record]) -> None:
        """Pass on events together with the state that counts them."""
        self._saved_at = time.monotonic()
        self._was_at_rest = self._counting.tracker.is_at_rest
        self._outputs.count(self.name, events, self._counting.save())

    def _stamped(self, event: dict[str, Any], seconds: float) -> Record:
        where = {"camera": self.name, "source": self.config.source.shown, "model": self._served.hash}
        record = event | {"id": uuid.uuid4().hex, "time": round(seconds, 6)} | where
        self.recent_events.append(record | {"seen": time.time()})  # a file's `time` is no time of day
        return record

    def _measure(self, shot: Shot, reused: bool) -> None:
        now = time.monotonic()
        self._processed += 1
        self._reused += reused
        self._delay = round(now - shot.moment, 3) if self.feed.is_live else None
        self._finished.append(now)
        while now - self._finished[0] > _RATE_WINDOW:
            self._finished.popleft()


def _annotated(image: Image, result: Result, counter: Counter, texts: dict[str, str]) -> Image:
    if counter.places:  # they go first, or their lines would strike through captions
        image = counter.draw(image.copy(), texts)
    return result.plot(image)
