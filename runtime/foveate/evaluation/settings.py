"""How a model is measured."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args

from foveate.arrays import Size
from foveate.errors import OptionError
from foveate.evaluation.result import Figures
from foveate.evaluation.training_code import TrainingCode, training_code_of
from foveate.model import Model
from foveate.options import Options, Overrides, one_of, positive_int
from foveate.spec import ModelSpec

MethodName = Literal["coco", "yolo"]

COCO_MAX_DET = 100

_YOLO_MAX_DET = 300
_ROOM_IN_DENSE_SCENES = 3  # detections for each label: at a confidence of 0.001, many are repeats or false


@dataclass(frozen=True)
class Settings:
    method: MethodName
    options: Options
    imgsz: Size
    rect_batch: int | None = None  # set for rectangular batches
    single_cls: bool = False
    tile: int | None = None
    training_code: TrainingCode | None = None  # set for a detector under the yolo method

    @classmethod
    def of(
        cls,
        model: Model,
        imgsz: Size,
        most_objects: int,
        given: Overrides,
        method: MethodName = "coco",
        rect: bool = False,
        rect_batch: int | None = None,
        single_cls: bool = False,
    ) -> "Settings":
        """The method's own thresholds take the place of the model's, unless they are `given`.

        `most_objects` is the number of labels in the data's fullest picture.
        """
        spec = model.spec
        one_of("method", method, get_args(MethodName))
        if spec.task == "classify":
            if rect or single_cls:
                raise OptionError("--rect and --single-cls apply to detectors, and this model is a classifier.")
            return cls(method, model.options.updated(given, spec), imgsz)
        options = replace(model.options, conf=0.001, class_conf=(), agnostic=single_cls or model.options.agnostic)
        if method == "coco":
            if rect:
                raise OptionError("--rect is the training code's padding, not what gets deployed. Add --method yolo.")
            options = replace(options, max_det=_coco_max_det(most_objects))
            return cls(method, options.updated(given, spec), imgsz, None, single_cls, model.tile)
        if spec.preprocessing.resize != "letterbox" or model.tile:
            raise OptionError("--method yolo is for YOLO models that see a picture whole. Use --method coco.")
        code = training_code_of(spec)
        options = replace(options, iou=code.iou, max_det=_YOLO_MAX_DET, multi_label=True)
        batch = code.rect_batch if rect_batch is None else positive_int("rect_batch", rect_batch)
        return cls(method, options.updated(given, spec), imgsz, batch if rect else None, single_cls, None, code)

    def for_baseline(self, spec: ModelSpec, baseline: ModelSpec) -> "Settings":
        """Classes go by name, since another model may number them otherwise."""
        if (spec.task == "classify") != (baseline.task == "classify"):
            raise OptionError(f"The model's task is {spec.task}, and the baseline's is {baseline.task}.")
        if spec.task == "classify":
            return self
        given, options = self.describe(spec), replace(self.options, classes=None, class_conf=())
        by_name: Overrides = {"classes": given["classes"], "class_conf": given["class_conf"] or None}
        return replace(self, options=options.updated(by_name, baseline))

    def describe(self, spec: ModelSpec) -> Figures:
        common = {"imgsz": list(self.imgsz), "resize": spec.preprocessing.resize}
        if spec.task == "classify":
            return {"method": "top-k", **common}
        options, names = self.options, spec.names
        return {
            "method": self.method,
            **({"training_code": self.training_code.name} if self.training_code else {}),
            **common,
            "rect": self.rect_batch is not None,
            "rect_batch": self.rect_batch,
            "single_cls": self.single_cls,
            "tile": self.tile,
            **asdict(options),
            "classes": options.classes and sorted(names[class_id] for class_id in options.classes),
            "class_conf": {names[class_id]: conf for class_id, conf in options.class_conf},
        }


def _coco_max_det(most_objects: int) -> int:
    """COCO's own limit, unless a picture has more objects than that: then enough for all, in whole hundreds."""
    if most_objects <= COCO_MAX_DET:
        return COCO_MAX_DET
    return math.ceil(_ROOM_IN_DENSE_SCENES * most_objects / 100) * 100
