"""The main loop: it starts the cameras, the workers and the outputs, looks after them, and stops them."""

import errno
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NamedTuple

from foveate.errors import OptionError
from foveate.sources.connection import Connection
from foveate.sources.feed import Feed
from foveate.sources.live import LiveFeed
from foveate.sources.recorded import RecordedFeed
from foveate.watch.camera import Camera
from foveate.watch.clock import wait_until
from foveate.watch.config import CameraConfig, Config
from foveate.watch.dispatcher import Dispatcher
from foveate.watch.models import Served, serve
from foveate.watch.outputs import Outputs
from foveate.watch.process import release_memory
from foveate.watch.status import Status
from foveate.watch.store import Store

_STOP_WITHIN = 3.0  # seconds
_TICK = 0.05
_LAST_FRAMES = 1.0  # seconds of _STOP_WITHIN that the workers may take; the outputs get the rest
_CHORES_EVERY, _RELEASE_EVERY = 1.0, 10.0
_LOG_EVERY, _LOG_EVERY_IF_WAITED_FOR = 600.0, 5.0  # seconds
_FEED_KEYS = "source", "timeout", "ca_file", "verify", "proxy", "nvdec", "aspect"  # a change opens a camera again

log = logging.getLogger(__name__)


class Setup(NamedTuple):
    """All that a config asks for, made and checked but not yet started."""

    config: Config
    served: Served
    outputs: Outputs

    @classmethod
    def of(cls, config: Config, running: "Setup | None" = None) -> "Setup":
        if running and running.config.state != config.state:
            raise OptionError("`state` can't change while running. Restart instead.")
        outputs = running.outputs if running and running.outputs.suit(config) else Outputs(config)
        return cls(config, serve(config, running.served if running else None), outputs)


