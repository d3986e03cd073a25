"""Feeding files through a model to sinks, with progress on standard error."""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from itertools import chain, groupby, islice
from typing import Any, cast

import click
from tqdm import tqdm

from foveate.arrays import size_text
from foveate.cli.counting import counting
from foveate.errors import InputError
from foveate.model import Model
from foveate.results import AnyResult, Detections
from foveate.sinks import Sink
from foveate.sources.frame import Frame
from foveate.sources.paths import is_video

Step = Callable[[Frame, Detections], Detections]

_MOST_FILES_COUNTED = 10_000  # a larger archive starts at once, without a total
_MOST_VIDEOS_COUNTED = 50  # opening each for its length would hold up the start

log = logging.getLogger(__name__)


def show(line: str, err: bool = False) -> None:
    """Print without tearing the progress bar."""
    with tqdm.external_write_mode():
        click.echo(click.format_filename(line), err=err)  # a file's name need not be valid text


def run_files(
    model: Model,
    files: Iterable[str | InputError],
    sinks: Sequence[Sink],
    steps: Sequence[Step] = (),
    track: bool = False,
    stride: int = 1,
) -> int:
    """Run the files into the sinks, close those, and say how fast it went. Return how many inputs could not be read.

    Each result goes through the `steps` before the sinks get it.
    """
    failures = 0
    frames = 0
    sizes = set()
    start = time.perf_counter()

    def report(error: InputError) -> None:
        nonlocal failures
        failures += 1
        show(f"Can't read {error}", err=True)
        for sink in sinks:
            sink.unreadable(error)

    with ExitStack() as stack:
        for sink in sinks:
            stack.enter_context(closing(sink))
        rest = iter(files)
        first = list(islice(rest, _MOST_FILES_COUNTED))
        total = _total_frames(first, stride) if len(first) < _MOST_FILES_COUNTED else None
        progress = stack.enter_context(counting("frames"))
        parts = chain([first], iter(lambda: list(islice(rest, _MOST_FILES_COUNTED)), []))
        results = _results(model, parts, track, on_error=report, stride=stride)
        for frame, result in stack.enter_context(closing(results)):
            for step in steps:
                result = step(frame, cast(Detections, result))
            for sink in sinks:
                sink.write(frame, result)
            frames += 1
            sizes.add(model.input_size(frame.size))
            progress(frames, total)
    if frames:
        seconds = time.perf_counter() - start
        seen_at = size_text(sizes.pop()) if len(sizes) == 1 else f"{len(sizes)} shapes"
        rate = f"{frames / seconds:.1f} a second, reading and writing included"
        show(f"{frames} frame{'s' * (frames > 1)} in {seconds:.2f} s ({rate}). Network input: {seen_at}.", err=True)
    elif not failures:
        show("There was nothing left to do.", err=True)
    return failures


def _results(
    model: Model, parts: Iterable[list[str | InputError]], track: bool, **options: Any
) -> Generator[tuple[Frame, AnyResult], None, None]:
    """Run lists of files. With `track`, videos are tracked, and stills get what they would get without it."""
    has_warned = False
    for part in parts:
        for is_tracked, files in groupby(part, lambda file: track and (isinstance(file, InputError) or is_video(file))):
            if track and not (is_tracked or has_warned):
                log.warning("Only videos are tracked, so stills get no track ids.")
                has_warned = True
            yield from (model.track if is_tracked else model.stream)(list(files), **options)


def _total_frames(inputs: Sequence[str | InputError], stride: int) -> int | None:
    """Count the frames that will be run, if the files say so quickly."""
    files = [file for file in inputs if isinstance(file, str)]
    videos = [file for file in files if is_video(file)]
    if not videos:
        return len(files)
    if len(videos) > _MOST_VIDEOS_COUNTED:
        return None
    from foveate.sources.video import frame_count  # FFmpeg is slow to load

    counts = [math.ceil((frame_count(video) or 0) / stride) for video in videos]
    return sum(counts) + len(files) - len(videos) if all(counts) else None
