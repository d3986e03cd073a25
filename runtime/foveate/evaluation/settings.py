"""How a model is measured."""

from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args

from foveate.arrays import Size
from foveate.errors import OptionError
from foveate.evaluation.result import Figures
from foveate.model import Model
from foveate.options import Options, Overrides, one_of, positive_int
from foveate.spec import ModelSpec

MethodName = Literal["coco", "yolo"]


@dataclass(frozen=True)
class Settings:
    method: MethodName
    options: Options
    imgsz: Size
    rect_batch: int | None = None  # set for rectangular batches
    single_cls: bool = False
    tile: int | None = None

    @classmethod
    def of(
        cls, model: Model, method: MethodName, imgsz: Size, rect_batch: int | None, single_cls: bool, given: Overrides
    ) -> "Settings":
        """The method's own thresholds take the place of the model's, unless they are `given`."""
        spec, options, tile = model.spec, model.options, model.tile
        one_of("method", method, get_args(MethodName))
        if spec.task == "classify" and (rect_batch or single_cls):
            raise OptionError("--rect and --single-cls apply to detectors, and this model is a classifier.")
        if rect_batch is not None and method != "yolo":
            raise OptionError("--rect is the training code's padding, and not what gets deployed. Add --method yolo.")
        if spec.task != "classify":
            options = replace(options, conf=0.001, class_conf=(), max_det=100)
        if spec.task != "classify" and method == "yolo":
            if spec.preprocessing.resize != "letterbox" or tile:
                raise OptionError("--method yolo is for YOLO models that see a picture whole. Use --method coco.")
            iou = 0.6 if spec.layout == "yolov5" else 0.7
            options = replace(options, iou=iou, max_det=300, multi_label=True, agnostic=single_cls or options.agnostic)
        elif single_cls:
            options = replace(options, agnostic=True)
        batch = None if rect_batch is None else positive_int("rect_batch", rect_batch)
        return cls(method, options.updated(given, spec), imgsz, batch, single_cls, tile)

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
            **common,
            "rect": self.rect_batch is not None,
            "rect_batch": self.rect_batch,
            "single_cls": self.single_cls,
            "tile": self.tile,
            **asdict(options),
            "classes": options.classes and sorted(names[class_id] for class_id in options.classes),
            "class_conf": {names[class_id]: conf for class_id, conf in options.class_conf},
        }
