"""Run exported vision models on numpy and cv2, spending work only where the objects are."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from foveate import ops
from foveate.errors import (
    AccuracyError,
    DataError,
    DeviceError,
    ExportError,
    FoveateError,
    InputError,
    ModelError,
    OptionError,
    OutputError,
)
from foveate.loading import build, load
from foveate.model import Model
from foveate.ops import Masks
from foveate.results import COCO_CATEGORY_IDS, Classification, Detections
from foveate.sources.frame import Frame
from foveate.spec import ModelSpec, Preprocessing
from foveate.version import __version__

if TYPE_CHECKING:
    from foveate.evaluation.comparing import compare
    from foveate.evaluation.running import evaluate
    from foveate.quantization.search import quantize
    from foveate.results.trails import Trails
    from foveate.sinks.labels import save_labels
    from foveate.sinks.video import VideoWriter
    from foveate.tracking import Tracker

# ONNX Runtime reads this when it is imported, which nothing above has done yet.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported at their first use, so that a program which only predicts starts no slower for them.
_LATER = {
    "Tracker": "tracking",
    "Trails": "results.trails",
    "VideoWriter": "sinks.video",
    "compare": "evaluation.comparing",
    "evaluate": "evaluation.running",
    "quantize": "quantization.search",
    "save_labels": "sinks.labels",
}

if not TYPE_CHECKING:  # or a misspelt name would pass a type check

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"module 'foveate' has no attribute {name!r}")
        return getattr(import_module(f"foveate.{_LATER[name]}"), name)


__all__ = [
    "COCO_CATEGORY_IDS",
    "AccuracyError",
    "Classification",
    "DataError",
    "Detections",
    "DeviceError",
    "ExportError",
    "FoveateError",
    "Frame",
    "InputError",
    "Masks",
    "Model",
    "ModelError",
    "ModelSpec",
    "OptionError",
    "OutputError",
    "Preprocessing",
    "Tracker",
    "Trails",
    "VideoWriter",
    "__version__",
    "build",
    "compare",
    "evaluate",
    "load",
    "ops",
    "quantize",
    "save_labels",
]