class Watcher:
    """Runs one config's cameras. Each item in `reloads` makes it read the config again. `stop` is signal-safe."""

    def __init__(self, read_config: Callable[[], Config], reloads: SimpleQueue[None]) -> None:
        self.cameras: dict[str, Camera] = {}
        self._read_config = read_config
        self._reloads = reloads
        self.was_stopped = False
        self._store: Store | None = None
        self._next: Future[Setup] | None = None
        self._retired: dict[str, dict[str, Any]] = {}  # the state of cameras that a reload took away
        self._setup = self._prepare(None)
        self._had_store = self._store is not None
        self._dispatcher = self._new_dispatcher()

    @property
    def config(self) -> Config:
        return self._setup.config

    def stop(self) -> None:
        self.was_stopped = True

    def status(self) -> Status:
        """Describe the cameras and the outputs. Any thread may call it."""
        _, served, outputs = self._setup
        cameras = {name: camera.status() for name, camera in self.cameras.items()}
        return Status(round(time.time(), 3), served.hash, str(served.model.target), cameras, outputs.status())

    def run(self, duration: float | None = None) -> None:
        """Watch until stopped, the time is up or every file has ended. Raise any fault that needs a restart."""
        self._setup.outputs.start(self._store)
        self._start()
        try:
            self._look_after(time.monotonic() + (duration or math.inf))
        finally:
            self._shut_down()
        if self._dispatcher.failure:
            raise self._dispatcher.failure

    def _look_after(self, end: float) -> None:
        chores_due = release_due = 0.0
        logged = time.monotonic()
        while (now := time.monotonic()) < end and not (self.was_stopped or self._dispatcher.failure):
            if now >= chores_due:
                chores_due = now + _CHORES_EVERY
                self._reset_totals_if_due()
                self._setup.outputs.tick(self.status)
            if now >= release_due:
                release_due = now + _RELEASE_EVERY
                release_memory()
            if now - logged >= (_LOG_EVERY_IF_WAITED_FOR if self._is_waited_for() else _LOG_EVERY):
                logged = now
                self._log_status()
            if self._follow_cameras():
                return
            if self._setup.outputs.have_no_reader():
                raise BrokenPipeError(errno.EPIPE, "Nothing reads standard output.")
            self._advance_reload()
            time.sleep(_TICK)
            self._dispatcher.tick()

    def _is_waited_for(self) -> bool:
        """Tell whether someone is likely to be reading the log: nothing else is written, or the run will end."""
        return self._setup.outputs.are_none or not any(camera.feed.is_live for camera in self.cameras.values())

    def _follow_cameras(self) -> bool:
        """Notice cameras that came, went or ended. Return whether all are files that are done and written."""
        ended = 0
        for camera in self.cameras.values():
            if self._dispatcher.is_done_with(camera):
                camera.end_recording()
                ended += 1
            camera.notice_state()
        return ended == len(self.cameras) and self._setup.outputs.have_caught_up()

    def _reset_totals_if_due(self) -> None:
        for camera in self.cameras.values():
            camera.reset_totals_if_due(self.config.reset_at, time.time())

    def _prepare(self, running: Setup | None) -> Setup:
        config = self._read_config()
        setup = Setup.of(config, running)
        if config.needs_state and not self._store:
            self._store = Store(config.state)
        return setup

    def _advance_reload(self) -> None:
        """Take a reload one step on. The new setup is made on a thread of its own, while the old one carries on."""
        if self._next is None:
            requests = [self._reloads.get() for _ in range(self._reloads.qsize())]
            if requests:  # one reload serves them all
                self._next = Future()
                threading.Thread(target=self._load, args=[self._next], name="foveate-loader", daemon=True).start()
        elif self._next.done() and (error := self._next.exception()):
            self._next = None
            log.error("Not reloaded, so all carries on as it was. %s", error)
        elif self._next.done():
            self._dispatcher.stop()
            if self._dispatcher.is_idle:
                self._swap(self._next.result())
                self._next = None

    def _load(self, outcome: Future[Setup]) -> None:
        try:
            outcome.set_result(self._prepare(self._setup))
        except Exception as error:  # whatever it is, what works must keep working
            outcome.set_exception(error)

    def _swap(self, new: Setup) -> None:
        old = self._setup
        self._setup = new
        if new.served.model is not old.served.model:
            old.served.model.scheduler.close()
        # A store that this reload has opened may know a camera from an earlier run. That one starts again from there.
        remembered = set(self._store.totals) if self._store and not self._had_store else set()
        kept = {
            name: camera
            for name, camera in self.cameras.items()
            if name in new.config.cameras.keys() - remembered and _can_carry_on(camera, new.config.cameras[name])
        }
        self._retired |= {name: self.cameras[name].stop() for name in self.cameras.keys() - kept}
        for name in remembered:
            self._retired.pop(name, None)
        self.cameras = kept
        if new.outputs is not old.outputs:
            old.outputs.hand_over(new.outputs, self._store, time.monotonic() + _STOP_WITHIN - _LAST_FRAMES)
        for name, camera in kept.items():
            camera.configure(new.config.cameras[name], new.served, new.outputs)
        self._start()

    def _start(self) -> None:
        config, served, _ = self._setup
        self._had_store = self._store is not None
        self.cameras = {name: self.cameras.get(name) or self._new_camera(name) for name in config.cameras}
        self._reset_totals_if_due()  # before anything is added to yesterday's
        self._dispatcher = self._new_dispatcher()
        self._dispatcher.tick()
        count = len(self.cameras)
        log.info("Watching %d source%s with %s (%s).", count, "s" * (count > 1), served.name, served.hash)

    def _new_dispatcher(self) -> Dispatcher:
        return Dispatcher(self._setup.served.model.scheduler, self.cameras.values(), self.config.stall_after)

    def _new_camera(self, name: str) -> Camera:
        _, served, outputs = self._setup
        config = self._setup.config.cameras[name]
        feed = _open_feed(name, config, served.model.gpu)
        stored = self._store.totals.get(name) if self._store else None
        saved = self._retired.pop(name, None) or stored or {"since": round(time.time(), 3)}
        camera = Camera(name, config, feed, saved, served, outputs)
        feed.start(lambda: self._dispatcher.offer(camera))
        return camera

    def _shut_down(self) -> None:
        began = time.monotonic()
        self._dispatcher.stop()
        wait_until(lambda: self._dispatcher.is_idle, began + _LAST_FRAMES)
        self._setup.served.model.scheduler.close()
        for camera in self.cameras.values():
            camera.stop()
        if self._setup.outputs.close(began + _STOP_WITHIN, self.status) and self._store:
            self._store.close()
        self._log_status()

    def _log_status(self) -> None:
        for line in self.status().lines():
            log.info("%s", line)


def _open_feed(name: str, config: CameraConfig, gpu: int | None) -> Feed:
    """Make a camera's feed, not yet started. `gpu` is the one that the model runs on."""
    if config.source.kind == "file":
        return RecordedFeed(config.source.target)
    connection = Connection(config.timeout, config.ca_file, config.verify, config.proxy)
    return LiveFeed(config.source, name, connection, gpu if config.nvdec else None)


def _can_carry_on(camera: Camera, new: CameraConfig) -> bool:
    """Tell whether a camera keeps its feed under new settings. A recording starts again for places that are new."""
    keys = _FEED_KEYS if camera.feed.is_live else (*_FEED_KEYS, "zones", "lines", "anchor")
    return all(getattr(camera.config, key) == getattr(new, key) for key in keys)
