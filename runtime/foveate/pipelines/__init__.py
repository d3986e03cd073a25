"""From pictures to finished results. A pipeline is all that `Model` sees of the machinery."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from foveate.arrays import Image, Size
from foveate.heads import Outputs
from foveate.options import Options
from foveate.results import Result
from foveate.sources.images import Pixels
from foveate.tasks.task import Lap, no_lap


class Pipeline(Protocol):
    """Turns frames into results, on the host, on a GPU or on a server. Every method is safe from many threads."""

    @property
    def batch_size(self) -> int:
        """The most frames that run at once."""

    @property
    def least_batch(self) -> int:
        """A run of fewer frames costs as much as one of this many."""

    @property
    def pins_frames(self) -> bool:
        """Whether it is worth copying a frame into `new_frame`'s memory."""

    def input_size(self, frame_size: Size) -> Size:
        """Return the size at which the network sees a frame of this size."""

    def warmup(self, frame_size: Size, batch: int = 1) -> None:
        """Do now whatever would otherwise slow the first such frames."""

    def new_frame(self, size: Size) -> Image:
        """Make an array to fill, in the memory that `run` reads fastest."""

    def stage(self, frame: Pixels) -> Pixels:
        """Put a frame where `run` wants it. Doing this ahead, on another thread, overlaps it with earlier runs."""

    def run(self, frames: Sequence[Pixels], options: Options, lap: Lap = no_lap) -> list[Result]:
        """Return one result for each frame, in order, for any number of frames of any sizes."""

    def infer(self, frames: Sequence[Pixels]) -> list[Outputs]:
        """Run the network alone, on up to `batch_size` frames that share an input size."""

    def heads(self, outputs: Outputs) -> Any:
        """Return what the task reads from one frame's outputs, which is `Heads` if it finds objects."""


def size_of(frame: Pixels) -> Size:
    return frame.shape[0], frame.shape[1]


def batches(pipeline: Pipeline, frames: Sequence[Pixels]) -> Iterator[list[int]]:
    """Yield the frames' positions, in groups that can run at once."""
    by_size: dict[Size, list[int]] = {}
    for index, frame in enumerate(frames):
        by_size.setdefault(pipeline.input_size(size_of(frame)), []).append(index)
    for indices in by_size.values():
        for start in range(0, len(indices), pipeline.batch_size):
            yield indices[start : start + pipeline.batch_size]
