"""Running a source's frames in order, with reading, and on a CPU several frames, overlapped."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from foveate.errors import InputError
from foveate.options import Options
from foveate.pipelines import Pipeline
from foveate.pipelines.crew import Crew
from foveate.pipelines.true_shape import as_stored, run_frames
from foveate.results import Result
from foveate.sources.frame import Frame, true_shape
from foveate.sources.images import Pixels
from foveate.sources.prefetch import prefetch
from foveate.sources.reading import Source, read_frames

if TYPE_CHECKING:
    from foveate.sources.addresses import Address
    from foveate.sources.connection import Connection

_Pending = tuple[Frame, Pixels | Future[list[Result]]]


def stream_results(
    pipeline: Pipeline, crew: Crew | None, source: Source, options: Options, bit_depth: int | None
) -> Generator[tuple[Frame, Result] | InputError, None, None]:
    # No frame waits for a fuller batch: that would delay a live source, and make results depend on timing.
    batch: dict[Frame, Pixels] = {}
    threads = ThreadPoolExecutor(crew.size if crew else 1, "foveate-worker")

    def started() -> Generator[_Pending | InputError, None, None]:
        with closing(read_frames(source, pipeline.new_frame if pipeline.pins_frames else None, bit_depth)) as items:
            for number, item in enumerate(items):
                if isinstance(item, InputError):
                    yield item
                elif crew and (item.rate or crew.pays_for(number + 1)):  # a video is taken to be long
                    yield item, threads.submit(run_frames, crew.pipeline(), [item], options)
                else:
                    yield item, pipeline.stage(true_shape(item.image, item.pixel_aspect))

    def flush() -> Iterator[tuple[Frame, Result]]:
        for frame, result in zip(batch, pipeline.run(list(batch.values()), options), strict=True):
            yield frame, as_stored(frame, result)
        batch.clear()

    with ExitStack() as stack:
        stack.callback(threads.shutdown, cancel_futures=True)
        items = stack.enter_context(closing(prefetch(started(), (crew.size if crew else pipeline.least_batch) + 1)))
        for item in items:
            if isinstance(item, InputError):
                yield from flush()
                yield item
            elif isinstance(item[1], Future):
                yield item[0], item[1].result()[0]
            else:
                batch[item[0]] = item[1]
                if len(batch) == pipeline.least_batch:
                    yield from flush()
    yield from flush()


def camera_results(
    pipeline: Pipeline, address: "Address", connection: "Connection", gpu: int | None, options: Options
) -> Generator[tuple[Frame, Result] | InputError, None, None]:
    """Nothing is run ahead: by the time that the caller asked for it, it would no longer be the newest."""
    from foveate.sources.live import newest_frames

    with closing(newest_frames(address, gpu, connection)) as items:
        for item in items:
            yield item if isinstance(item, InputError) else (item, run_frames(pipeline, [item], options)[0])
