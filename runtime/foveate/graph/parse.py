"""From a file's bytes to an FP32 graph whose names can't clash with ours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, numpy_helper

from foveate.errors import ModelError
from foveate.graph.bounds import require_few_nodes, require_small_tensor

PREFIX = "model/"


def parse(onnx_bytes: bytes, prefix: str = PREFIX) -> ModelProto:
    """Read an ONNX file that is within our limits, widen it to FP32, and put `prefix` before each of its names."""
    if onnx_bytes.startswith(b"PK\x03\x04"):
        raise ModelError("it is a PyTorch checkpoint. Export it first: foveate export CHECKPOINT -o model.onnx")
    try:
        model = onnx.load_model_from_string(onnx_bytes)
        if not (model.graph.node and model.graph.output and model.opset_import):
            raise DecodeError
        require_few_nodes(model)
        for part in _parts(model):
            _require_harmless(part)
            _widen(part)
    except (DecodeError, ValueError) as error:  # ValueError: a tensor's values don't fill its shape
        raise ModelError("it is not an ONNX file, or it is damaged or cut short. Copy or export it again.") from error
    return onnx.compose.add_prefix(model, prefix, inplace=True)


def _parts(message: Message) -> Iterator[Message]:
    """Yield every message inside this one, by protobuf's own list of fields, so that no tensor is overlooked."""
    yield message
    if isinstance(message, TensorProto):  # listing its fields would copy its values
        return
    for field, value in message.ListFields():
        items: Any = [value] if isinstance(value, Message | str | bytes) else value
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            for item in items:
                yield from _parts(item)
        elif field.type == FieldDescriptor.TYPE_STRING and not all(isinstance(item, str) for item in items):
            raise DecodeError  # protobuf hands over text that is not UTF-8 as bytes


def _require_harmless(part: Message) -> None:
    """Refuse a tensor that is too large, or that is kept in another file."""
    if isinstance(part, TensorProto):
        if part.data_location == TensorProto.EXTERNAL or part.external_data:  # those would let a model read any file
            raise ModelError("its weights are in other files. Save it as one file: onnx.save(onnx.load(IN), OUT)")
        if not isinstance(part.name, str):
            raise DecodeError
        require_small_tensor(part.name, part.dims)
    elif isinstance(part, SparseTensorProto):
        require_small_tensor(part.values.name, part.dims)


def _widen(part: Message) -> None:
    """Turn FP16 into FP32. A CPU computes in FP32, so the file's casts would only cost time and round its boxes."""
    if isinstance(part, TensorProto) and part.data_type == TensorProto.FLOAT16:
        part.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(part).astype(np.float32), part.name))
    elif isinstance(part, GraphProto):
        del part.value_info[:]
        for value in (*part.input, *part.output):
            if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
    elif isinstance(part, NodeProto) and part.op_type == "Cast":
        for attribute in part.attribute:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
