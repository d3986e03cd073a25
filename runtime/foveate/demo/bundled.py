"""The model that ships in the wheel. Its card is models/README.md."""

from importlib.resources import files
from pathlib import Path


def bundled_model() -> Path:
    """Return the path of a small segmenter of nuts, washers and bolts, trained on `foveate.demo.conveyor`'s scenes."""
    return Path(str(files("foveate_models") / "conveyor-seg.onnx"))
