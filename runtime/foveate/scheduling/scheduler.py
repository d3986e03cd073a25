"""The one way to a model's pipeline: for a call, a stream, `val`, `watch`, `serve` and the Triton backend."""

import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from foveate.backends.cores import usable_cores
from foveate.backends.forks import ForkSafeLock
from foveate.errors import DeviceError
from foveate.options import Options
from foveate.pipelines import Pipeline
from foveate.pipelines.true_shape import run_frames
from foveate.results import Result
from foveate.scheduling.health import Health
from foveate.scheduling.workers import in_order, is_worker, new_workers, shared_cores
from foveate.sources.frame import Frame
from foveate.sources.prefetch import Item, Outcome

WORTH_OPENING = 16  # frames; a shorter job is over before the single pipeline has paid for its loading

_MOST_CPU_WORKERS = 16  # each holds a frame, and one thread reads the video for all of them
_MOST_GPU_WORKERS = 8
_TRIAL_FRAME = (360, 640, 3)


@dataclass(eq=False)
class _Request:
    get_frame: Callable[[], Frame | None]
    options: Options
    finish: Callable[[Frame, Result | Exception], Any]
    future: Future[Any] = field(default_factory=Future)


class Scheduler:
    """Runs frames through one model, on the caller's thread or on up to `capacity` workers.

    `pipeline` is the quickest way for one frame. On a CPU it keeps `cores` cores busy. Many frames get through faster
    with one core each, so `open_single` makes a second pipeline for that, when it is first needed. The workers of all
    the models in a process take turns at the cores.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        capacity: int = 1,
        open_single: Callable[[], Pipeline] | None = None,
        cores: int = 0,
        fatal: type[Exception] = DeviceError,
    ) -> None:
        self.pipeline = pipeline
        self.capacity = capacity
        self.health = Health(fatal)
        self._open_single = open_single
        self._single: Pipeline | None = None
        self._opening = ForkSafeLock()
        self._cores = cores
        self._fatal = fatal
        self._machine_cores = max(usable_cores(), cores)
        self._workers = new_workers(capacity)
        self._lock = threading.Lock()
        self._waiting: list[_Request] = []
        self._busy = 0  # the workers that are serving `_waiting`

    @staticmethod
    def cpu_capacity(threads: int) -> int:
        """Return how many frames run side by side on this many cores."""
        return min(threads, _MOST_CPU_WORKERS)

    @staticmethod
    def gpu_capacity() -> int:
        """Return how many workers keep a GPU busy. They decode and finish frames, and take turns at it."""
        return min(max(usable_cores(), 2), _MOST_GPU_WORKERS)

    @property
    def batch_size(self) -> int:
        """The most frames that a worker runs at once."""
        return 1 if self._open_single else self.pipeline.batch_size

    def wrapped(self, wrap: Callable[[Pipeline], Pipeline]) -> "Scheduler":
        """Make a scheduler like this one, with `wrap` put round each of its pipelines."""
        open_single = self._open_single and (lambda: wrap(self._pipeline(side_by_side=True)))
        return Scheduler(wrap(self.pipeline), self.capacity, open_single, self._cores, self._fatal)

    def pays_for(self, count: float) -> bool:
        """Tell whether `map` gets this many frames done sooner than the caller's own thread would."""
        if self.capacity == 1 or is_worker():  # a worker that waited for workers might wait for ever
            return False
        must_open = self._open_single is not None and self._single is None
        return count >= (WORTH_OPENING if must_open else self.capacity * self.batch_size)

    def map(self, work: Callable[[Pipeline, Item], Outcome], items: Iterable[Item]) -> Generator[Outcome, None, None]:
        """Call `work` with a pipeline and each item on the workers, and yield the outcomes in order."""

        def take_turn(item: Item) -> Outcome:
            with self._turn(side_by_side=True) as pipeline:
                return work(pipeline, item)

        return in_order(self.capacity, take_turn, items)

    def submit(
        self,
        get_frame: Callable[[], Frame | None],
        options: Options,
        finish: Callable[[Frame, Result | Exception], Outcome],
        callers: int | None = None,
    ) -> Future[Outcome | None]:
        """Queue one frame. Frames run in the order of their arrival, in batches, but none waits for a fuller batch.

        A worker calls `get_frame` only when it is ready to run it, so a camera can give its newest frame, or None for
        no run at all. The worker then calls `finish` with the result or the model's error. The future holds what
        `finish` returns, or what either function raises. Until the worker starts, the future can be cancelled.

        `callers` is how many frames are in work at once, where that is known. It makes the choice of pipeline, and so
        the last digits of each result, independent of timing.
        """
        request = _Request(get_frame, options, finish)
        request.future.add_done_callback(self._withdraw)
        with self._lock:
            self._waiting.append(request)
            if self._busy < self._useful_workers(callers):
                self._workers.submit(self._serve, callers)
                self._busy += 1
        return request.future

    def run_each(
        self, frames: Sequence[Frame], options: Options, pipeline: Pipeline | None = None
    ) -> list[Result | Exception]:
        """Run frames as a batch on this thread. One that fails gets its error, and the others get their results."""
        try:
            results = run_frames(pipeline or self.pipeline, frames, options)
        except Exception as error:
            self.health.record(error)
            if len(frames) == 1 or isinstance(error, self._fatal):
                return [error] * len(frames)
            return [self.run_each([frame], options, pipeline)[0] for frame in frames]
        self.health.record(None)
        return list(results)

    def prove(self, options: Options, callers: int) -> None:
        """Open the pipeline that so many callers will use, and run it once, so that any fault shows at the start."""
        self._pipeline(self._is_crowd(callers)).run([np.zeros(_TRIAL_FRAME, np.uint8)], options)

    def close(self) -> None:
        """Let the threads that `submit` started end once they are idle. Nothing may be submitted afterwards."""
        self._workers.shutdown(wait=False)

    def _is_crowd(self, frames: int) -> bool:
        """Tell whether so many frames at once get through faster on one core each than in turn on all the cores."""
        return frames > max(self.capacity // 2, 1)

    def _useful_workers(self, callers: int | None) -> int:
        """Return how many workers so many callers keep busy. Any more would split batches, or hold ageing frames."""
        if callers is None:
            return self.capacity
        if self._cores and not self._is_crowd(callers):
            return 1
        return min(self.capacity, math.ceil(callers / self.batch_size))

    def _pipeline(self, side_by_side: bool) -> Pipeline:
        if not (side_by_side and self._open_single):
            return self.pipeline
        with self._opening:
            self._single = self._single or self._open_single()
            return self._single

    @contextmanager
    def _turn(self, side_by_side: bool) -> Iterator[Pipeline]:
        """Wait for the cores that a pipeline needs, and hold them."""
        pipeline = self._pipeline(side_by_side)
        cores = self._cores if pipeline is self.pipeline else min(self._cores, 1)
        with shared_cores.borrow(cores, self._machine_cores) if cores else nullcontext():
            yield pipeline

    def _withdraw(self, future: Future[Any]) -> None:
        """Drop a cancelled request at once, with the upload that it may hold."""
        if future.cancelled():
            with self._lock:
                self._waiting = [request for request in self._waiting if request.future is not future]

    def _serve(self, callers: int | None) -> None:
        """Run batches until no request is waiting."""
        while True:
            with self._lock:
                if not self._waiting:
                    self._busy -= 1
                    return
                batch = self._take_batch()
            with self.health.timing():
                self._run_batch([it for it in batch if it.future.set_running_or_notify_cancel()], callers)

    def _take_batch(self) -> list[_Request]:
        """Take the oldest request, and as many others with the same options as fit in its batch."""
        alike = (request for request in self._waiting if request.options == self._waiting[0].options)
        batch = list(islice(alike, self.batch_size))
        self._waiting = [request for request in self._waiting if request not in batch]
        return batch

    def _run_batch(self, batch: list[_Request], callers: int | None) -> None:
        """Fetch, run and finish some requests. Only the run holds cores, so that other workers decode meanwhile."""
        frames: dict[_Request, Frame] = {}
        for request in batch:
            with _failing(request.future):
                if frame := request.get_frame():
                    frames[request] = frame
                else:
                    request.future.set_result(None)
        if not frames:
            return
        in_work = callers or max(self._busy, shared_cores.borrowers + 1) + len(self._waiting)
        with self._turn(self._single is not None and self._is_crowd(in_work)) as pipeline:
            outcomes = self.run_each(list(frames.values()), batch[0].options, pipeline)
        for (request, frame), outcome in zip(frames.items(), outcomes, strict=True):
            with _failing(request.future):
                request.future.set_result(request.finish(frame, outcome))


@contextmanager
def _failing(future: Future[Any]) -> Iterator[None]:
    """Put any error in the future, so that it costs the rest of the batch nothing."""
    try:
        yield
    except Exception as error:
        future.set_exception(error)
