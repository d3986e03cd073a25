"""Calling a loaded model."""

import math
import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from itertools import chain
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, cast, overload

from foveate.arrays import Image, Size
from foveate.backends import GpuTarget, Target
from foveate.errors import InputError, OptionError
from foveate.masking import refuse_addresses
from foveate.options import Options, Overrides, checked_bit_depth, checked_size, positive_int
from foveate.pipelines import Pipeline
from foveate.results import AnyResult, Classification, Detections
from foveate.scheduling import Scheduler
from foveate.sources.frame import Frame
from foveate.sources.images import Picture, read_image, read_pixels
from foveate.sources.reading import Frames, Source, lazy_frames
from foveate.spec import ModelSpec
from foveate.streams import Stream
from foveate.streams.running import Results, is_long, run_in_order, run_newest
from foveate.tasks import task_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Pictures = list[Any] | tuple[Picture, ...]  # a list's items are pictures too; Any lets list[str] and the like pass


class StreamOptions(Overrides, total=False):
    """The keywords of `Model.stream` and `Model.track`, beyond those of a call."""

    on_error: Callable[[InputError], None] | None
    stride: int
    parallel: bool | None
    bit_depth: int | None
    ca_file: str | os.PathLike[str] | None
    verify: bool
    proxy: bool


class Model:
    """A loaded model. It is safe to call from many threads, and keeps no hold on the pictures it is given."""

    def __init__(
        self,
        spec: ModelSpec,
        scheduler: Scheduler,
        target: Target,
        options: Options,
        tile: int | None = None,
        bit_depth: int | None = None,
    ) -> None:
        self.spec = spec
        self.scheduler = scheduler
        self.target = target
        self.options = options  # the defaults for each call
        self.tile = tile  # a tile's side, here or on the model's server
        self.bit_depth = bit_depth  # the default for each call

    def __repr__(self) -> str:
        return f"Model({self.spec.task}, {len(self.names)} classes, on {self.target})"

    @property
    def names(self) -> tuple[str, ...]:
        """The class names, by class id."""
        return self.spec.names

    @property
    def gpu(self) -> int | None:
        """The number of the GPU that the model runs on, or None."""
        return self.target.gpu.ordinal if isinstance(self.target, GpuTarget) else None

    @property
    def pipeline(self) -> Pipeline:
        """The pipeline that runs one frame quickest, for tools that time its stages or read its raw outputs."""
        return self.scheduler.pipeline

    @overload
    def __call__(
        self, images: Picture, *, bit_depth: int | None = None, **options: "Unpack[Overrides]"
    ) -> AnyResult: ...
    @overload
    def __call__(
        self, images: Pictures, *, bit_depth: int | None = None, **options: "Unpack[Overrides]"
    ) -> list[AnyResult]: ...
    def __call__(
        self, images: Picture | Pictures, *, bit_depth: int | None = None, **options: "Unpack[Overrides]"
    ) -> AnyResult | list[AnyResult]:
        """Run the model on a BGR array (on the host or the GPU), a Pillow image, a path or bytes. A list gives a list.

        Options such as `conf`, `iou`, `classes` (names or ids) and `max_det` apply to this call only. So does
        `bit_depth`, which says how many bits a camera's uint16 pixels use.
        """
        settings = self.options.updated(options, self.spec)
        depth = checked_bit_depth(bit_depth) or self.bit_depth

        def run(pipeline: Pipeline, pictures: Pictures) -> list[AnyResult]:
            results = pipeline.run([read_pixels(picture, depth) for picture in pictures], settings)
            return [result.replace(bit_depth=depth) for result in results] if depth else results

        if not isinstance(images, list | tuple):
            return run(self.pipeline, [images])[0]
        # Files are decoded a batch at a time, however long the list.
        # An array on a GPU is read on the caller's thread, since its library names that thread's CUDA stream.
        if self.scheduler.pays_for(len(images)) and (self.gpu is None or _names_files(images)):
            return list(chain.from_iterable(self.scheduler.map(run, _split(images, self.scheduler.batch_size))))
        return [result for batch in _split(images, self.pipeline.batch_size) for result in run(self.pipeline, batch)]

    def stream(
        self, source: Source | int, **options: "Unpack[StreamOptions]"
    ) -> Generator[tuple[Frame, AnyResult], None, None]:
        """Yield each frame of a file, folder, pattern, video, iterable or camera with its result, in order.

        An unreadable input raises InputError in its turn, unless `on_error` takes it: then the rest carry on.
        `stride=N` runs every Nth frame of a video, a camera or an iterable of arrays. It skips no image file.
        `parallel` decodes and runs several frames at once. It is on for paths, and off for an iterable, which may be
        live. A frame's `image` is uint8, whatever the `bit_depth`.

        A camera (a URL, a USB index or device, or a GStreamer pipeline) gives its newest frame each time, without end,
        and is reconnected when it is lost. One that fails before its first frame is an unreadable input. Its
        certificate is checked, against `ca_file` or else the system's, unless `verify` is off. It is reached directly,
        unless `proxy` lets `http_proxy` apply.
        """
        return self._stream(source, False, **options)

    def track(
        self, source: Source | int, **options: "Unpack[StreamOptions]"
    ) -> Generator[tuple[Frame, Detections], None, None]:
        """Do as `stream` does, and give each object a track id that it keeps from frame to frame.

        Ids start again from 1 with each video. Arrays and image files are taken as the frames of one video, 25 to the
        second. For any other timing, pass `Frame` objects with their `time`.
        """
        if not self.spec.finds_objects:
            raise OptionError(f"Tracking needs a detector, and this model is a {task_of(self.spec).noun}.")
        return cast(Generator[tuple[Frame, Detections], None, None], self._stream(source, True, **options))

    def classify(self, image: Picture, found: Detections, margin: float = 0.1, top: int = 5) -> Detections:
        """Return another model's detections, with `top` set to this classifier's best classes for each one's crop.

        Each box is grown on each side by `margin` of its size.
        """
        task = task_of(self.spec)
        if task.result is not Classification:
            raise OptionError(f"Classifying crops needs a classifier, and this model is a {task.noun}.")
        top = positive_int("top", top)
        picture = read_image(image, found.bit_depth or self.bit_depth)
        step = self.pipeline.batch_size
        ranked = []
        for start in range(0, len(found), step):  # a crowd's crops, all at once, could outweigh the picture many times
            results = self(found[start : start + step].crops(picture, margin))
            ranked += [cast(Classification, result).top(top) for result in results]
        return found.replace(top=ranked)

    def input_size(self, frame_size: Size) -> Size:
        """Return the (height, width) at which the network sees a frame of this (height, width)."""
        return self.pipeline.input_size(checked_size(frame_size))

    def warmup(self, frame_size: Size, batch: int = 1) -> None:
        """Prepare for frames of this (height, width), `batch` at a time, so that the first real one is on time."""
        self.pipeline.warmup(checked_size(frame_size), positive_int("batch", batch))

    def new_frame(self, frame_size: Size) -> Image:
        """Make an empty BGR array of this (height, width) to capture into. On a GPU it is pinned, and faster."""
        return self.pipeline.new_frame(checked_size(frame_size))

    def _stream(
        self,
        source: Source | int,
        tracks: bool,
        /,
        on_error: Callable[[InputError], None] | None = None,
        stride: int = 1,
        parallel: bool | None = None,
        bit_depth: int | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        verify: bool = True,
        proxy: bool = False,
        **options: "Unpack[Overrides]",
    ) -> Generator[tuple[Frame, AnyResult], None, None]:
        settings = self.options.updated(options, self.spec)
        depth = checked_bit_depth(bit_depth) or self.bit_depth
        stride = positive_int("stride", stride)

        def new_stream() -> Stream:
            if not tracks:
                return Stream(self.spec, settings)
            from foveate.tracking import Tracker  # a program that only predicts need not import it

            return Stream(self.spec, settings, Tracker.for_options(settings))

        def run_files(files: Source) -> Results:
            new_frame = self.pipeline.new_frame if self.pipeline.pins_frames else None
            frames = lazy_frames(files, new_frame, depth, stride)
            on_workers = bool(parallel)
            if parallel is None and _names_files(files):
                on_workers, frames = is_long(frames, self.scheduler)
            on_workers &= self.scheduler.pays_for(math.inf)
            yield from run_in_order(self.scheduler, _timed(frames) if tracks else frames, new_stream, on_workers)

        if isinstance(source, str | int | PurePath):
            from foveate.sources.addresses import Address  # `import foveate` need not pay for it

            if (address := Address.parse(str(source))).kind != "file":
                from foveate.sources.connection import Connection, checked_ca_file
                from foveate.sources.live import newest_frames

                refuse_addresses(ca_file=ca_file)
                trusted = None if ca_file is None else checked_ca_file(ca_file)
                connection = Connection(ca_file=trusted, verify=verify, proxy=proxy)
                frames = newest_frames(address, self.gpu, connection, stride)
                return _reporting(run_newest(self.scheduler, frames, new_stream()), on_error, is_camera=True)
        return _reporting(run_files(cast(Source, source)), on_error, is_camera=False)


def _split(pictures: Pictures, size: int) -> Iterable[Pictures]:
    return (pictures[start : start + size] for start in range(0, len(pictures), size))


def _names_files(source: Source) -> bool:
    items = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(item, str | os.PathLike | InputError) for item in items)


def _timed(frames: Frames) -> Frames:
    """Give a time to the frames that have none, as if they came from one video."""
    from foveate.tracking.clock import USUAL_FPS

    with closing(frames):
        for number, item in enumerate(frames):
            if isinstance(item, Frame) and item.rate is None and not item.time:
                item = item.replace(time=(item.index or number) / USUAL_FPS)
            yield item


def _reporting(
    results: Results, on_error: Callable[[InputError], None] | None, is_camera: bool
) -> Generator[tuple[Frame, AnyResult], None, None]:
    """Pass each error to `on_error`, or else raise it. A camera that has given a frame is waited for instead."""
    was_online = False
    with closing(results):
        for item in results:
            if not isinstance(item, InputError):
                was_online = is_camera
                yield item
            elif on_error is not None:
                on_error(item)
            elif not was_online:
                raise item
