"""The pipeline that runs on the host: numpy and cv2 round one or more sessions."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foveate.arrays import Image, Size
from foveate.backends import CpuTarget
from foveate.graph.plan import IMAGES, TRUNK, Plan
from foveate.heads import Outputs
from foveate.heads.maps import PROTOTYPES
from foveate.ops.fitting import PAD_GREY, Fit
from foveate.ops.preparing import fit_for, prepare
from foveate.options import Options
from foveate.pipelines import batches, size_of
from foveate.pipelines.lazy import LazyMap
from foveate.results import Result
from foveate.sources.images import Pixels, as_bgr
from foveate.tasks import task_of
from foveate.tasks.task import Lap, no_lap


class HostPipeline:
    """A `Pipeline` that runs a plan's trunk on whole frames, and its branches only where the task reads them."""

    pins_frames = False

    def __init__(self, plan: Plan, target: CpuTarget, imgsz: Size) -> None:
        # On a CPU a batch is no faster than its frames one by one, so we batch only where the file insists.
        self.batch_size = self.least_batch = plan.batch or 1
        self._spec = plan.spec
        self._plan = replace(plan, graphs={})  # the sessions hold their own copies of the graphs
        self._task = task_of(plan.spec)
        self._imgsz = imgsz
        # Windows come in thousands of shapes, which suits ONNX Runtime. Its FP32 also keeps boxes and masks sharp.
        # A tower's run is over before a second thread would have woken, so only the prototypes get more than one.
        threads = {name: target.threads if name == PROTOTYPES else 1 for name in plan.branches}
        self._sessions = {name: CpuTarget(threads[name]).open(plan.graphs[name]) for name in plan.branches}
        self._sessions[TRUNK] = target.open(plan.graphs[TRUNK])

    def fit(self, frame_size: Size) -> Fit:
        """Return where a frame of this size lies in the network's input."""
        return fit_for(self._spec, frame_size, self._imgsz, any_shape=self._plan.size is None)

    def at_size(self, imgsz: Size) -> "HostPipeline":
        """Return a pipeline on the same sessions that fits pictures into another size, if the file allows that."""
        other = copy.copy(self)
        other._imgsz = self._imgsz if self._plan.size else imgsz
        return other

    def input_size(self, frame_size: Size) -> Size:
        return self.fit(frame_size).network

    def warmup(self, frame_size: Size, batch: int = 1) -> None:
        # With no threshold every branch runs at its full size, so each session's memory grows now.
        self.run([np.full((*frame_size, 3), PAD_GREY, np.uint8)], Options(conf=0, iou=self._spec.iou, max_det=8))

    def new_frame(self, size: Size) -> Image:
        return np.empty((*size, 3), np.uint8)

    def stage(self, frame: Pixels) -> Image:
        return as_bgr(frame)

    def run(self, frames: Sequence[Pixels], options: Options, lap: Lap = no_lap) -> list[Result]:
        results: dict[int, Result] = {}
        for batch in batches(self, frames):
            for index, outputs in zip(batch, self.infer([frames[at] for at in batch], lap), strict=True):
                fit = self.fit(size_of(frames[index]))
                results[index] = self._task.finish(self.heads(outputs), fit, self._spec, options, lap)
        return [results[index] for index in range(len(frames))]

    def input_for(self, frames: Sequence[Pixels]) -> Image:
        """Return what the trunk takes: (batch, height, width, 3) BGR, or one grey channel."""
        size = self.input_size(size_of(frames[0]))
        batch = np.empty((self.batch_size, *size, self._spec.preprocessing.planes), np.uint8)
        batch[len(frames) :] = PAD_GREY
        for frame, slot in zip(frames, batch, strict=False):
            prepare(self.stage(frame), self._spec.preprocessing, self.fit(size_of(frame)), slot)
        return batch

    def infer(self, frames: Sequence[Pixels], lap: Lap = no_lap) -> list[Outputs]:
        batch = self.input_for(frames)
        lap("resize")
        outputs = self._sessions[TRUNK].run({IMAGES: batch})
        lap("network")
        return [{name: values[index] for name, values in outputs.items()} for index in range(len(frames))]

    def heads(self, outputs: Outputs) -> Any:
        """Return what the task reads from one picture's outputs, which is `Heads` if it finds objects."""
        lazy = {
            name: LazyMap(branch, self._sessions[name], outputs[branch.features])
            for name, branch in self._plan.branches.items()
        }
        return self._task.read(self._spec, self._plan.head, outputs, lazy)
