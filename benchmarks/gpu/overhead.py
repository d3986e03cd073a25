"""All the work outside the network: the upload, our kernels, the downloads and Python."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, cast

import numpy as np

import foveate
from benchmarks.report import Verdicts, show_table
from benchmarks.workspace import HEIGHT, WIDTH, Workspace
from foveate.arrays import Image
from foveate.backends.engine import Buffers, Engine, Shape
from foveate.loading import read_plan
from foveate.pipelines.cuda.pipeline import CudaPipeline
from foveate.scheduling import Scheduler

_MASKS, _PHOTOS, _RUNS = 20, 10, 200


class _LeftOutOfGraphs:
    """An engine whose outputs, once a plain run has made them, stay as they are under the recorded graph."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def for_capture(self, shape: Shape, buffers: Buffers) -> Callable[[], None]:
        return lambda: None


def run(workspace: Workspace, verdicts: Verdicts) -> None:
    path = workspace.our_export("yolo26n-seg")
    whole = foveate.load(path, device="cuda", backend="tensorrt", frame_size=(HEIGHT, WIDTH), conf=0.01, max_det=_MASKS)
    engine = cast(Engine, _LeftOutOfGraphs(cast(CudaPipeline, whole.pipeline).engine))
    photos = [image for image in np.load(workspace.photo_scenes()) if len(cast(Any, whole(image))) == _MASKS]

    times: dict[str, list[float]] = defaultdict(list)
    for image in photos[:_PHOTOS]:
        pipeline = CudaPipeline(engine, whole.spec, read_plan(path).head, whole.spec.imgsz)
        model = foveate.Model(whole.spec, Scheduler(pipeline), whole.target, whole.options)
        expected = repr(model(image))
        model.warmup((HEIGHT, WIDTH))
        pinned = model.new_frame((HEIGHT, WIDTH))
        pinned[:] = image
        if repr(model(pinned)) != expected:
            raise SystemExit("The graph without the network gives other results, so its time would mean nothing.")
        for name, frame in (("pinned", pinned), ("an ordinary array", image)):
            times[name] += [_milliseconds(model, frame) for _ in range(_RUNS)]
    rows = [[name, *(f"{ms:.3f}" for ms in np.percentile(runs, [50, 99, 100]))] for name, runs in times.items()]
    show_table(f"Outside the network: 1080p, {_MASKS} masks", ["Frame", "p50, ms", "p99", "max"], rows)
    verdicts.under("Outside the network, pinned", float(np.median(times["pinned"])), 0.4, "ms")


def _milliseconds(model: foveate.Model, frame: Image) -> float:
    start = time.perf_counter()
    model(frame)
    return 1000 * (time.perf_counter() - start)
