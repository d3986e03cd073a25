"""The questions that the runtime asks of every task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from foveate.arrays import Floats, Size
from foveate.errors import ModelError
from foveate.heads import Outputs
from foveate.heads.maps import FeatureMap
from foveate.ops.fitting import Fit
from foveate.options import Options
from foveate.results import Result
from foveate.spec import HeadLayout, ModelSpec, Preprocessing, TaskRules

Shapes: TypeAlias = Sequence[tuple[int, ...]]  # of a graph's outputs, fewest axes first
Lap: TypeAlias = Callable[[str], None]  # told the name of each stage as it ends

# One picture's outputs, in a form that is the same for every layout: `Heads` if the task finds objects, else an array.
# Export's check and the engine check compare two runs in this form.
Reading = TypeVar("Reading")


def no_lap(stage: str) -> None:
    """Ignore the end of a stage, as nobody is timing."""


class Stock(NamedTuple):
    """What the metadata says of a stock file, which is one that the training code exported."""

    task: str | None  # Ultralytics names it, and the YOLOv5 and v9 repositories don't
    end_to_end: bool


@dataclass(frozen=True, kw_only=True)
class Task(TaskRules, ABC, Generic[Reading]):
    """All that is particular to one kind of model. A task must define `fits`, `read` and `finish`."""

    name: str
    result: type[Result]  # the class of what `finish` returns
    default_size: Size  # for a stock file that states none
    outputs: Mapping[str, int]  # our name for each of the graph's outputs, and its number of axes; fewest first
    roles: tuple[str, ...] = ()  # what each level's towers give, in the graph's order; with none, it runs whole
    columns: tuple[str, ...] = ()  # the fields of `Detections` that it fills in, beyond boxes, scores and classes

    def has_ranks(self, shapes: Shapes) -> bool:
        """Return whether a graph has this task's number of outputs, each with the right number of axes."""
        return list(map(len, shapes)) == list(self.outputs.values())

    def owns(self, layout: str, classes: int, shapes: Shapes) -> bool:
        """Return whether outputs of these shapes could be this task's, in one of its layouts."""
        return self.has_ranks(shapes) and self.fits(layout, classes, shapes)

    @abstractmethod
    def fits(self, layout: str, classes: int, shapes: Shapes) -> bool:
        """Return whether outputs that have the right ranks also have the right lengths."""

    def stock_layouts(self, stock: Stock) -> tuple[str, ...]:
        """Return the layouts that a stock file may have if it is this task's."""
        return self.layouts if stock.task == self.name else ()

    def stock_preprocessing(self, stock: Stock) -> Preprocessing:
        """Return how the training code prepares a stock file's pictures."""
        return Preprocessing(self.resizes[0])

    def possible_layouts(self, predictions: Floats) -> tuple[str, ...]:
        """Return the layouts that a file with no metadata may have, given its predictions for a blank picture."""
        return self.layouts

    def check_attached(self, spec: ModelSpec, predictions: Floats, last_op: str, given: Collection[str]) -> None:
        """Raise an error if `foveate attach` should not give this spec to a file, although the shapes fit.

        `last_op` is the operator that makes the predictions. `given` names the preprocessing that the user stated.
        """

    @abstractmethod
    def read(
        self, spec: ModelSpec, head: HeadLayout | None, outputs: Outputs, lazy: Mapping[str, FeatureMap]
    ) -> Reading:
        """Return one picture's outputs as `finish` takes them. `head` is None if the graph ran whole."""

    @abstractmethod
    def finish(self, reading: Reading, /, fit: Fit, spec: ModelSpec, options: Options, lap: Lap = no_lap) -> Result:
        """Return one picture's result, in the source's pixels."""


class NotFinite(ModelError):
    """The network gave NaN or infinity. NaN passes no threshold, so unchecked it would look like an empty scene."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message or "The model gives NaN or infinite values. Its weights are damaged, or it overflows FP16."
        )


def require_finite(*arrays: Floats) -> None:
    """Raise `NotFinite` if any value is NaN or infinite."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise NotFinite
