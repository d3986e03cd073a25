"""Classification: a probability for each class, for the whole picture.

Both layouts are (batch, classes). The values of "probabilities" sum to 1, and "logits" come before a softmax.
"""

from collections.abc import Collection, Mapping

from foveate.arrays import Floats
from foveate.errors import ModelError, OptionError
from foveate.heads import Outputs
from foveate.heads.maps import PREDICTIONS, FeatureMap
from foveate.ops.decoding import softmax
from foveate.ops.fitting import Fit
from foveate.options import Options
from foveate.results import Classification
from foveate.spec import HeadLayout, ModelSpec, Preprocessing
from foveate.tasks.task import Lap, Shapes, Stock, Task, no_lap, require_finite

_YOLOV5_CROP = Preprocessing("crop-resize", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
_IMAGENET = "--resize resize-crop --crop-fraction 0.875 --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225"


class Classify(Task[Floats]):
    def fits(self, layout: str, classes: int, shapes: Shapes) -> bool:
        return shapes[0][1] == classes

    def stock_layouts(self, stock: Stock) -> tuple[str, ...]:
        return ("probabilities",) if stock.task else ("logits",)

    def stock_preprocessing(self, stock: Stock) -> Preprocessing:
        return Preprocessing("resize-crop") if stock.task else _YOLOV5_CROP

    def possible_layouts(self, predictions: Floats) -> tuple[str, ...]:
        return (classifier_layout(predictions),)

    def check_attached(self, spec: ModelSpec, predictions: Floats, last_op: str, given: Collection[str]) -> None:
        if len(predictions) == 1 or last_op == "Sigmoid":
            raise ModelError("it scores each output by itself, and foveate's classifiers choose one class of many.")
        if missing := [f"--{name}" for name in ("resize", "mean", "std") if name not in given]:
            raise OptionError(
                f"A classifier needs the preprocessing that it was trained with: give {', '.join(missing)}. "
                f"For most ImageNet models that is {_IMAGENET}"
            )

    def read(
        self, spec: ModelSpec, head: HeadLayout | None, outputs: Outputs, lazy: Mapping[str, FeatureMap]
    ) -> Floats:
        values = outputs[PREDICTIONS]
        require_finite(values)
        return softmax(values) if spec.layout == "logits" else values.copy()

    def finish(self, probs: Floats, fit: Fit, spec: ModelSpec, options: Options, lap: Lap = no_lap) -> Classification:
        return Classification(probs, spec.names)


CLASSIFY = Classify(
    name="classify",
    noun="classifier",
    result=Classification,
    layouts=("probabilities", "logits"),
    resizes=("letterbox", "resize-crop", "stretch", "crop-resize"),
    default_size=(224, 224),
    outputs={PREDICTIONS: 2},
)


def classifier_layout(values: Floats) -> str:
    """Return the layout of what a classifier gave for one picture."""
    return "probabilities" if values.min() >= 0 and abs(values.sum() - 1) < 1e-3 else "logits"
