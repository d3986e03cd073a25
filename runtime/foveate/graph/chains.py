"""Reading the plain chain of convolutions that leads to a tensor: the part of a head that can run on windows."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto

from foveate.arrays import Floats
from foveate.graph.network import Network, attributes, doubles_by_copying, silu_input

_ACTIVATIONS = ("Relu", "LeakyRelu", "Elu", "HardSwish", "HardSigmoid", "Sigmoid", "Tanh")


@dataclass(frozen=True)
class Convolution:
    """With stride 1, a square kernel, and the zero padding that keeps the map's size."""

    weights: Floats  # (out, in / groups, kernel, kernel)
    bias: Floats
    groups: int = 1

    @property
    def kernel(self) -> int:
        return int(self.weights.shape[2])


@dataclass(frozen=True)
class Doubling:
    """Each cell becomes 2x2 cells: a transposed convolution, or nearest-neighbour copies where `weights` is None."""

    weights: Floats | None = None  # (in, out, 2, 2)
    bias: Floats | None = None


@dataclass(frozen=True)
class Activation:
    op: str  # an ONNX operator, or "SiLU"
    settings: dict[str, Any]


Layer: TypeAlias = Convolution | Doubling | Activation


def read_chain(network: Network, output: str, shared: set[str]) -> tuple[str, list[Layer]]:
    """The longest chain that ends in `output` and holds no `shared` tensor: its input, and its layers in order.

    It holds a doubling only just before its last wide convolution, a full 3x3 one, into which that can be folded.
    """
    chain: list[Layer] = []
    start, length, name = output, 0, output
    while name not in shared and (node := network.producer(name)) and (step := _read_layer(network, node)):
        layer, name = step
        if isinstance(layer, Doubling) and not _can_fold(chain):
            break
        chain.append(layer)
        if not isinstance(layer, Activation):  # a leading activation stays in the trunk, fused to its convolution
            start, length = name, len(chain)
    return start, chain[:length][::-1]


def _can_fold(later: list[Layer]) -> bool:
    """`later` runs backwards from the chain's end to the layer just after a doubling."""
    if not later or not isinstance(following := later[-1], Convolution):
        return False
    pointwise = (isinstance(it, Activation) or (isinstance(it, Convolution) and it.kernel == 1) for it in later[:-1])
    return following.kernel == 3 and following.groups == 1 and all(pointwise)


def _read_layer(network: Network, node: NodeProto) -> tuple[Layer, str] | None:
    """The layer that a node ends, and that layer's input."""
    settings = attributes(node)
    if node.op_type in _ACTIVATIONS:
        return Activation(node.op_type, settings), node.input[0]
    if value := silu_input(network, node):
        return Activation("SiLU", {}), value
    layer: Layer | None = None
    if node.op_type in ("Conv", "ConvTranspose"):
        layer = _read_convolution(network, node, settings)
    elif doubles_by_copying(network, node):
        layer = Doubling()
    return None if layer is None else (layer, node.input[0])


def _read_convolution(network: Network, node: NodeProto, settings: dict[str, Any]) -> Layer | None:
    transposed, weights = node.op_type == "ConvTranspose", network.constant(node.input[1])
    if weights is None or weights.ndim != 4:
        return None
    has_bias = len(node.input) > 2 and node.input[2]
    bias = network.constant(node.input[2]) if has_bias else np.zeros(weights.shape[int(transposed)], np.float32)
    plain = {"auto_pad": b"NOTSET", "dilations": [1, 1], "output_padding": [0, 0], "output_shape": None}
    if bias is None or any(settings.get(key, usual) != usual for key, usual in plain.items()):
        return None
    kernel, groups = weights.shape[2], settings.get("group", 1)
    geometry = weights.shape[3], settings.get("strides", [1, 1]), settings.get("pads", [0] * 4)
    if transposed:
        return Doubling(weights, bias) if (kernel, groups) == (2, 1) and geometry == (2, [2, 2], [0] * 4) else None
    keeps_size = kernel % 2 == 1 and geometry == (kernel, [1, 1], [kernel // 2] * 4)
    return Convolution(weights, bias, groups) if keeps_size else None
