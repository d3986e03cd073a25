"""Running a source's frames through a model, and yielding each with its result, in order."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from foveate.errors import InputError
from foveate.pipelines import Pipeline
from foveate.pipelines.true_shape import as_stored, run_frames
from foveate.results import Result
from foveate.scheduling.scheduler import WORTH_OPENING, Scheduler
from foveate.sources.frame import Frame, decoded, true_shape
from foveate.sources.images import Pixels
from foveate.sources.prefetch import prefetch
from foveate.sources.reading import Frames
from foveate.streams import Stream

Results: TypeAlias = Generator[tuple[Frame, Result] | InputError, None, None]


class _Batch(NamedTuple):
    """Frames of one stream that run together, and the errors that come between them."""

    stream: Stream
    items: list[Frame | InputError]


def is_long(frames: Frames, scheduler: Scheduler) -> tuple[bool, Frames]:
    """Tell whether some files are worth running on the workers. It looks at the first few, and gives them back."""
    first: list[Frame | InputError] = []
    has_video = False
    for item in islice(frames, WORTH_OPENING):
        first.append(item)
        if has_video := isinstance(item, Frame) and item.rate is not None:
            break

    def again() -> Frames:
        with closing(frames):
            yield from chain(first, frames)

    return has_video or len(first) == WORTH_OPENING or scheduler.pays_for(len(first)), again()


def run_in_order(scheduler: Scheduler, frames: Frames, new_stream: Callable[[], Stream], on_workers: bool) -> Results:
    """Run every frame. Each video gets a stream of its own.

    On the workers, several frames are decoded and run at once. Otherwise one thread decodes ahead, and a frame runs
    only when the caller asks for it.
    """
    # No frame waits for a fuller batch: that would delay a live source, and make results depend on timing.
    batches = _batches(frames, new_stream, scheduler.pipeline.least_batch)
    if on_workers:
        done = scheduler.map(lambda pipeline, batch: _run(pipeline, *_stage(pipeline, batch)), batches)
    else:
        done = _run_here(scheduler.pipeline, batches)
    with closing(done):
        for batch, results in done:
            for item in batch.items:
                if isinstance(item, InputError):
                    yield item
                else:
                    yield item, batch.stream.finish(item, as_stored(item, next(results)), item.time)


def run_newest(scheduler: Scheduler, frames: Frames, stream: Stream) -> Results:
    """Run a camera's frames. None runs ahead: it would no longer be the newest when the caller asked for it."""
    with closing(frames):
        for item in frames:
            if isinstance(item, InputError):
                yield item
            else:
                [result] = run_frames(scheduler.pipeline, [item], stream.options)
                yield item, stream.finish(item, result, item.time)


def _batches(frames: Frames, new_stream: Callable[[], Stream], size: int) -> Iterator[_Batch]:
    """Group frames by `size`. A batch ends early at an error, and where a video begins or ends."""
    batch = _Batch(new_stream(), [])
    was_video = False
    with closing(frames):
        for item in frames:
            if isinstance(item, Frame):
                is_video = item.rate is not None
                if is_video != was_video or (is_video and item.index == item.time == 0):
                    if batch.items:
                        yield batch
                    batch = _Batch(new_stream(), [])
                was_video = is_video
            batch.items.append(item)
            if len(batch.items) == size or isinstance(item, InputError):
                yield batch
                batch = _Batch(batch.stream, [])
    if batch.items:
        yield batch


def _stage(pipeline: Pipeline, batch: _Batch) -> tuple[_Batch, list[Pixels]]:
    """Decode a batch's frames, and put their pixels where the pipeline wants them."""
    items = list(map(decoded, batch.items))
    frames = [item for item in items if isinstance(item, Frame)]
    staged = [pipeline.stage(true_shape(frame.image, frame.pixel_aspect)) for frame in frames]
    return _Batch(batch.stream, items), staged


def _run(pipeline: Pipeline, batch: _Batch, staged: list[Pixels]) -> tuple[_Batch, Iterator[Result]]:
    return batch, iter(pipeline.run(staged, batch.stream.options) if staged else [])


def _run_here(pipeline: Pipeline, batches: Iterable[_Batch]) -> Generator[tuple[_Batch, Iterator[Result]], None, None]:
    with closing(prefetch(partial(_stage, pipeline), batches, depth=2)) as ready:
        for batch, staged in ready:
            yield _run(pipeline, batch, staged)
