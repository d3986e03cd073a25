"""The threads that run the model, and whose turn it is."""

import threading
from collections.abc import Iterable
from contextlib import suppress

from foveate.errors import DeviceError, FoveateError, InputError, ModelError
from foveate.pipelines.true_shape import run_frames
from foveate.sources.feed import Shot
from foveate.sources.frame import Frame
from foveate.watch.camera import Camera
from foveate.watch.models import Served

_MOST_FAILURES = 20  # in a row, on any camera: then it is the model that is broken, and not a frame


class Workers:
    """Whichever cameras have waited longest go next, as many as make a batch. None waits for a fuller batch.

    Nothing is queued: a frame stays with its camera, to be replaced by a newer one, until a worker is free.
    """

    def __init__(
        self, served: Served, cameras: Iterable[Camera], news: threading.Condition, stall_after: float
    ) -> None:
        self.failure: Exception | None = None  # one that only a restart can mend
        self._served, self._news, self._stall_after = served, news, stall_after
        self._queue = list(cameras)  # those not in work, the longest waiting first
        self._stopped, self._failures = False, 0
        self._busy_for: dict[int, float] = {}  # seconds, for each worker that has frames
        self._threads = [
            threading.Thread(target=self._work, args=[number], name="foveate-worker", daemon=True)
            for number in range(served.workers)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def are_gone(self) -> bool:
        return not any(thread.is_alive() for thread in self._threads)

    def is_done_with(self, camera: Camera) -> bool:
        """Whether its file has no more frames, and its last one is finished."""
        with self._news:
            return camera.feed.state == "ended" and camera in self._queue

    def tick(self, seconds: float) -> None:
        """Count this much time against each run in progress, and look again for work."""
        with self._news:
            self._busy_for = {number: busy + seconds for number, busy in self._busy_for.items()}
            if max(self._busy_for.values(), default=0) > self._stall_after:
                self.failure = ModelError(
                    f"Inference has stalled: one run has taken over {self._stall_after:g} s. Restart this process."
                )
            self._news.notify_all()

    def stop(self) -> None:
        """Each finishes the frames that it has."""
        with self._news:
            self._stopped = True
            self._news.notify_all()

    def _work(self, number: int) -> None:
        try:
            while shots := self._next_shots(number):
                self._run(shots)
                with self._news:
                    del self._busy_for[number]
                    self._queue += shots
        except Exception as error:
            self.failure = error

    def _next_shots(self, number: int) -> dict[Camera, Shot]:
        shots: dict[Camera, Shot] = {}
        with self._news:
            while not self._stopped:
                for camera in self._queue:
                    if len(shots) < self._served.pipeline.batch_size and camera.is_ready() and (shot := camera.take()):
                        shots[camera] = shot
                if shots:
                    self._queue = [camera for camera in self._queue if camera not in shots]
                    self._busy_for[number] = 0
                    break
                self._news.wait()
        return shots

    def _run(self, shots: dict[Camera, Shot]) -> None:
        frames: dict[Camera, Frame] = {}
        for camera, shot in shots.items():
            with suppress(InputError):  # its feed counts it as damaged
                frame = shot.frame()
                if (result := camera.reusable(shot, frame)) is None:
                    frames[camera] = frame
                else:
                    camera.accept(shot, frame, result, reused=True)
        if frames:
            self._infer(shots, frames)

    def _infer(self, shots: dict[Camera, Shot], frames: dict[Camera, Frame]) -> None:
        try:
            results = run_frames(self._served.pipeline, list(frames.values()), self._served.options)
        except FoveateError as error:
            self._failures += 1
            if isinstance(error, DeviceError) or self._failures >= _MOST_FAILURES:
                raise
            for camera, frame in frames.items():
                if len(frames) > 1:  # find out whose frame it was
                    self._infer(shots, {camera: frame})
                else:
                    camera.fail(error)
            return
        self._failures = 0
        for (camera, frame), result in zip(frames.items(), results, strict=True):
            camera.accept(shots[camera], frame, result)
