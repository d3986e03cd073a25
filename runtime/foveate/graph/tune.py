"""Restating a trunk with less work in it. Results change only by rounding."""

from functools import partial

import numpy as np
import onnx
from onnx import NodeProto

from foveate.arrays import Size
from foveate.graph.network import Adder, Network, attributes, doubles_by_copying, plain_conv, silu_input
from foveate.graph.winograd import LEAST_OPSET, use_winograd


def tune(trunk: bytes, size: Size, batch: int, winograd: bool) -> bytes:
    """Return a quicker trunk. It takes all the sizes that `trunk` does, and is tuned for `size`, a usual one."""
    network = Network(onnx.load_from_string(trunk))
    any_size = not network.inputs[0].type.tensor_type.shape.dim[1].dim_value
    network.rewrite(partial(_unsplit, network))
    shapes = map_shapes(network, (batch, *size))
    network.rewrite(partial(_upsample_last, network, shapes))
    if winograd and network.opset >= LEAST_OPSET:
        # A network that folds windows into the batch may have a batch of one only at this size.
        larger = map_shapes(network, (batch, 2 * size[0], 2 * size[1])) if any_size else shapes
        use_winograd(network, {name: shape for name, shape in shapes.items() if larger.get(name, ())[:1] == (1,)})
    return network.model(network.outputs).SerializeToString()


def map_shapes(network: Network, input_shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """Return the shape of each feature map for this input, where it can be inferred."""
    model = network.model(network.outputs)
    for dimension, value in zip(model.graph.input[0].type.tensor_type.shape.dim, input_shape, strict=False):
        dimension.dim_value = value
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
    shapes = {value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim) for value in inferred}
    return {name: shape for name, shape in shapes.items() if len(shape) == 4 and all(shape)}


def _unsplit(network: Network, node: NodeProto) -> bool:
    """Replace a convolution and SiLU whose channels are split afterwards by one of each for each part.

    Backends keep channels in blocks or innermost, so a split is a copy, and for ONNX Runtime a change of layout too.
    """
    if node.op_type != "Split" or attributes(node).get("axis") != 1:
        return False
    silu = network.producer(node.input[0])
    value = silu_input(network, silu) if silu else None
    conv = plain_conv(network, network.producer(value)) if value else None
    sizes = network.constant(node.input[1]) if node.input[1:] else attributes(node).get("split")
    if conv is None or sizes is None:
        return False
    add = Adder(network, node.output[0])
    for output, end, size in zip(node.output, np.cumsum(sizes), sizes, strict=True):
        part = slice(end - size, end)
        value = add("Conv", conv.source, conv.weights[part], conv.bias[part], **conv.settings)
        network.add("Mul", [value, add("Sigmoid", value)], output)
    return True


def _upsample_last(network: Network, shapes: dict[str, tuple[int, ...]], node: NodeProto) -> bool:
    """Where a neck upsamples a map, joins it to another and takes a 1x1 convolution, take that map's share first.

    Repeating cells and mixing channels commute, and there are a quarter as many cells before the upsample. Any other
    Concat before a 1x1 convolution stays: a sum of convolutions is no faster on ONNX Runtime, and slower on OpenVINO.
    """
    conv = plain_conv(network, node)
    if conv is None or conv.weights.shape[2:] != (1, 1) or not conv.has({"strides": [1, 1], "pads": [0] * 4}):
        return False
    join = network.producer(conv.source)
    if join is None or join.op_type != "Concat" or len(join.input) != 2 or attributes(join)["axis"] != 1:
        return False
    resize = network.producer(join.input[0])
    if resize is None or not doubles_by_copying(network, resize) or resize.input[0] not in shapes:
        return False
    small, *scaling = resize.input
    channels = shapes[small][1]
    add = Adder(network, node.output[0])
    coarse = add("Conv", small, conv.weights[:, :channels], conv.bias)
    upsampled = add("Resize", coarse, *scaling, **attributes(resize))
    fine = add("Conv", join.input[1], conv.weights[:, channels:], 0 * conv.bias)
    network.add("Add", [fine, upsampled], node.output[0])
    return True
