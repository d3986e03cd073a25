"""What the runtime asks of every kind of result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from foveate.arrays import Array, Image, Size
from foveate.errors import OptionError
from foveate.ops.outlines import Strategy
from foveate.sources.images import Picture

if TYPE_CHECKING:
    from typing_extensions import Self

Tensors: TypeAlias = dict[str, Array]
TensorLayouts: TypeAlias = dict[str, tuple[str, list[int]]]  # by name: KServe's type, and the shape


@dataclass(frozen=True)
class LabelStyle:
    """How label lines are written."""

    with_scores: bool = False
    strategy: Strategy = "bridge"
    tolerance: float = 0
    worst_first: bool = False  # as YOLOv5 writes them


class Result(ABC):
    """What a model gives for one picture. The sinks, the servers and Triton's wire need only these members.

    A subclass's constructor takes each of its attributes as a keyword, as a dataclass's does, and `bit_depth` too.
    """

    tensors: ClassVar[TensorLayouts]  # what it is on Triton's wire
    bit_depth: int | None  # of the picture, so that `plot` reads it as the model did

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.summary()})"

    def replace(self, **fields: Any) -> "Self":
        """Return a copy with some fields set anew, such as `found.replace(masks=None)`."""
        return type(self)(**vars(self) | fields)

    @abstractmethod
    def summary(self) -> str:
        """Return a short line for people."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the keys that it adds to a frame's JSON record."""

    @abstractmethod
    def plot(self, image: Picture) -> Image:
        """Return a BGR copy of the picture with the result drawn on it."""

    @abstractmethod
    def to_tensors(self) -> Tensors:
        """Return the result as `tensors` declares it."""

    @classmethod
    @abstractmethod
    def from_tensors(cls, tensors: Tensors, names: tuple[str, ...], size: Size, columns: Sequence[str]) -> "Result":
        """Undo `to_tensors` for a picture of `size`, and a model that has these class names and columns.

        Tensors that don't fit together raise ValueError.
        """

    def rescaled(self, old: Size, new: Size) -> "Self":
        """Return the result after its picture is resized. One that holds positions or a map must define this."""
        return self

    def tally(self) -> Sequence[str]:
        """Return what it adds to a run's totals: a name for each thing that was found."""
        return [type(self).__name__]

    def label_text(self, size: Size, style: LabelStyle) -> str:
        """Return the label file of a picture of `size`, or refuse if the training code has none for this kind."""
        raise OptionError(f"A label file can't hold this model's {type(self).__name__}. Use --json or --save.")
