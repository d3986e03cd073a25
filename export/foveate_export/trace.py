"""Writing a source as one ordinary ONNX file that describes itself."""

import io
import warnings

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from foveate.errors import ExportError, ModelError
from foveate.graph.probe import GREY, probe
from foveate.spec import SPEC_KEY, ModelSpec
from foveate.tasks import task_of
from foveate.version import __version__
from foveate_export.source import Source, leading_tensors

OPSET = 17  # the newest that TensorRT 8.6 reads


class _Outputs(nn.Module):
    """The model without the outputs that only training needs."""

    def __init__(self, model: nn.Module, spec: ModelSpec) -> None:
        super().__init__()
        self.model = model
        self.spec = spec

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return leading_tensors(self.model(images), self.spec)


def trace(source: Source) -> bytes:
    """Return the source as an ONNX file that takes any batch and, if the network can, any size."""
    spec = source.spec
    model = _traced(_Outputs(source.deployed, spec).eval(), spec)
    if not task_of(spec).camera_shaped and not _takes_other_sizes(source, model):
        for dimension, side in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], spec.imgsz, strict=True):
            dimension.dim_value = side
    model.producer_name = "foveate"
    model.producer_version = __version__
    onnx.helper.set_model_props(model, {SPEC_KEY: spec.to_json()})
    return bytes(model.SerializeToString())


def _traced(module: nn.Module, spec: ModelSpec) -> onnx.ModelProto:
    outputs = _free_output_axes(spec)
    buffer = io.BytesIO()
    # The tracer warns about each shape that it reads. Whether any was frozen is for the check to show.
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        try:
            torch.onnx.export(
                module,
                (torch.zeros(1, spec.preprocessing.planes, *spec.imgsz),),
                buffer,  # type: ignore[arg-type]  # the tracing exporter takes file objects
                input_names=["images"],
                output_names=list(outputs),
                dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}, **outputs},
                opset_version=OPSET,
                dynamo=False,  # the newer exporter starts at opset 18
            )
        except Exception as error:  # the model's own code may raise anything
            raise ExportError(f"PyTorch could not export the model: {error}") from error
    return onnx.load_model_from_string(buffer.getvalue())


def _free_output_axes(spec: ModelSpec) -> dict[str, dict[int, str]]:
    """Name each output, and those of its axes whose lengths follow from the input's."""
    by_rank = {
        2: {0: "batch"},
        3: {0: "batch", (2 if spec.layout == "yolov8" else 1): "rows"},
        4: {0: "batch", 2: "mask_height", 3: "mask_width"},
    }
    return {f"output{index}": by_rank[rank] for index, rank in enumerate(task_of(spec).outputs.values())}


def _takes_other_sizes(source: Source, model: onnx.ModelProto) -> bool:
    """Tell whether the export agrees with its source at a larger size.

    A vision transformer, or a network that flattens its maps, works only at the size that it was traced at.
    """
    shape = 1, source.spec.preprocessing.planes, *(side + 32 for side in source.spec.imgsz)
    try:
        [actual] = probe(model, shape).values()
        with torch.no_grad():
            [expected] = leading_tensors(source.deployed(torch.full(shape, GREY)), source.spec)
    except (ModelError, AssertionError, RuntimeError, ValueError):
        return False
    return actual.shape == expected.shape and np.allclose(actual, expected, rtol=1e-3, atol=1e-3)
