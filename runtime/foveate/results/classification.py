"""What a classifier says of a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from foveate.arrays import Floats, Image, Size
from foveate.drawing import Canvas, legible
from foveate.results.result import LabelStyle, Result, TensorLayouts, Tensors
from foveate.sources.images import Picture, read_image


class ClassScore(NamedTuple):
    """One class, and how likely a classifier finds it."""

    class_id: int
    name: str
    score: float

    def to_dict(self) -> dict[str, Any]:
        return {"class_id": self.class_id, "class": self.name, "score": round(self.score, 5)}


@dataclass(frozen=True, eq=False, repr=False)
class Classification(Result):
    """A probability for each class."""

    tensors: ClassVar[TensorLayouts] = {"probs": ("FP32", [-1])}

    probs: Floats  # (classes,), summing to 1
    names: tuple[str, ...] = ()
    bit_depth: int | None = None

    def summary(self) -> str:
        """Return the three likeliest classes, such as "cat 0.91, dog 0.05, fox 0.01"."""
        return ", ".join(f"{best.name} {best.score:.2f}" for best in self.top(3))

    def top(self, count: int = 5) -> list[ClassScore]:
        """Return the likeliest classes, best first."""
        order = np.argsort(-self.probs, kind="stable")[:count].tolist()
        return [
            ClassScore(class_id, class_name(self.names, class_id), float(self.probs[class_id])) for class_id in order
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, as in a JSON line."""
        return {"top": [best.to_dict() for best in self.top()]}

    def plot(self, image: Picture) -> Image:
        """Return a BGR copy of the picture with the likeliest classes listed on it."""
        canvas = Canvas(read_image(image, self.bit_depth))
        top = self.top()
        canvas.ranking([f"{best.score:.2f} {legible(best.name, best.class_id)}" for best in top], top[0].class_id)
        return canvas.image

    def to_tensors(self) -> Tensors:
        return {"probs": np.asarray(self.probs, np.float32)}

    @classmethod
    def from_tensors(cls, tensors: Tensors, names: tuple[str, ...], size: Size, columns: Sequence[str]) -> Result:
        return cls(tensors["probs"].reshape(len(names)), names)

    def tally(self) -> list[str]:
        return [self.top(1)[0].name]

    def label_text(self, size: Size, style: LabelStyle) -> str:
        return "".join(f"{best.score:.2f} {best.name}\n" for best in self.top())


def class_name(names: tuple[str, ...], class_id: int) -> str:
    """Return a class's name, or its id as text if it has none."""
    return names[class_id] if 0 <= class_id < len(names) else str(class_id)
