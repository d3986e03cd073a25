"""Bringing each camera's frames to the model's scheduler."""

import threading
from collections.abc import Collection
from concurrent.futures import Future
from functools import partial

from foveate.scheduling import Scheduler
from foveate.watch.camera import Camera

_MOST_FAILURES = 20  # in a row, on any camera: then it is the model that is broken, and not a frame


class Dispatcher:
    """Keeps one request in the scheduler's queue for each camera that has a frame, so that cameras take turns.

    No frame is queued. It stays with its camera, where a newer one may replace it, until a worker is free.
    """

    def __init__(self, scheduler: Scheduler, cameras: Collection[Camera], stall_after: float) -> None:
        self.failure: BaseException | None = None  # one that only a restart can mend
        self._scheduler = scheduler
        self._cameras = dict.fromkeys(cameras)  # an ordered set
        self._stall_after = stall_after
        self._lock = threading.Lock()
        self._requests: dict[Camera, Future[None]] = {}
        self._is_stopped = False

    @property
    def is_idle(self) -> bool:
        return not self._requests

    def is_done_with(self, camera: Camera) -> bool:
        """Tell whether a camera's file has no more frames, and its last one is finished."""
        with self._lock:
            return camera.feed.state == "ended" and camera not in self._requests

    def offer(self, camera: Camera) -> None:
        """Ask for a turn for this camera, if it has a frame and has not asked already. Any thread may call it."""
        with self._lock:
            if self._is_stopped or self.failure or camera in self._requests or camera not in self._cameras:
                return
            if not camera.is_ready():
                return
            request = self._scheduler.submit(camera.next_frame, camera.options, camera.finish, len(self._cameras))
            self._requests[camera] = request
        request.add_done_callback(partial(self._end_turn, camera))

    def tick(self) -> None:
        """Check the model's health, and look again for work. Call it several times a second."""
        self._check_health()
        for camera in self._cameras:
            self.offer(camera)

    def stop(self) -> None:
        """Start no more frames. Those that are running are finished."""
        with self._lock:
            self._is_stopped = True
            requests = list(self._requests.values())
        for request in requests:
            request.cancel()

    def _end_turn(self, camera: Camera, request: Future[None]) -> None:
        if not request.cancelled() and request.exception():
            self.failure = request.exception()
        self._check_health()
        with self._lock:
            del self._requests[camera]
        self.offer(camera)

    def _check_health(self) -> None:
        if problem := self._scheduler.health.problem(self._stall_after, _MOST_FAILURES):
            self.failure = problem
