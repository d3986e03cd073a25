"""Refusing a small file that asks for a huge amount of work, before any runtime tries to do it."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from onnx import ModelProto, NodeProto, TensorProto, helper, shape_inference

from foveate.errors import ModelError
from foveate.graph.network import subgraphs

MAX_NODES = 100_000
MAX_TENSOR_VALUES = 1 << 30

_DEEPEST_CALL = 32
_LARGEST_SHAPE = 64  # values; a weight with more can't be a shape, so shape inference never reads it


def every_node(model: ModelProto) -> Iterator[NodeProto]:
    """Yield the nodes as a runtime writes them out: those of an If or a Loop too, and a function's at each call."""
    bodies = {(function.domain, function.name, function.overload): function.node for function in model.functions}

    def walk(nodes: Sequence[NodeProto], depth: int) -> Iterator[NodeProto]:
        if depth > _DEEPEST_CALL:
            raise ModelError("its functions call each other without end.")
        for node in (*nodes, *(inner for graph in subgraphs(nodes) for inner in graph.node)):
            yield node
            if body := bodies.get((node.domain, node.op_type, node.overload)):
                yield from walk(body, depth + 1)

    return walk(model.graph.node, 0)


def require_few_nodes(model: ModelProto) -> None:
    """Refuse a model with too many nodes. Counting stops at the limit, since nested calls can make billions."""
    if next(islice(every_node(model), MAX_NODES, None), None) is not None:
        raise ModelError(f"it has over {MAX_NODES:,} nodes, with its functions written out. That is the limit.")


def require_small_tensor(name: str, shape: Sequence[int]) -> None:
    """Refuse a tensor with too many values."""
    if math.prod(shape) > MAX_TENSOR_VALUES:
        raise ModelError(
            f"its tensor {name!r} has the shape {tuple(shape)}, and foveate takes at most {MAX_TENSOR_VALUES:,} "
            "values in one. Export it with a smaller batch or size."
        )


def require_small_tensors(model: ModelProto, input_shape: tuple[int, ...]) -> None:
    """Refuse a model that would compute too large a tensor, as far as shapes follow from the input's."""
    require_small_tensor("input", input_shape)
    graph = model.graph
    inputs = [helper.make_tensor_value_info(value.name, TensorProto.FLOAT, input_shape) for value in graph.input]
    small_weights = []
    for weight in graph.initializer:
        if math.prod(weight.dims) <= _LARGEST_SHAPE:
            small_weights.append(weight)
        else:  # copying its values would take longer than all the rest, so it stands as an input
            inputs.append(helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    outline = helper.make_model(
        helper.make_graph(graph.node, graph.name, inputs, [], small_weights),
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    for value in shape_inference.infer_shapes(outline).graph.value_info:
        require_small_tensor(value.name, [max(side.dim_value, 1) for side in value.type.tensor_type.shape.dim])
