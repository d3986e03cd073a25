"""The threads that run requests: spread over the cores of a CPU, and batched on a GPU."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from foveate.errors import DeviceError
from foveate.model import Model, workers_for
from foveate.options import Options
from foveate.serve.refusal import Refusal
from foveate.sinks.records import encoded, frame_record
from foveate.sources.frame import Frame
from foveate.triton.client import ModelChanged

log = logging.getLogger(__name__)


class Task(NamedTuple):
    """Jobs can share a batch if this is the same."""

    model: Model
    options: Options


@dataclass(eq=False)
class Job:
    task: Task
    decode: Callable[[], Frame]
    answer: Future[bytes] = field(default_factory=Future)


class Pool:
    """It has no bound of its own: the server admits only so many requests. No job waits for a fuller batch."""

    def __init__(self, stall_after: float) -> None:
        self._stall_after = stall_after
        self.failure: Exception | None = None  # one that only a restart can mend
        self._news, self._waiting = threading.Condition(), list[Job]()
        self._started: dict[int, float] = {}  # when each busy worker took its jobs

    @property
    def is_idle(self) -> bool:
        return not self._started

    def start(self, models: Iterable[Model]) -> None:
        for number in range(max(map(workers_for, models))):
            threading.Thread(target=self._work, args=[number], name="foveate-worker", daemon=True).start()

    def submit(self, job: Job) -> Future[bytes]:
        with self._news:
            self._waiting.append(job)
            self._news.notify()
        return job.answer

    def withdraw(self, job: Job) -> None:
        """If it has not started."""
        with self._news:
            if job in self._waiting:
                self._waiting.remove(job)
                job.answer.cancel()

    def problem(self) -> str | None:
        with self._news:
            stalled = any(time.monotonic() - start > self._stall_after for start in self._started.values())
        if stalled:
            return f"Inference has stalled: one run has taken over {self._stall_after:g} s. See --stall-after."
        return str(self.failure) if self.failure else None

    def _work(self, number: int) -> None:
        while True:
            with self._news:
                self._started.pop(number, None)
                self._news.wait_for(lambda: self._waiting)
                task = self._waiting[0].task
                most = 1 if task.model.crew else task.model.pipeline.batch_size
                jobs = [job for job in self._waiting if job.task == task][:most]
                self._waiting = [job for job in self._waiting if job not in jobs]
                self._started[number] = time.monotonic()
            self._run([job for job in jobs if job.answer.set_running_or_notify_cancel()])
            del jobs  # their bodies

    def _run(self, jobs: list[Job]) -> None:
        frames = {}
        for job in jobs:
            try:
                frames[job] = job.decode()
            except Exception as error:
                job.answer.set_exception(error)
        if frames:
            self._infer(frames)

    def _infer(self, frames: dict[Job, Frame]) -> None:
        model, options = next(iter(frames)).task
        # A lone request is quickest on all the cores, and many get through fastest on one each.
        crowded = model.crew and len(self._started) + len(self._waiting) > max(model.crew.size // 2, 1)
        try:
            pipeline = model.crew.pipeline() if model.crew and crowded else model.pipeline
            results = pipeline.run([frame.image for frame in frames.values()], options)
            records = list(map(frame_record, frames.values(), results))
        except Exception as error:
            if isinstance(error, ModelChanged) or (isinstance(error, DeviceError) and model.gpu is not None):
                self.failure = error
            for job, frame in frames.items():
                if len(frames) > 1 and not self.failure:  # find out whose picture it was
                    self._infer({job: frame})
                else:
                    log.error("A request failed: %s", error or type(error).__name__)
                    status = 503 if isinstance(error, DeviceError) else 500
                    job.answer.set_exception(Refusal(status, "The model failed. The server's log says why."))
            return
        for job, record in zip(frames, records, strict=True):
            job.answer.set_result(encoded(record))
