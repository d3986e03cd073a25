"""The work that is timed inside a contender's own process."""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import foveate
from benchmarks.arithmetic import flops_a_pixel
from benchmarks.contenders import Contender, Foveate, Ultralytics, objects, opened
from benchmarks.meter import Meter
from benchmarks.racing import Turn, take_turn
from benchmarks.workspace import Frames, turns_of
from foveate.arrays import Image
from foveate.backends.cores import usable_cores
from foveate.files import save
from foveate.results.result import LabelStyle
from foveate.sources.reading import first_frames

_WARM_UP = 2  # untimed frames at the start of each turn, which refill the CPU's caches and wake the threads


def calls(contender: Contender, frames: Frames) -> Turn:
    model, images = _warm(contender, frames)
    return _timed(contender, lambda: map(model, images))


def one_list(contender: Contender, frames: Frames) -> Turn:
    model, images = _warm(contender, frames)
    return _timed(contender, lambda: model(images))


def stream(contender: Contender, source: Path) -> Turn:
    """A folder or a video, from its name."""
    _meter()
    model = opened(contender)
    if isinstance(contender, Foveate):  # far enough to open its workers
        images = [frame.image for frame in first_frames(source, 24)]
        list(model.stream(images, parallel=True))
    else:
        model(next(first_frames(source, 1)).image)
    return _timed(contender, lambda: (result for _, result in model.stream(source)))


def output(kind: str, contender: Foveate | Ultralytics, frames: Frames) -> Turn:
    """One of OUTPUTS, from a finished result."""
    _meter()
    model, seconds, found = opened(contender), 0.0, []
    make = OUTPUTS[kind][isinstance(contender, Ultralytics)]
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(frames.load()):
            result = model(image)
            start = time.perf_counter()
            make(result, image, Path(folder, f"{number}.txt"))
            seconds += time.perf_counter() - start
            found.append(objects(result))
    return Turn(seconds, len(found), found)


def _our_labels(found: foveate.Detections, image: Image, path: Path) -> None:
    save(path, found.label_text(image.shape[:2], LabelStyle()).encode(), durable=False)  # as the sink does


def _their_rle(result: Any, *_: object) -> object:
    from pycocotools.mask import encode

    return result.masks and encode(np.asfortranarray(result.masks.data.numpy().transpose(1, 2, 0), np.uint8))


OUTPUTS: dict[str, tuple[Callable[[Any, Image, Path], object], ...]] = {  # ours, then theirs
    "drawing": (lambda found, image, _: found.plot(image), lambda result, *_: result.plot()),
    "polygons": (lambda found, *_: found.masks.outlines(), lambda result, *_: result.masks and result.masks.xy),
    "RLE": (lambda found, *_: found.masks.rle(), _their_rle),
    "label files": (_our_labels, lambda result, _, path: result.save_txt(path)),
    "JSON": (lambda found, *_: json.dumps(found.to_dict()), lambda result, *_: result.to_json()),
}


def our_val(contender: Foveate, options: dict[str, Any], data: Path) -> Turn:
    meter = _meter()
    meter.reset()
    start = time.perf_counter()
    score = foveate.evaluate(contender.open(), data, **options)["box"]["map"]
    seconds = time.perf_counter() - start
    return Turn(seconds, _count(data), [score], meter.read(flops_a_pixel(contender.path)))


def their_val(setup: Ultralytics, options: dict[str, Any], data: Path) -> Turn:
    import torch
    import ultralytics.data.utils

    ultralytics.data.utils.check_font = lambda *_: None  # it would download one
    start, model = time.perf_counter(), ultralytics.YOLO(setup.path, task=setup.task, verbose=False)
    model.add_callback("on_val_start", lambda _: torch.set_num_threads(usable_cores()))  # it leaves one core idle
    figures = model.val(data=data, device="cpu", plots=False, verbose=False, project=data.parent / "runs", **options)
    return Turn(time.perf_counter() - start, _count(data), [figures.box.map])


def _count(data: Path) -> int:
    return len(list(data.with_suffix("").glob("images/val/*")))


@cache
def _meter() -> Meter:
    meter = Meter(Path(os.environ["FOVEATE_CACHE"], f"meter-{os.getpid()}"))
    meter.install()
    return meter


def _warm(contender: Contender, frames: Frames) -> tuple[Any, list[Image]]:
    _meter()
    model, images = opened(contender), frames.load()
    for image in images[-min(_WARM_UP, max(len(images) // 2, 1)) :]:
        model(image)
    return model, images


def _timed(contender: Contender, results: Callable[[], Iterable[Any]]) -> Turn:
    _meter().reset()
    start = time.perf_counter()
    found = list(map(objects, results()))
    seconds = time.perf_counter() - start
    usage = _meter().read(flops_a_pixel(contender.path)) if isinstance(contender, Foveate) else None
    return Turn(seconds, len(found), found, usage)


class Timing(NamedTuple):
    milliseconds: float  # the mean for a frame
    objects: float  # likewise


def heat(workers: Sequence[ProcessPoolExecutor], contenders: Sequence[Contender], frames: Path) -> list[Timing]:
    """Single calls on all of a file's frames, for contenders that each have a worker."""
    jobs = [(worker, partial(calls, contender)) for worker, contender in zip(workers, contenders, strict=True)]
    timings = []
    for turns in zip(*([take_turn(*job, turn) for job in jobs] for turn in turns_of(frames)), strict=True):
        counts = [len(found) for turn in turns for found in turn.found]
        timings.append(Timing(1000 * sum(turn.seconds for turn in turns) / len(counts), float(np.mean(counts))))
    return timings
