"""One network engine for both sides."""

import ast
import json
import sys
from importlib.util import find_spec
from pathlib import Path

import onnx

from foveate.backends.choosing import gpu_target
from foveate.backends.engine import Recipe
from foveate.graph.half import compute_in_half


def provide_tensorrt() -> None:
    """Where TensorRT is missing, the tests' stand-in takes its place: the same graph in torch."""
    if "tensorrt" not in sys.modules and not find_spec("tensorrt"):
        from gpu.stand_ins import stand_in_tensorrt

        sys.modules["tensorrt"] = stand_in_tensorrt()


def ultralytics_engine(stock_onnx: Path) -> Path:
    """An FP16 engine of Ultralytics' own graph, with its header, which it and foveate can both load."""
    model = onnx.load(stock_onnx)
    header = {entry.key: entry.value for entry in model.metadata_props}
    header |= {key: ast.literal_eval(header[key]) for key in ("stride", "batch", "imgsz", "names", "end2end", "args")}
    graph = compute_in_half(model).SerializeToString()
    plan, text = gpu_target(0, "tensorrt", "fp16").engines.build(graph, Recipe("fp16", (), None)), json.dumps(header)
    path = stock_onnx.with_suffix(".engine")
    path.write_bytes(len(text).to_bytes(4, "little") + text.encode() + plan)
    return path
