"""A network on a GPU, which reads and writes memory that the caller owns. Nothing here knows what the tensors mean."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from foveate.cuda.driver import Stream


class Shape(NamedTuple):
    """The shape of a network's input, which has three planes."""

    batch: int
    height: int
    width: int

    @property
    def nchw(self) -> tuple[int, int, int, int]:
        return self.batch, 3, self.height, self.width


@dataclass(frozen=True)
class Profile:
    """A range of input shapes, and the one in it that the engine is tuned for."""

    least: Shape
    usual: Shape
    most: Shape

    @classmethod
    def only(cls, shape: Shape) -> "Profile":
        return cls(shape, shape, shape)

    def admits(self, shape: Shape) -> bool:
        return all(low <= value <= high for low, value, high in zip(self.least, shape, self.most, strict=True))


@dataclass(frozen=True)
class Tensor:
    """The shape and the type of an input or an output."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # FP32 or FP16

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Buffers:
    """Addresses on the GPU."""

    input: int
    outputs: Mapping[str, int]


class Engine(Protocol):
    """A network that is open on a GPU. It serves one thread at a time, with the GPU's context current."""

    stream: "Stream"  # where its work goes
    profiles: list[Profile]
    input_dtype: np.dtype[Any]

    def outputs(self, shape: Shape) -> dict[str, Tensor]: ...

    def run(self, shape: Shape, buffers: Buffers) -> None:
        """Run in the stream's order."""

    def for_capture(self, shape: Shape, buffers: Buffers) -> Callable[[], None] | None:
        """Return the same run with state of its own, which a CUDA graph can record; or None if there can be none."""


@dataclass(frozen=True)
class Recipe:
    """How to build an engine from a graph."""

    precision: str  # what the graph already holds: fp32, fp16 or int8
    profiles: tuple[Profile, ...]
    workspace: int | None  # bytes


class GpuBackend(Protocol):
    """A library that runs graphs on a GPU. A new one needs an entry in `table.GPU_BACKENDS`.

    Its class is called with the `Gpu`. That proves that it can run there, or raises DeviceError with the missing piece.
    """

    version: str  # with its name, for people to read

    def build(self, graph: bytes, recipe: Recipe) -> bytes:
        """Return the plan for an ONNX graph: the bytes that `open` takes, and that the cache keeps."""

    def open(self, plan: bytes) -> Engine | None:
        """Open a plan. Return None if it is damaged or was built for something else."""
