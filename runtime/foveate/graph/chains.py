"""Reading the plain chain of convolutions that leads to a tensor: the part of a head that can run on windows."""

from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, TypeAlias

from onnx import NodeProto

from foveate.arrays import Floats
from foveate.graph.network import Network, attributes, doubles_by_copying, read_conv, silu_input

_ACTIVATIONS = ("Relu", "LeakyRelu", "Elu", "HardSwish", "HardSigmoid", "Sigmoid", "Tanh")
_PLAIN = {"auto_pad": b"NOTSET", "dilations": [1, 1], "output_padding": [0, 0], "output_shape": None}


@dataclass(frozen=True)
class Convolution:
    """A convolution with stride 1, a square kernel, and the zero padding that keeps the map's size."""

    weights: Floats  # (out, in / groups, kernel, kernel)
    bias: Floats
    groups: int = 1

    @property
    def kernel(self) -> int:
        return int(self.weights.shape[2])


@dataclass(frozen=True)
class Doubling:
    """A layer that makes 2x2 cells of each: a transposed convolution, or plain copies where `weights` is None."""

    weights: Floats | None = None  # (in, out, 2, 2)
    bias: Floats | None = None


@dataclass(frozen=True)
class Activation:
    """A function of each value by itself."""

    op: str  # an ONNX operator, or "SiLU"
    settings: dict[str, Any]


Layer: TypeAlias = Convolution | Doubling | Activation


def read_chain(network: Network, output: str, shared: set[str]) -> tuple[str, list[Layer]]:
    """Find the longest chain that ends in `output` and holds no `shared` tensor. Return its input and its layers.

    A chain holds a doubling only just before its last wide convolution, a full 3x3 one, into which that is folded.
    """
    layers: list[Layer] = []
    inputs = [output]  # of the first layer, of the second and so on, and then the output
    while inputs[0] not in shared and (step := _read_layer(network, inputs[0])):
        layer, source = step
        if isinstance(layer, Doubling) and not _can_fold_into(layers):
            break
        layers.insert(0, layer)
        inputs.insert(0, source)
    # A leading activation stays in the trunk, where it is fused to its convolution.
    chain = list(dropwhile(lambda layer: isinstance(layer, Activation), layers))
    return inputs[-1 - len(chain)], chain


def _can_fold_into(layers: list[Layer]) -> bool:
    """Tell whether the layers after a doubling are a full 3x3 convolution, and then only pointwise ones."""
    match layers:
        case [Convolution(kernel=3, groups=1), *later]:
            return all(
                isinstance(layer, Activation) or (isinstance(layer, Convolution) and layer.kernel == 1)
                for layer in later
            )
    return False


def _read_layer(network: Network, output: str) -> tuple[Layer, str] | None:
    """Return the layer that computes a tensor, and that layer's input. Return None if no chain can hold it."""
    node = network.producer(output)
    if node is None:
        return None
    if node.op_type in _ACTIVATIONS:
        return Activation(node.op_type, attributes(node)), node.input[0]
    if value := silu_input(network, node):
        return Activation("SiLU", {}), value
    if doubles_by_copying(network, node):
        return Doubling(), node.input[0]
    layer = _read_convolution(network, node) if node.op_type in ("Conv", "ConvTranspose") else None
    return None if layer is None else (layer, node.input[0])


def _read_convolution(network: Network, node: NodeProto) -> Layer | None:
    conv = read_conv(network, node)
    if conv is None or not conv.has(_PLAIN):
        return None
    height, width = conv.weights.shape[2:]
    groups = conv.settings.get("group", 1)
    strides = conv.settings.get("strides", [1, 1])
    pads = conv.settings.get("pads", [0] * 4)
    if node.op_type == "ConvTranspose":
        doubles = height == width == 2 and groups == 1 and strides == [2, 2] and pads == [0] * 4
        return Doubling(conv.weights, conv.bias) if doubles else None
    keeps_size = height == width and height % 2 == 1 and strides == [1, 1] and pads == [height // 2] * 4
    return Convolution(conv.weights, conv.bias, groups) if keeps_size else None
