"""Writing FP16 into the graph as casts, which is the only way to ask TensorRT 11 or ONNX Runtime for it.

1. A node computes in FP16 if it depends on the pixels, and is a convolution or matrix product or leads to one.
2. So arithmetic on shapes, a tail that decodes boxes, and the graph's input and outputs all stay FP32.
3. In a quantised graph only what comes after the INT8 layers does, so that those still fuse.
4. Wherever the two meet there is a cast, or for a weight a converted copy.
"""

import numpy as np
import onnx
from onnx import ModelProto, TensorProto

from foveate.graph.network import Network, is_heavy, subgraphs

_SHAPE_ONLY = ("Shape", "Size")


def compute_in_half(model: ModelProto) -> ModelProto:
    """Return the model with its heavy layers in FP16."""
    network = Network(model)
    if any(subgraphs(network.nodes)):  # their bodies read tensors by name, past any cast
        return model
    floats = _float_tensors(model)
    body = _body(network)
    from_pixels = {network.inputs[0].name}
    halves = set()
    nodes, network.nodes = network.nodes, []
    for node in nodes:
        if node.op_type not in _SHAPE_ONLY:
            if from_pixels.intersection(node.input):
                from_pixels.update(node.output)
            half = node.output[0] in from_pixels and not body.isdisjoint(node.output) and node.op_type != "Cast"
            for position, name in enumerate(node.input):
                wanted = half and not (node.op_type == "Resize" and position > 0)  # its scales are always FP32
                if name in floats and wanted != (name in halves):
                    node.input[position] = _converted(network, name, wanted)
            if half:
                halves.update(floats.intersection(node.output))
        network.nodes.append(node)
    return network.model(network.outputs)


def _float_tensors(model: ModelProto) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    return {name for name, kind in types.items() if kind == TensorProto.FLOAT}


def _body(network: Network) -> set[str]:
    """Return the outputs of the heavy layers and all that leads to them, but nothing that is or leads to INT8."""
    heavy = [node for node in network.nodes if is_heavy(network, node)]
    quantised = {node.output[0] for node in network.nodes if node.op_type == "DequantizeLinear"}
    in_int8 = {node.output[0] for node in heavy if node.input[1] in quantised}
    return network.ancestors(node.output[0] for node in heavy) - network.ancestors(quantised) - in_int8


def _converted(network: Network, name: str, half: bool) -> str:
    """Return the name of a tensor's copy in FP16 or in FP32, which is added when it is first wanted."""
    new_name = f"{name}/{'fp16' if half else 'fp32'}"
    if new_name in network.producers or new_name in network.weights:
        return new_name
    if (values := network.constant(name)) is None:
        return network.add("Cast", [name], new_name, to=TensorProto.FLOAT16 if half else TensorProto.FLOAT)
    with np.errstate(over="ignore"):  # the engine's check catches what that does
        return network.add_weight(new_name, values.astype(np.float16))
