"""Comparing with a version 1 report, whose defaults gave other figures for some models and data.

The model is measured by those defaults too. Otherwise the difference would pass for a loss, or would hide one.
"""

from dataclasses import replace
from typing import Any

from foveate.evaluation.result import Figures
from foveate.evaluation.settings import COCO_MAX_DET, Settings
from foveate.evaluation.training_code import ULTRALYTICS, YOLOV5
from foveate.options import Overrides
from foveate.spec import ModelSpec


def upgraded(report: Figures) -> Figures:
    """The report with the settings that version 1 left unsaid."""
    if report["version"] == 1 and report["settings"]["method"] == "yolo":
        return {**report, "settings": {**report["settings"], "training_code": ULTRALYTICS.name}}
    return report


def version_1_settings(settings: Settings, spec: ModelSpec, given: Overrides, rect_batch: int | None) -> Settings:
    """What version 1 made of the same options: it had one `max_det` for all data, and one recipe for all families."""
    if spec.task == "classify":
        return settings
    defaults: dict[str, Any] = {"max_det": COCO_MAX_DET}
    if settings.training_code:
        defaults = {"iou": YOLOV5.iou if spec.layout == "yolov5" else ULTRALYTICS.iou}
        batch = settings.rect_batch and (rect_batch or ULTRALYTICS.rect_batch)
        settings = replace(settings, training_code=ULTRALYTICS, rect_batch=batch)
    not_given = {name: value for name, value in defaults.items() if given.get(name) is None}
    return replace(settings, options=replace(settings.options, **not_given))
