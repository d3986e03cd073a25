"""Refusing a small file that asks for a huge amount of work, before any runtime tries to do it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import onnx
from onnx import ModelProto, NodeProto

from foveate.errors import ModelError
from foveate.graph.network import subgraphs

MAX_NODES = 100_000
MAX_TENSOR_VALUES = 1 << 30

_DEEPEST_CALL = 32
_LARGEST_SHAPE = 64  # values; a larger weight is nobody's shape


def every_node(model: ModelProto) -> Iterator[NodeProto]:
    """With those inside an If or a Loop, and those of a function once for each call, as a runtime writes them out."""
    bodies = {(it.domain, it.name, it.overload): it.node for it in model.functions}

    def walk(nodes: Sequence[NodeProto], depth: int) -> Iterator[NodeProto]:
        if depth > _DEEPEST_CALL:
            raise ModelError("its functions call each other without end.")
        for node in (*nodes, *(inner for graph in subgraphs(nodes) for inner in graph.node)):
            yield node
            if body := bodies.get((node.domain, node.op_type, node.overload)):
                yield from walk(body, depth + 1)

    return walk(model.graph.node, 0)


def require_few_nodes(model: ModelProto) -> None:
    if next(islice(every_node(model), MAX_NODES, None), None) is not None:
        raise ModelError(f"it has over {MAX_NODES:,} nodes, with its functions written out. That is the limit.")


def require_small_tensor(name: str, shape: Iterable[int]) -> None:
    if math.prod(shape := tuple(shape)) > MAX_TENSOR_VALUES:
        raise ModelError(
            f"its tensor {name!r} has the shape {shape}, and foveate takes at most {MAX_TENSOR_VALUES:,} values in "
            "one. Export it with a smaller batch or size."
        )


def require_small_tensors(model: ModelProto, input_shape: tuple[int, ...]) -> None:
    """All those whose shapes follow from the input's."""
    require_small_tensor("input", input_shape)
    graph = model.graph
    inputs = [onnx.helper.make_tensor_value_info(it.name, onnx.TensorProto.FLOAT, input_shape) for it in graph.input]
    small, large = [], []
    for weight in graph.initializer:
        if math.prod(weight.dims) <= _LARGEST_SHAPE:
            small.append(weight)
        else:  # copying their values would take longer than all the rest
            large.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    outline = onnx.helper.make_model(
        onnx.helper.make_graph(graph.node, graph.name, inputs + large, [], small),
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    for value in onnx.shape_inference.infer_shapes(outline).graph.value_info:
        require_small_tensor(value.name, (max(side.dim_value, 1) for side in value.type.tensor_type.shape.dim))
