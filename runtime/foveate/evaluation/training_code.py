"""Where the `val` of one YOLO family differs from another's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from foveate.arrays import Array
from foveate.ops.fitting import Fit
from foveate.spec import ModelSpec
from foveate.tasks import task_of


@dataclass(frozen=True)
class TrainingCode:
    """One family's choices."""

    name: str
    iou: float  # of its NMS
    rect_batch: int
    shrinking: int  # OpenCV's interpolation for a picture that is larger than the input
    rounding: Callable[[float], int]  # of a resized side
    caps_sides: bool  # whether a side that rounding takes past the input's is cut back before the resize
    resamples_outlines: bool  # whether a label's polygon is cut into many points before it is drawn


ULTRALYTICS = TrainingCode(
    "ultralytics",
    iou=0.7,
    rect_batch=16,
    shrinking=cv2.INTER_LINEAR,
    rounding=math.ceil,
    caps_sides=True,
    resamples_outlines=True,
)
YOLOV5 = TrainingCode(
    "yolov5",
    iou=0.6,
    rect_batch=32,
    shrinking=cv2.INTER_AREA,
    rounding=math.ceil,
    caps_sides=False,
    resamples_outlines=False,
)
YOLOV9 = replace(YOLOV5, name="yolov9", iou=0.7, rounding=math.floor)


def training_code_of(spec: ModelSpec) -> TrainingCode:
    """Return the code that trained a model."""
    if spec.layout == "yolov5":
        return YOLOV5
    # The YOLOv9 repository's outputs look like Ultralytics', but only its models and YOLOv5's keep empty masks.
    if not spec.keep_empty_masks:
        return ULTRALYTICS
    return replace(YOLOV9, iou=YOLOV5.iou) if "masks" in task_of(spec).columns else YOLOV9


def half_padding(fit: Fit) -> Array:
    """Return the (x, y) by which all families move a label. They move its picture by whole pixels."""
    return np.subtract(fit.network, fit.scaled)[::-1] / 2
