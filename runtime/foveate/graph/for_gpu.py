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
    """Return the graph to build an engine from. With `half`, it computes in FP16."""
    network, plan, tensors = survey(onnx_bytes)
    bodies = [network.nodes, *(body.node for body in subgraphs(network.nodes))]
    if any(node.op_type in _DATA_DEPENDENT for nodes in bodies for node in nodes):
        raise ModelError("it has NMS built in, which can't run in a CUDA graph. Export it without, or use the CPU.")

    # The graph gets a new input under our name, and a first node that turns it into the old one.
    planes = network.inputs[0].name
    body = network.nodes
    shape = [plan.batch or "batch", 3, *(plan.size or ("height", "width"))]
    network.inputs = [helper.make_tensor_value_info(IMAGES, TensorProto.FLOAT, shape)]
    network.nodes = []
    if plan.spec.preprocessing.channels == "grey":  # the kernels always write three planes
        network.add("Gather", [IMAGES, network.add_weight("first_plane", np.array([0]))], planes, axis=1)
    else:
        network.add("Identity", [IMAGES], planes)
    network.nodes += body
    graph = network.model([network.add("Identity", [tensor], name) for name, tensor in tensors.items()])
    precision = "int8" if is_quantised(network) else "fp16" if half else "fp32"
    return GpuGraph((compute_in_half(graph) if half else graph).SerializeToString(), precision)
