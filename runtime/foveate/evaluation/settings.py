"""How a model is measured: what its user may ask for, and the settings that follow from that."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Literal, TypedDict, cast

from foveate.arrays import Size
from foveate.datasets.samples import DataSet
from foveate.errors import OptionError
from foveate.evaluation.report import Figures
from foveate.evaluation.training_code import TrainingCode, training_code_of
from foveate.loading import AnyPath
from foveate.model import Model
from foveate.options import Options, Overrides, positive_int
from foveate.spec import ModelSpec
from foveate.tasks import task_of

MethodName = Literal["coco", "yolo"]

DEFAULT_METHOD: MethodName = "coco"
COCO_MAX_DET = 100

_CONF = 0.001  # of both methods
_YOLO_MAX_DET = 300
_ROOM_IN_DENSE_SCENES = 3  # detections for each label: at so low a confidence, many are repeats or false


class DataKeywords(TypedDict, total=False):
    """How a data set is read. Each is a keyword of `evaluate` and `quantize`, and an option of their commands."""

    split: Annotated[str | None, "Which part of the data set.  [default: val]"]
    images: Annotated[AnyPath | None, "Where a COCO file's images are.  [default: near it]"]
    names: Annotated[
        Sequence[str] | None, "A text file with the data's name for each of the model's classes, in the model's order."
    ]
    by_id: Annotated[bool, "Match classes by their order, and not by name."]
    skip_bad: Annotated[bool, "Leave out and list images that are damaged or badly labelled."]


class ValKeywords(DataKeywords, total=False):
    """Each of these is a keyword of `evaluate`, and an option of `foveate val` with this text as its help."""

    method: Annotated[MethodName, "Whose mAP to match."]
    single_cls: Annotated[bool, "Treat all classes as one."]
    rect: Annotated[bool, "With --method yolo: pad as its rectangular batches do."]
    rect_batch: Annotated[int | None, "The size of those.  [default: the training code's]"]
    save_json: Annotated[AnyPath | None, "Write the detections as a COCO results file."]
    save_txt: Annotated[AnyPath | None, "Write the detections as YOLO label files."]
    save_conf: Annotated[bool, "End each label line with its score."]


class Keywords(ValKeywords, Overrides, total=False):
    """All that `evaluate` takes: its own keywords, and thresholds that replace the method's."""


@dataclass(frozen=True)
class Settings:
    """All that decides a model's figures, but for the data."""

    method: str
    options: Options
    imgsz: Size
    single_cls: bool = False
    tile: int | None = None
    rect_batch: int | None = None  # set for rectangular batches
    training_code: TrainingCode | None = None  # set under the yolo method

    def for_baseline(self, spec: ModelSpec, baseline: ModelSpec) -> "Settings":
        """Return the same settings for another model. Classes go by name, since it may number them otherwise."""
        described = self.describe(spec)
        by_name: Overrides = {"classes": described.get("classes"), "class_conf": described.get("class_conf") or None}
        return replace(self, options=replace(self.options, classes=None, class_conf=()).updated(by_name, baseline))

    def describe(self, spec: ModelSpec) -> Figures:
        """Return the settings as a report states them."""
        common = {
            "method": self.method,
            **({"training_code": self.training_code.name} if self.training_code else {}),
            "imgsz": list(self.imgsz),
            "resize": spec.preprocessing.resize,
        }
        if not spec.finds_objects:  # the rest decides which objects are found
            return common
        options = self.options
        return common | {
            "rect": self.rect_batch is not None,
            "rect_batch": self.rect_batch,
            "single_cls": self.single_cls,
            "tile": self.tile,
            **asdict(options),
            "classes": options.classes and sorted(spec.names[class_id] for class_id in options.classes),
            "class_conf": {spec.names[class_id]: conf for class_id, conf in options.class_conf},
        }


def plain_settings(method: str, model: Model, imgsz: Size, data: DataSet, given: Keywords) -> Settings:
    """Return the settings of a task that is measured in only one way, which its report calls `method`."""
    if given.get("rect") or given.get("single_cls"):
        noun = task_of(model.spec).noun
        raise OptionError(f"--rect and --single-cls apply to detectors, and this model is a {noun}.")
    return Settings(method, _overridden(model.options, given, model.spec), imgsz)


def object_settings(model: Model, imgsz: Size, data: DataSet, given: Keywords) -> Settings:
    """Return the settings for mAP. The method's own thresholds take the place of the model's, unless any is given."""
    spec = model.spec
    single_cls = given.get("single_cls", False)
    options = replace(model.options, conf=_CONF, class_conf=(), agnostic=single_cls or model.options.agnostic)
    if given.get("method", DEFAULT_METHOD) == "coco":
        if given.get("rect"):
            raise OptionError("--rect is the training code's padding, not what gets deployed. Add --method yolo.")
        options = replace(options, max_det=_coco_max_det(data.most_objects))
        return Settings("coco", _overridden(options, given, spec), imgsz, single_cls, model.tile)
    if spec.preprocessing.resize != "letterbox" or model.tile:
        raise OptionError("--method yolo is for YOLO models that see a picture whole. Use --method coco.")
    code = training_code_of(spec)
    batch = code.rect_batch if given.get("rect_batch") is None else positive_int("rect_batch", given["rect_batch"])
    options = _overridden(replace(options, iou=code.iou, max_det=_YOLO_MAX_DET, multi_label=True), given, spec)
    rect_batch = batch if given.get("rect") else None
    return Settings("yolo", options, imgsz, single_cls, rect_batch=rect_batch, training_code=code)


def _overridden(options: Options, given: Keywords, spec: ModelSpec) -> Options:
    """Apply every keyword that is not `val`'s own, so that a misspelt one is refused."""
    overrides = {name: value for name, value in given.items() if name not in ValKeywords.__annotations__}
    return options.updated(cast(Overrides, overrides), spec)


def _coco_max_det(most_objects: int) -> int:
    """Return COCO's own limit. If a picture has more objects than that, return enough for all, in whole hundreds."""
    if most_objects <= COCO_MAX_DET:
        return COCO_MAX_DET
    return math.ceil(_ROOM_IN_DENSE_SCENES * most_objects / 100) * 100
