"""Working on many pictures side by side."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from foveate.backends.forks import ForkSafeLock
from foveate.pipelines import Pipeline

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_WORTH_OPENING = 16  # frames; a shorter job is over before the crew's pipeline has paid for itself


class Crew:
    """Threads that each run a frame of their own on one core. More frames a second, but each takes longer."""

    def __init__(self, size: int, open_pipeline: Callable[[], Pipeline]) -> None:
        self.size = size
        self._open = open_pipeline
        self._opening = ForkSafeLock()
        self._pipeline: Pipeline | None = None

    def pipeline(self) -> Pipeline:
        """Opened when it is first needed."""
        with self._opening:
            self._pipeline = self._pipeline or self._open()
            return self._pipeline

    def pays_for(self, frames: int) -> bool:
        return frames >= (_WORTH_OPENING if self._pipeline is None else self.size)


def on_threads(size: int, work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Generator[Outcome, None, None]:
    """In order. Only a few jobs are started ahead of the caller, so memory doesn't grow with their number."""
    threads, started = ThreadPoolExecutor(size, "foveate-worker"), deque[Future[Outcome]]()
    try:
        for job in jobs:
            started.append(threads.submit(work, job))
            if len(started) > 2 * size:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
