"""Restating a quantised graph so that ONNX Runtime runs it fast on a CPU. No value changes.

1. Activations become unsigned bytes. TensorRT takes only signed ones, and with those x86 gets no integer convolutions.
2. A SiLU after a DQ becomes one node. Otherwise the DQ is run once for each of its halves, which are then not fused.
"""

import numpy as np
from onnx import helper

from foveate.graph.network import Network, silu_input

_ONNX_RUNTIME = "com.microsoft"


def is_quantised(network: Network) -> bool:
    """Tell whether the graph has Q/DQ nodes."""
    return any(node.op_type == "DequantizeLinear" for node in network.nodes)


def tune_integers(network: Network) -> None:
    """Apply both rewrites in place. A graph that is not quantised stays as it is."""
    _make_unsigned(network)
    for node in network.nodes:
        value = silu_input(network, node)
        if value and (source := network.producer(value)) and source.op_type == "DequantizeLinear":
            node.CopyFrom(helper.make_node("QuickGelu", [value], node.output, domain=_ONNX_RUNTIME, alpha=1.0))
            network.opsets.setdefault(_ONNX_RUNTIME, 1)


def _make_unsigned(network: Network) -> None:
    """Move each zero point up by 128, where a Q quantises an activation to signed bytes that go only to DQs."""
    groups = {node.output[0]: [node] for node in network.nodes if node.op_type == "QuantizeLinear"}
    for node in network.nodes:
        for name in groups.keys() & node.input:
            groups[name].append(node)
    for name, nodes in groups.items():  # each Q, and then the nodes that read it
        zeros = [network.constant(node.input[2]) if len(node.input) > 2 else None for node in nodes]
        signed = [zero for zero in zeros if zero is not None and zero.dtype == np.int8]
        only_dequantised = all(node.op_type == "DequantizeLinear" for node in nodes[1:])
        if only_dequantised and len(signed) == len(nodes) and network.constant(nodes[0].input[0]) is None:
            for number, (node, zero) in enumerate(zip(nodes, signed, strict=True)):
                node.input[2] = network.add_weight(f"{name}/zero{number}", (zero.astype(int) + 128).astype(np.uint8))
