"""Frames in, results out: upload, fill in the jobs, launch, download."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from foveate.arrays import Image, Size, size_text
from foveate.backends.engine import Engine, Shape
from foveate.cuda.job import Job
from foveate.errors import OptionError
from foveate.heads import Outputs
from foveate.heads.maps import PROTOTYPES
from foveate.ops.fitting import PAD_GREY, Fit
from foveate.ops.preparing import fit_for, input_range
from foveate.options import Options, lowest_conf, thresholds
from foveate.pipelines import batches, size_of
from foveate.pipelines.cuda.describing import DeviceOutput, describe_heads, describe_picture
from foveate.pipelines.cuda.launcher import Launcher
from foveate.pipelines.cuda.steps import STEPS
from foveate.pipelines.cuda.uploads import Uploader
from foveate.pipelines.cuda.workspace import Workspace
from foveate.results import Result
from foveate.sources.device_images import DeviceImage
from foveate.sources.images import Pixels
from foveate.spec import HeadLayout, ModelSpec
from foveate.tasks import task_of
from foveate.tasks.task import Lap, NotFinite, no_lap

MAX_MASK_BYTES = 256 << 20  # for one picture; beyond this its masks are drawn in numpy
_WARM_MASK_FRAMES = 4  # a warm-up makes room for boxes that cover the frame this many times
_FRAMES_IN_FLIGHT = 5  # in a stream: being read, waiting, and with the caller
_MOST_PREPARED = 256
_MAX_INT = 2**31 - 1
_FIND_NOTHING = Options(conf=1, iou=1, max_det=1)


@dataclass(frozen=True)
class _Prepared:
    """What stays the same for all frames of one size and layout, in one slot of one input shape."""

    fit: Fit
    job: Job
    outputs: Mapping[str, DeviceOutput]


class CudaPipeline:
    """A `Pipeline` round a GPU engine. What the kernels can't finish, the task finishes on the host."""

    pins_frames = True

    def __init__(self, engine: Engine, spec: ModelSpec, head: HeadLayout | None, imgsz: Size) -> None:
        self.engine = engine
        self._spec = spec
        self._head = head
        self._imgsz = imgsz
        self._task = task_of(spec)
        self._steps = STEPS.get(spec.task)
        self._gpu = engine.stream.gpu
        fitting = [profile for profile in engine.profiles if profile.admits(Shape(profile.most.batch, *imgsz))]
        if not fitting:
            most = engine.profiles[-1].most
            raise OptionError(
                f"This engine was built for {size_text(most[1:])}, so it can't run at {size_text(imgsz)}. "
                "Leave imgsz out, or build it again with that size."
            )
        self._general = max(fitting, key=lambda profile: profile.most)  # by batch, then by size
        self.least_batch = self._general.least.batch
        self.batch_size = self._general.most.batch
        self._lock = threading.Lock()  # one run at a time
        self._prepared: dict[object, _Prepared] = {}
        _, largest = input_range(spec, imgsz)
        room = Shape(self.batch_size, *map(min, largest, self._general.most[1:]))
        with self._gpu.current():
            self._uploader = Uploader(self._gpu)
            self._workspace = Workspace(engine, spec, room, raw_heads=head is not None)
            self._launcher = Launcher(engine, spec, self._workspace)

    def fit(self, frame_size: Size) -> Fit:
        """Return where a frame of this size lies in the input, which is camera-shaped if the engine takes that."""
        tight = fit_for(self._spec, frame_size, self._imgsz)
        admitted = self._general.admits(Shape(self.batch_size, *tight.network))
        return tight if admitted else fit_for(self._spec, frame_size, self._imgsz, any_shape=False)

    def input_size(self, frame_size: Size) -> Size:
        return self.fit(frame_size).network

    def warmup(self, frame_size: Size, batch: int = 1) -> None:
        count = min(batch, self.batch_size)
        with self._gpu.current():
            images = [self._uploader.new_frame(frame_size) for _ in range(count + _FRAMES_IN_FLIGHT)]
            for image in images:
                image.fill(PAD_GREY)
            staged = [self._uploader.stage(image) for image in images]  # all at once, so that the pools keep as many
            with self._lock:
                if self._steps and "masks" in self._task.columns:
                    room = min(_WARM_MASK_FRAMES * frame_size[0] * frame_size[1], MAX_MASK_BYTES)
                    for slot in range(count):
                        self._workspace.reserve_bitmaps(slot, room)
                self._launch(staged[:count], _FIND_NOTHING, capture=True)

    def new_frame(self, size: Size) -> Image:
        with self._gpu.current():
            return self._uploader.new_frame(size)

    def stage(self, frame: Pixels) -> DeviceImage:
        with self._gpu.current():
            return self._uploader.stage(frame)

    def run(self, frames: Sequence[Pixels], options: Options, lap: Lap = no_lap) -> list[Result]:
        results: dict[int, Result] = {}
        with self._gpu.current():
            for batch in batches(self, frames):
                staged = [self._uploader.stage(frames[at]) for at in batch]
                lap("upload")
                with self._lock:
                    prepared = self._launch(staged, options)
                    if self._grow_bitmaps(len(staged)):
                        self._launch(staged, options)
                    lap("gpu")
                    for slot, index in enumerate(batch):
                        results[index] = self._result(slot, prepared[slot], options)
                lap("download")
        return [results[index] for index in range(len(frames))]

    def infer(self, frames: Sequence[Pixels]) -> list[Outputs]:
        with self._gpu.current(), self._lock:
            prepared = self._launch([self._uploader.stage(frame) for frame in frames], _FIND_NOTHING)
            return [self._workspace.download_outputs(picture.outputs) for picture in prepared]

    def heads(self, outputs: Outputs) -> Any:
        """Return what the task reads from one picture's outputs, which is `Heads` if it finds objects."""
        return self._task.read(self._spec, self._head, outputs, {})

    def _launch(self, frames: Sequence[DeviceImage], options: Options, capture: bool = False) -> list[_Prepared]:
        """Fill in a job for each frame, run them all, and wait."""
        workspace = self._workspace
        shape = Shape(max(len(frames), self.least_batch), *self.input_size(size_of(frames[0])))
        prepared = [self._prepare(shape, slot, frame) for slot, frame in enumerate(frames)]
        for slot, (frame, picture) in enumerate(zip(frames, prepared, strict=True)):
            workspace.jobs[slot] = picture.job
            job = workspace.jobs[slot]
            job.pixels = frame.address + picture.job.pixels.value
            job.bitmaps = workspace.bitmaps[slot].address
            job.mask_capacity = workspace.bitmaps[slot].size
            job.conf = lowest_conf(options)
            job.iou = options.iou
            job.max_det = min(options.max_det, _MAX_INT)
            job.max_nms = min(options.max_nms, _MAX_INT) if job.suppress else _MAX_INT
            job.every_class = options.every_class(self._spec)
            job.agnostic = options.agnostic
        workspace.thresholds[:] = thresholds(options, len(self._spec.names))
        self._launcher.run(shape, len(frames), capture)
        return prepared

    def _prepare(self, shape: Shape, slot: int, frame: DeviceImage) -> _Prepared:
        """Return all of a frame's job that depends neither on its address nor on the options."""
        key = shape, slot, frame.shape, frame.strides
        if key not in self._prepared:
            if len(self._prepared) >= _MOST_PREPARED:
                self._prepared.clear()
            fit = self.fit(size_of(frame))
            outputs = self._workspace.outputs(shape, slot)
            heads = describe_heads(self._spec, self._head, outputs) if self._steps else {}
            picture = describe_picture(frame, fit, self._spec.preprocessing, outputs.get(PROTOTYPES))
            job = Job(**picture, **heads, **self._workspace.describe_memory(shape, slot))
            self._prepared[key] = _Prepared(fit, job, outputs)
        return self._prepared[key]

    def _grow_bitmaps(self, count: int) -> bool:
        """Make room for masks that didn't fit, and return whether the jobs must run again."""
        grown = False
        for slot in range(count):
            needed = self._workspace.findings[slot].mask_bytes
            if self._workspace.bitmaps[slot].size < needed <= MAX_MASK_BYTES:
                self._workspace.reserve_bitmaps(slot, min(2 * needed, MAX_MASK_BYTES))
                grown = True
        return grown

    def _result(self, slot: int, picture: _Prepared, options: Options) -> Result:
        """Return what the kernels found or, where they could not do it all, what the task makes of the outputs."""
        workspace = self._workspace
        findings = workspace.findings[slot]
        if findings.not_finite:
            raise NotFinite
        rare_options = options.merge or options.mask_recipe != "source"
        too_much = findings.overflowed or findings.mask_bytes > workspace.bitmaps[slot].size
        if self._steps is None or rare_options or too_much:
            heads = self.heads(workspace.download_outputs(picture.outputs))
            return self._task.finish(heads, picture.fit, self._spec, options)
        pixels = workspace.download_bitmaps(slot)
        return self._steps.read(workspace.detections(slot), pixels, picture.fit.source, self._spec)
