"""A convolution whose channels are split afterwards becomes one convolution for each part.

Backends keep channels in blocks or innermost, so a split is a copy, and for ONNX Runtime a change of layout too.
"""

import numpy as np
from onnx import NodeProto

from foveate.graph.network import Network, attributes, plain_conv, silu_input


def unsplit(network: Network) -> None:
    network.rewrite(lambda node: node.op_type == "Split" and _add_parts(network, node))


def _add_parts(network: Network, split: NodeProto) -> bool:
    gate = network.producer(split.input[0])
    value = gate and silu_input(network, gate)
    conv = plain_conv(network, network.producer(value)) if value else None
    sizes = network.constant(split.input[1]) if split.input[1:] else attributes(split).get("split")
    if conv is None or sizes is None or attributes(split).get("axis") != 1:
        return False
    for output, end, size in zip(split.output, np.cumsum(sizes), sizes, strict=True):
        part = slice(end - size, end)
        value = network.add_conv(conv.source, conv.weights[part], conv.bias[part], f"{output}/conv", **conv.settings)
        network.add("Mul", [value, network.add("Sigmoid", [value], f"{output}/gate")], output)
    return True
