"""An ONNX graph, indexed so that passes can walk it and cut pieces out of it, and the patterns that they look for.

The `onnx-ir` package could replace the index, but not the patterns, which are half of this file. It also imports
sympy, which would add 30 MB to every install.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from foveate.arrays import Array


class Network:
    """The nodes and weights of a model. Passes add to it; `model` drops whatever is unused."""

    def __init__(self, source: ModelProto) -> None:
        graph = source.graph
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.nodes = list(graph.node)
        self.producers = {name: node for node in self.nodes for name in node.output}
        self.inputs = [value for value in graph.input if value.name not in self.weights]
        self.outputs = [value.name for value in graph.output]
        self.opsets = {entry.domain: entry.version for entry in source.opset_import}
        self._functions = source.functions
        self._ir_version = max(source.ir_version, 4)  # before 4, weights had to be listed as inputs too

    @property
    def opset(self) -> int:
        """The version of the standard operators that the graph uses."""
        return max(self.opsets.get(domain, 0) for domain in ("", "ai.onnx"))

    def producer(self, name: str) -> NodeProto | None:
        """Return the node that computes a tensor, looking through nodes that only pass floats on."""
        node = self.producers.get(name)
        while node is not None and passes_on(node):
            node = self.producers.get(node.input[0])
        return node

    def constant(self, name: str) -> Array | None:
        """Return a tensor's values if the file states them, and None if they have to be computed."""
        node = self.producers.get(name)
        if node is None:
            return numpy_helper.to_array(self.weights[name]) if name in self.weights else None
        if passes_on(node):
            values = self.constant(node.input[0])
            return values if values is None or node.op_type == "Identity" else values.astype(np.float32)
        value = attributes(node).get("value") if node.op_type == "Constant" else None
        return None if value is None else numpy_helper.to_array(value)

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """Return these tensors and all that they are computed from."""
        found = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                if name in self.producers:
                    waiting.extend(reads(self.producers[name]))
        return found

    def add(self, op: str, inputs: Sequence[str], output: str, **settings: Any) -> str:
        """Append a node with one output, and return that output's name. `settings` are its attributes."""
        self.append(helper.make_node(op, inputs, [output], **settings))
        return output

    def append(self, node: NodeProto) -> None:
        """Append a node that is already made."""
        self.nodes.append(node)
        self.producers |= dict.fromkeys(node.output, node)

    def add_weight(self, name: str, values: Array) -> str:
        """Store the values under this name, and return the name."""
        self.weights[name] = numpy_helper.from_array(values, name)
        return name

    def rewrite(self, replaces: Callable[[NodeProto], bool]) -> None:
        """Offer each node in turn to `replaces`, which adds nodes that give the same outputs, or returns False.

        A node that is not replaced stays, after any nodes that `replaces` has added.
        """
        nodes, self.nodes = self.nodes, []
        for node in nodes:
            if not replaces(node):
                self.nodes.append(node)

    def model(self, outputs: Sequence[str]) -> ModelProto:
        """Return a model of just the nodes and weights that these float tensors need."""
        needed = self.ancestors(outputs)
        graph = helper.make_graph(
            [node for node in self.nodes if not needed.isdisjoint(filter(None, node.output))],
            "foveate",
            self.inputs,
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            [tensor for name, tensor in self.weights.items() if name in needed],
        )
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in self.opsets.items()],
            functions=self._functions,
            ir_version=self._ir_version,
        )


class Adder(NamedTuple):
    """Adds nodes, and names their outputs after `stem`. Inputs that are not names become weights."""

    network: Network
    stem: str

    def __call__(self, op: str, *inputs: str | Array | list[int] | int, **settings: Any) -> str:
        output = f"{self.stem}/{op}{len(self.network.nodes)}"
        names = [
            value if isinstance(value, str) else self.network.add_weight(f"{output}.{index}", np.asarray(value))
            for index, value in enumerate(inputs)
        ]
        return self.network.add(op, names, output, **settings)


class Conv(NamedTuple):
    """A 2D convolution, or a transposed one, whose weights are known."""

    source: str  # the name of its input
    weights: Array
    bias: Array
    settings: dict[str, Any]

    def has(self, defaults: dict[str, Any]) -> bool:
        """Tell whether these settings are at their defaults, which a file may spell out or not."""
        return all(self.settings.get(name, value) == value for name, value in defaults.items())


def read_conv(network: Network, node: NodeProto) -> Conv | None:
    """Read a Conv or ConvTranspose node. Return None unless it is 2D and the file states its weights."""
    weights = network.constant(node.input[1])
    if weights is None or weights.ndim != 4:
        return None
    outputs = weights.shape[1 if node.op_type == "ConvTranspose" else 0]
    bias = network.constant(node.input[2]) if any(node.input[2:]) else np.zeros(outputs, weights.dtype)
    return None if bias is None else Conv(node.input[0], weights, bias, attributes(node))


def plain_conv(network: Network, node: NodeProto | None) -> Conv | None:
    """Read the node if it is a 2D convolution without groups."""
    if node is None or node.op_type != "Conv" or attributes(node).get("group", 1) != 1:
        return None
    return read_conv(network, node)


def attributes(node: NodeProto) -> dict[str, Any]:
    """Return a node's attributes as Python values. Text comes as bytes."""
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def passes_on(node: NodeProto) -> bool:
    """Tell whether a node leaves float values as they are."""
    return node.op_type == "Identity" or (node.op_type == "Cast" and attributes(node)["to"] == TensorProto.FLOAT)


def is_dfl(weights: Array | None) -> bool:
    """Tell whether a convolution's weights are 0, 1, 2 and so on, which is how DFL takes its expectation."""
    return weights is not None and np.array_equal(weights.ravel(), np.arange(weights.size))


def doubles_by_copying(network: Network, node: NodeProto) -> bool:
    """Tell whether a node is the nearest-neighbour upsample of a YOLO."""
    if node.op_type != "Resize" or len(node.input) != 3:
        return False
    settings = attributes(node)
    scales = network.constant(node.input[2])
    return (
        settings.get("mode", b"nearest") == b"nearest"
        and settings.get("coordinate_transformation_mode") == b"asymmetric"
        and settings.get("nearest_mode") == b"floor"
        and scales is not None
        and scales.tolist() == [1, 1, 2, 2]
    )


def silu_input(network: Network, node: NodeProto) -> str | None:
    """Return the name of x if the node is the product in x * sigmoid(x)."""
    if node.op_type == "Mul":
        for value, gate in permutations(node.input):
            sigmoid = network.producer(gate)
            if sigmoid and sigmoid.op_type == "Sigmoid" and sigmoid.input[0] == value:
                return value
    return None


def is_heavy(network: Network, node: NodeProto) -> bool:
    """Tell whether a node is one of the layers that take most of a network's time."""
    return node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") and not is_dfl(network.constant(node.input[1]))


def subgraphs(nodes: Iterable[NodeProto]) -> Iterator[GraphProto]:
    """Yield the bodies of If and Loop nodes, at any depth."""
    for node in nodes:
        for attribute in node.attribute:
            for body in [attribute.g] if attribute.type == onnx.AttributeProto.GRAPH else attribute.graphs:
                yield body
                yield from subgraphs(body.node)


def reads(node: NodeProto) -> list[str]:
    """Return a node's inputs, with those that its bodies take from the graph around them."""
    return [*node.input, *(name for body in subgraphs([node]) for inner in body.node for name in inner.input)]
