"""The pipeline that runs on the host: numpy and cv2 round one or more sessions."""

import copy
from collections.abc import Sequence

import numpy as np

from foveate.arrays import Image, Size
from foveate.backends import CpuTarget
from foveate.graph.plan import IMAGES, TRUNK, Plan
from foveate.heads import Heads
from foveate.heads.maps import PROTOTYPES
from foveate.ops.fitting import PAD_GREY, Fit
from foveate.ops.preparing import fit_for, prepare
from foveate.options import Options
from foveate.pipelines import Lap, batches, no_lap, size_of
from foveate.pipelines.detect import detect
from foveate.pipelines.lazy import LazyMap
from foveate.pipelines.outputs import Outputs, read_heads, read_probabilities
from foveate.results import Classification, Result
from foveate.sources.images import Pixels, as_bgr


class HostPipeline:
    pins_frames = False

    def __init__(self, plan: Plan, target: CpuTarget, imgsz: Size) -> None:
        # On a CPU a batch is no faster than its frames one by one, so we batch only where the file insists.
        self.batch_size = self.least_batch = plan.batch or 1
        self._spec, self._head, self._branches, self._imgsz = plan.spec, plan.head, plan.branches, imgsz
        self._any_shape = plan.size is None
        # Windows come in thousands of shapes, which suits ONNX Runtime. Its FP32 also keeps boxes and masks sharp.
        # The towers' are over before a second thread would have woken.
        threads = {name: target.threads if name == PROTOTYPES else 1 for name in plan.branches}
        self._sessions = {name: CpuTarget(threads[name]).open(plan.graphs[name]) for name in plan.branches}
        self._sessions[TRUNK] = target.open(plan.graphs[TRUNK])

    def fit(self, frame_size: Size) -> Fit:
        return fit_for(self._spec, frame_size, self._imgsz, self._any_shape)

    def at_size(self, imgsz: Size) -> "HostPipeline":
        """The same sessions, with pictures fitted into another size if the file allows that."""
        other = copy.copy(self)
        other._imgsz = imgsz if self._any_shape else self._imgsz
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
                if self._spec.task == "classify":
                    results[index] = Classification(read_probabilities(self._spec, outputs), self._spec.names)
                else:
                    fit = self.fit(size_of(frames[index]))
                    results[index] = detect(self.heads(outputs), fit, self._spec, options, lap)
        return [results[index] for index in range(len(frames))]

    def input_for(self, frames: Sequence[Pixels]) -> Image:
        """What the trunk takes: (batch, height, width, 3) BGR, or one grey channel."""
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

    def heads(self, outputs: Outputs) -> Heads:
        lazy = {
            name: LazyMap(branch, self._sessions[name], outputs[branch.features])
            for name, branch in self._branches.items()
        }
        return read_heads(self._spec, self._head, outputs, lazy)
