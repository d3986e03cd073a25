"""Putting a whole frame's work on the GPU: as one CUDA graph for the usual shapes, and call by call for rare ones."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from functools import partial

from foveate.backends.engine import Engine, Shape
from foveate.cuda.compiler import Kernels
from foveate.cuda.driver import Graph, Stream
from foveate.cuda.job import THREADS
from foveate.errors import DeviceError
from foveate.pipelines.cuda.steps import STEPS
from foveate.pipelines.cuda.workspace import Workspace
from foveate.spec import ModelSpec

MAX_GRAPHS = 8
_USUAL_AFTER = 3  # runs of one shape
_CAPTURE_TRIES = 3  # another thread's CUDA calls can spoil one

log = logging.getLogger(__name__)


class Launcher:
    """Runs the resize, the engine and the task's kernels, and records a graph of them for each usual shape."""

    def __init__(self, engine: Engine, spec: ModelSpec, workspace: Workspace) -> None:
        self._engine = engine
        self._workspace = workspace
        # A graph keeps this alive. A bound method would make a cycle, and GPU memory would wait for the collector.
        self._sequence = partial(_enqueue, engine.stream, Kernels(engine.stream.gpu), spec, workspace)
        self._graphs: dict[tuple[Shape, int], Graph] = {}  # oldest first
        self._runs: Counter[tuple[Shape, int]] = Counter()
        self._tries_left = _CAPTURE_TRIES

    def run(self, shape: Shape, count: int, capture: bool = False) -> None:
        """Carry out the workspace's first `count` jobs, and wait. `capture` asks for a graph even if one must go."""
        key = shape, count
        if key not in self._graphs and self._tries_left:
            self._runs[key] += 1
            if capture or (self._runs[key] >= _USUAL_AFTER and len(self._graphs) < MAX_GRAPHS):
                self._capture(shape, count)
        try:
            if key in self._graphs:
                self._graphs[key].launch()
            else:
                self._sequence(shape, count, partial(self._engine.run, shape, self._workspace.buffers))
        finally:  # even after a failure, nothing may still be reading the caller's frames
            self._engine.stream.wait()

    def _capture(self, shape: Shape, count: int) -> None:
        """Record a graph for this shape and count, unless the engine can't be recorded."""
        network = self._engine.for_capture(shape, self._workspace.buffers)
        if network is None:
            self._tries_left = 0
            return
        enqueue = partial(self._sequence, shape, count, network)
        enqueue()  # TensorRT finishes setting up in its first run, which can't be recorded
        self._engine.stream.wait()
        try:
            self._graphs[shape, count] = Graph(self._engine.stream, enqueue)
        except DeviceError as error:
            self._tries_left -= 1
            log.warning("This run can't be recorded in a CUDA graph, so it is launched call by call. %s", error)
        if len(self._graphs) > MAX_GRAPHS:
            del self._graphs[next(iter(self._graphs))]


def _enqueue(
    stream: Stream,
    kernels: Kernels,
    spec: ModelSpec,
    workspace: Workspace,
    shape: Shape,
    count: int,
    network: Callable[[], None],
) -> None:
    """Put all the work for `count` pictures on the stream, without waiting for any of it."""

    def launch(kernel: str, threads: int, rows: int = 1) -> None:
        kernels.launch(stream, kernel, (math.ceil(threads / THREADS), rows, count), workspace.device_jobs)

    workspace.upload_jobs()
    launch("resize_filtered" if spec.preprocessing.antialiased else "resize_linear", shape.height * shape.width)
    network()
    if steps := STEPS.get(spec.task):
        for step in steps.launches(workspace.jobs[0].cells):
            launch(*step)
        workspace.download_findings(count)
