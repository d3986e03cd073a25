"""The graph that a GPU engine is built from: cut at the raw heads, dense, and FP32 at both ends."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper

from foveate.errors import ModelError
from foveate.graph.half import compute_in_half
from foveate.graph.integers import is_quantised
from foveate.graph.network import subgraphs
from foveate.graph.plan import IMAGES
from foveate.graph.survey import survey

_DATA_DEPENDENT = ("NonMaxSuppression", "NonZero")


@dataclass(frozen=True)
class GpuGraph:
    content: bytes
    precision: str  # "int8" for a file with Q/DQ nodes, which runs as it was quantised


def for_gpu(onnx_bytes: bytes, half: bool) -> GpuGraph:
    model = survey(onnx_bytes)
    network = model.network
    ops = {
        node.op_type for nodes in (network.nodes, *(body.node for body in subgraphs(network.nodes))) for node in nodes
    }
    if ops.intersection(_DATA_DEPENDENT):
        raise ModelError("it has NMS built in, which can't run in a CUDA graph. Export it without, or use the CPU.")

    planes, body = network.inputs[0].name, network.nodes
    shape = [model.batch or "batch", 3, *(model.size or ("height", "width"))]
    network.inputs, network.nodes = [helper.make_tensor_value_info(IMAGES, TensorProto.FLOAT, shape)], []
    if model.spec.preprocessing.channels == "grey":  # the kernels always write three planes
        network.add("Gather", [IMAGES, network.add_weight("first_plane", np.array([0]))], planes, axis=1)
    else:
        network.add("Identity", [IMAGES], planes)
    network.nodes += body
    graph = network.model([network.add("Identity", [tensor], name) for name, tensor in model.tensors.items()])
    precision = "int8" if is_quantised(network) else "fp16" if half else "fp32"
    return GpuGraph((compute_in_half(graph) if half else graph).SerializeToString(), precision)
