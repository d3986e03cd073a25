"""The body of a KServe v2 HTTP message with binary tensors: JSON, and then each tensor's bytes. Batches are of one."""

import json

import numpy as np

from foveate.arrays import Array
from foveate.triton.wire import INPUTS, OUTPUTS, Tensors

JSON_LENGTH = "Inference-Header-Content-Length"

_DTYPES = {"UINT8": "u1", "INT64": "<i8", "FP32": "<f4", "FP64": "<f8"}
_PREFIX = 4  # bytes that give the length of a BYTES item


def write_body(tensors: Tensors) -> list[memoryview]:
    """Return the parts to send, of which the JSON is the first. Pixels that lie in one block are not copied."""
    parts = [_content(tensor) for tensor in tensors.values()]
    inputs = []
    for (name, tensor), part in zip(tensors.items(), parts, strict=True):
        layout = {"datatype": INPUTS[name][0], "shape": [1, *tensor.shape]}
        inputs.append({"name": name, **layout, "parameters": {"binary_data_size": part.nbytes}})
    header = {"inputs": inputs, "parameters": {"binary_data_output": True}}
    return [memoryview(json.dumps(header).encode()), *parts]


def read_body(body: bytes, json_length: int) -> Tensors:
    """Return a reply's tensors by name. Raise ValueError if they are not as the JSON says."""
    tensors = {}
    start = json_length
    for output in json.loads(body[:json_length])["outputs"]:
        name, datatype = output["name"], output["datatype"]
        end = start + output.get("parameters", {}).get("binary_data_size", 0)
        if datatype != OUTPUTS[name][0]:
            raise ValueError(f"{name} has the wrong type")
        if datatype == "BYTES":
            tensors[name] = np.array([body[start + _PREFIX : end]], object)
        else:
            tensors[name] = np.frombuffer(body[start:end], _DTYPES[datatype]).reshape(output["shape"][1:]).copy()
        start = end
    if start != len(body):
        raise ValueError("its tensors don't add up to its length")
    return tensors


def _content(tensor: Array) -> memoryview:
    if tensor.dtype == object:
        return memoryview(len(tensor.item()).to_bytes(_PREFIX, "little") + tensor.item())
    return np.ascontiguousarray(tensor).data.cast("B")
