"""The spec of an engine that Ultralytics or trtexec built."""

from dataclasses import replace
from typing import Any

from foveate.arrays import Size
from foveate.backends.engine import Engine
from foveate.errors import ModelError
from foveate.graph.describe import describe
from foveate.spec import SPEC_KEY, ModelSpec
from foveate.tasks.detect import DETECT
from foveate.tasks.segment import SEGMENT
from foveate.tasks.task import Shapes

_STRIDES = (8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32)
_YOLOV5_ANCHORS = 3


def foreign_spec(engine: Engine, metadata: dict[str, Any], given: ModelSpec | None) -> ModelSpec:
    """Return the spec that the caller gave, or else one from Ultralytics' header, or else from the shapes alone."""
    profile = engine.profiles[0]
    usual = profile.usual.height, profile.usual.width
    shapes = sorted((tensor.shape for tensor in engine.outputs(profile.usual).values()), key=len)
    if given:
        spec = describe({SPEC_KEY: given.to_json()}, shapes, usual)
        fits = profile.admits(profile.usual._replace(height=spec.imgsz[0], width=spec.imgsz[1]))
        return spec if fits else replace(spec, imgsz=usual)
    if not metadata:
        return _from_shapes(shapes, usual)
    entries = {key: value if isinstance(value, str) else repr(value) for key, value in metadata.items()}
    if isinstance(names := metadata.get("names"), dict):  # JSON has turned the ids into text
        ids = {str(class_id): class_id for class_id in range(len(names))}
        entries["names"] = repr({ids.get(key): name for key, name in names.items()})
    return describe(entries, shapes, usual)  # Ultralytics tunes for the size that it exported at


def _from_shapes(shapes: Shapes, size: Size) -> ModelSpec:
    """Return the spec of a YOLO head, if one axis is exactly the count of its cells. Its classes are named by id."""
    task = SEGMENT if SEGMENT.has_ranks(shapes) else DETECT
    if task.has_ranks(shapes):
        masks = shapes[1][1] if "masks" in task.columns else 0
        _, first, second = shapes[0]
        for strides in _STRIDES:
            cells = sum((size[0] // stride) * (size[1] // stride) for stride in strides)
            v8 = second == cells
            v5 = first == _YOLOV5_ANCHORS * cells
            classes = (first - 4 if v8 else second - 5) - masks  # after the box, and YOLOv5's objectness
            if v8 != v5 and classes > 0:
                names = tuple(map(str, range(classes)))
                spec = ModelSpec(task.name, names, size, "yolov8", strides[-1], source="a bare plan")
                return spec if v8 else replace(spec, layout="yolov5").with_yolov5_defaults()
    raise ModelError(
        f"it has no header, and its outputs {list(shapes)} don't say what they mean. "
        "Name the ONNX file that it was built from: --spec MODEL.onnx, or spec= in Python."
    )
