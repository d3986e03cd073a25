"""Calling a loaded model."""

import os
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, cast, overload

from foveate.arrays import Image, Size
from foveate.backends import GpuTarget, RemoteTarget, Target
from foveate.backends.cores import usable_cores
from foveate.errors import InputError, OptionError
from foveate.masking import refuse_addresses
from foveate.options import Options, Overrides, checked_bit_depth, checked_size, positive_int
from foveate.pipelines import Pipeline
from foveate.pipelines.crew import Crew, on_threads
from foveate.pipelines.streaming import camera_results, stream_results
from foveate.results import Classification, Detections, Result
from foveate.sources.frame import Frame
from foveate.sources.images import Picture, read_image, read_pixels
from foveate.sources.reading import Source
from foveate.spec import ModelSpec

if TYPE_CHECKING:
    from typing_extensions import Unpack

Pictures = list[Any] | tuple[Picture, ...]  # a list's items are pictures too; Any lets list[str] and the like pass

_MOST_ROUND_A_GPU = 8


class Model:
    """A loaded model. It is safe to call from many threads, and keeps no hold on the pictures it is given."""

    def __init__(
        self, spec: ModelSpec, pipeline: Pipeline, target: Target, options: Options, crew: Crew | None = None
    ) -> None:
        self.spec = spec
        self.pipeline = pipeline
        self.target = target
        self.options = options  # the defaults for each call
        self.crew = crew
        self.tile = target.tile if isinstance(target, RemoteTarget) else None  # a tile's side, here or on its server
        self.bit_depth: int | None = None  # the default for each call

    def __repr__(self) -> str:
        return f"Model({self.spec.task}, {len(self.spec.names)} classes, on {self.target})"

    @property
    def gpu(self) -> int | None:
        """The number of the GPU that it runs on."""
        return self.target.gpu.ordinal if isinstance(self.target, GpuTarget) else None

    @overload
    def __call__(self, images: Picture, *, bit_depth: int | None = None, **options: "Unpack[Overrides]") -> Result: ...
    @overload
    def __call__(
        self, images: Pictures, *, bit_depth: int | None = None, **options: "Unpack[Overrides]"
    ) -> list[Result]: ...
    def __call__(
        self, images: Picture | Pictures, *, bit_depth: int | None = None, **options: "Unpack[Overrides]"
    ) -> Result | list[Result]:
        """The result for a BGR array (on the host or the GPU), a Pillow image, a path or bytes; a list gives a list.

        Options such as `conf`, `iou`, `classes` (names or ids) and `max_det` apply to this call only. So does
        `bit_depth`, which says how many bits a camera's uint16 pixels use.
        """
        settings, depth = self.options.updated(options, self.spec), checked_bit_depth(bit_depth) or self.bit_depth

        def run(pipeline: Pipeline, pictures: Pictures) -> list[Result]:
            results = pipeline.run([read_pixels(picture, depth) for picture in pictures], settings)
            return [_with_depth(result, depth) for result in results] if depth else results

        if not isinstance(images, list | tuple):
            return run(self.pipeline, [images])[0]
        results, step = [], self.pipeline.batch_size
        if self.crew and step == 1 and self.crew.pays_for(len(images)):
            shared = self.crew.pipeline()
            return list(on_threads(self.crew.size, lambda image: run(shared, [image])[0], images))
        for start in range(0, len(images), step):  # files are decoded as they are needed, however long the list
            results += run(self.pipeline, images[start : start + step])
        return results

    def stream(
        self,
        source: Source | int,
        *,
        on_error: Callable[[InputError], None] | None = None,
        parallel: bool | None = None,
        bit_depth: int | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        verify: bool = True,
        proxy: bool = False,
        **options: "Unpack[Overrides]",
    ) -> Generator[tuple[Frame, Result], None, None]:
        """Each frame of a file, folder, pattern, video or iterable with its result, in order, decoding ahead.

        An unreadable input raises InputError in its turn, unless `on_error` takes it: then the rest carry on.
        On a CPU, `parallel` runs a frame on each core. It is on for paths, and off for an iterable, which may be live.
        A frame's `image` is uint8, whatever the `bit_depth`.

        A camera (a URL, a USB index or device, or a GStreamer pipeline) gives its newest frame each time, without end,
        and is reconnected when it is lost. One that fails before its first frame is an unreadable input. Its
        certificate is checked, against `ca_file` or else the system's, unless `verify` is off. It is reached directly,
        unless `proxy` lets `http_proxy` apply.
        """
        settings, depth = self.options.updated(options, self.spec), checked_bit_depth(bit_depth) or self.bit_depth
        if isinstance(source, str | int | PurePath):
            from foveate.sources.addresses import Address  # `import foveate` need not pay for it

            if (address := Address.parse(str(source))).kind != "file":
                from foveate.sources.connection import Connection, checked_ca_file

                refuse_addresses(ca_file=ca_file)
                trusted = None if ca_file is None else checked_ca_file(ca_file)
                connection = Connection(ca_file=trusted, verify=verify, proxy=proxy)
                results = camera_results(self.pipeline, address, connection, self.gpu, settings)
                return _reporting(results, on_error, patient=True)
        files = cast(Source, source)
        crew = self.crew if (_names_files(files) if parallel is None else parallel) else None
        return _reporting(stream_results(self.pipeline, crew, files, settings, depth), on_error)

    def classify(self, image: Picture, found: Detections, margin: float = 0.1, top: int = 5) -> Detections:
        """Another model's detections, with `top` set to this classifier's best classes for each one's crop.

        Each box is grown on each side by `margin` of its size.
        """
        if self.spec.task != "classify":
            raise OptionError(f"Classifying crops needs a classifier, and this is a {self.spec.task} model.")
        count, ranked = positive_int("top", top), []
        picture, step = read_image(image, found.bit_depth or self.bit_depth), self.pipeline.batch_size
        for start in range(0, len(found), step):  # a crowd's crops, all at once, could outweigh the picture many times
            results = self(found[start : start + step].crops(picture, margin))
            ranked += [cast(Classification, result).top(count) for result in results]
        return found.replace(top=ranked)

    def input_size(self, frame_size: Size) -> Size:
        """The (height, width) at which the network sees a frame of this (height, width)."""
        return self.pipeline.input_size(checked_size(frame_size))

    def warmup(self, frame_size: Size, batch: int = 1) -> None:
        """Prepare for frames of this (height, width), `batch` at a time, so that the first real one is on time."""
        self.pipeline.warmup(checked_size(frame_size), positive_int("batch", batch))

    def new_frame(self, frame_size: Size) -> Image:
        """An empty BGR array of this (height, width) to capture or decode into. On a GPU it is pinned, and faster."""
        return self.pipeline.new_frame(checked_size(frame_size))


def _with_depth(result: Result, depth: int) -> Result:
    return result.replace(bit_depth=depth) if isinstance(result, Detections) else replace(result, bit_depth=depth)


def workers_for(model: Model) -> int:
    """How many threads keep it busy. Round a GPU they decode and finish frames, and take turns at it."""
    if model.crew:
        return model.crew.size
    return 1 if model.gpu is None else min(max(usable_cores(), 2), _MOST_ROUND_A_GPU)


def _names_files(source: Source) -> bool:
    return all(
        isinstance(item, str | os.PathLike) for item in (source if isinstance(source, list | tuple) else [source])
    )


def _reporting(
    items: Generator[tuple[Frame, Result] | InputError, None, None],
    on_error: Callable[[InputError], None] | None,
    patient: bool = False,
) -> Generator[tuple[Frame, Result], None, None]:
    """If `patient`, errors after the first frame are never raised."""
    waits = False
    with closing(items):
        for item in items:
            if not isinstance(item, InputError):
                waits = patient
                yield item
            elif on_error is not None:
                on_error(item)
            elif not waits:
                raise item
