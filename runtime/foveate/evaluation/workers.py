"""Working through many pictures on all the cores, decoding and scoring included."""

from collections.abc import Callable, Generator, Iterable
from functools import partial

from foveate.model import Model, workers_for
from foveate.pipelines import Pipeline
from foveate.pipelines.crew import Job, Outcome, on_threads


def in_order(
    model: Model, work: Callable[[Pipeline, Job], Outcome], jobs: Iterable[Job]
) -> Generator[Outcome, None, None]:
    pipeline = model.crew.pipeline() if model.crew else model.pipeline
    return on_threads(workers_for(model), partial(work, pipeline), jobs)
