"""Working through many pictures on all the cores, decoding and scoring included."""

from collections.abc import Callable, Generator, Iterable
from functools import partial

from foveate.backends.cores import usable_cores
from foveate.model import Model
from foveate.pipelines import Pipeline
from foveate.pipelines.crew import Job, Outcome, on_threads

_FEEDERS = 4  # threads that decode and score round a GPU


def in_order(
    model: Model, work: Callable[[Pipeline, Job], Outcome], jobs: Iterable[Job]
) -> Generator[Outcome, None, None]:
    if model.crew:
        pipeline, size = model.crew.pipeline(), model.crew.size
    else:
        pipeline, size = model.pipeline, 1 if model.gpu is None else min(usable_cores(), _FEEDERS)
    return on_threads(size, partial(work, pipeline), jobs)
