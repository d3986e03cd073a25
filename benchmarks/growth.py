"""Whether any step grows faster than its input, at ten times the size."""

import json
import resource
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import foveate
from benchmarks.racing import lanes
from benchmarks.report import Verdicts, show_table
from benchmarks.workspace import Workspace
from foveate.arrays import Image
from foveate.results.result import LabelStyle
from foveate.sources.images import read_image

_MOST = 12  # times; the larger input no longer fits the same level of the CPU's cache
_PHOTOS = 10

Step = Callable[[], object]


def run(workspace: Workspace, verdicts: Verdicts) -> None:
    path, rows = workspace.our_export("yolo26n-seg"), []
    model, photos = foveate.load(path, device="cpu"), list(map(read_image, workspace.photos()[:_PHOTOS]))
    for (name, small), (_, large) in zip(_steps(model, photos, 1), _steps(model, photos, 10), strict=True):
        before, after = np.min([[timeit.timeit(step, number=1) for step in (small, large)] for _ in range(3)], axis=0)
        rows.append([name, f"{1000 * before:.1f}", f"{1000 * after:.1f}", f"{after / before:.1f}"])
        verdicts.under(name, after / before, _MOST, "times")

    runs = []
    for copies in (1, 10):
        with lanes(1) as [worker]:
            runs.append(worker.submit(_val, path, workspace.data_set(slice(64), copies)).result())
    (before, least), (after, most) = runs
    rows.append(["val, by photos", f"{1000 * before:.0f}", f"{1000 * after:.0f}", f"{after / before:.1f}"])
    verdicts.under("val's time at ten times the photos", after / before, 11, "times")
    verdicts.under("val's memory at ten times the photos", most / least, 1.2, "times")
    show_table("At ten times the size", ["Step", "ms", "ms at 10x", "Times"], rows)


def _steps(model: foveate.Model, photos: list[Image], scale: int) -> Iterator[tuple[str, Step]]:
    larger = [np.asarray(cv2.resize(photo, None, fx=2 * scale**0.5, fy=2 * scale**0.5), np.uint8) for photo in photos]
    yield "A list, by pictures", partial(model, photos[:2] * scale)
    yield "A call, by pixels", partial(model, larger)
    yield "A call, by objects", partial(model, photos, conf=1e-4, max_det=30 * scale)
    results = model(photos, conf=1e-4, max_det=30)
    repeated = [
        found[np.tile(np.arange(len(found)), scale)] for found in results if isinstance(found, foveate.Detections)
    ]
    outputs: dict[str, Callable[[foveate.Detections, Image], object]] = {
        "Drawing": lambda found, image: found.plot(image),
        "Polygons": lambda found, _: found.masks and found.masks.polygons(),
        "JSON with RLE": lambda found, _: json.dumps(found.to_dict()),
        "Labels": lambda found, image: found.label_text(image.shape[:2], LabelStyle()),
    }
    for by, found, images in (("pixels", model(larger), larger), ("objects", repeated, photos)):
        for name, make in outputs.items():
            yield f"{name}, by {by}", partial(_on_each, make, found, images)
    random, count = np.random.default_rng(0), 3000 * scale
    starts = random.uniform(0, 600, (count, 2))
    boxes = np.hstack([starts, starts + random.uniform(20, 200, (count, 2))]).astype(np.float32)
    yield (
        "NMS, by candidates",
        partial(foveate.ops.nms, boxes, random.random(count), random.integers(0, 80, count), 0.7, 300),
    )


def _on_each(make: Callable[..., object], *arguments: Sequence[object]) -> None:
    list(map(make, *arguments))


def _val(model: Path, data: Path) -> tuple[float, float]:
    """Seconds, and the process's peak memory."""
    start = time.perf_counter()
    foveate.evaluate(foveate.load(model, device="cpu"), data)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
