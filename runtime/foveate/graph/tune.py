"""Restating a trunk with less work in it. Results change only by rounding."""

import onnx

from foveate.arrays import Size
from foveate.graph.network import Network
from foveate.graph.unsplit import unsplit
from foveate.graph.upsample_last import upsample_last
from foveate.graph.winograd import LEAST_OPSET, use_winograd


def tune(trunk: bytes, size: Size, batch: int, winograd: bool) -> bytes:
    """The outcome takes all the sizes that `trunk` does; `size` is a usual one."""
    network = Network(onnx.load_from_string(trunk))
    any_size = not network.inputs[0].type.tensor_type.shape.dim[1].dim_value
    unsplit(network)
    shapes = map_shapes(network, (batch, *size))
    upsample_last(network, shapes)
    if winograd and network.opset >= LEAST_OPSET:
        # A network that folds windows into the batch may have a batch of one only at this size.
        larger = map_shapes(network, (batch, 2 * size[0], 2 * size[1])) if any_size else shapes
        use_winograd(network, {name: shape for name, shape in shapes.items() if larger.get(name, ())[:1] == (1,)})
    return network.model(network.outputs).SerializeToString()


def map_shapes(network: Network, input_shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """Of the feature maps whose shapes can be inferred."""
    model = network.model(network.outputs)
    for dimension, value in zip(model.graph.input[0].type.tensor_type.shape.dim, input_shape, strict=False):
        dimension.dim_value = value
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
    shapes = {value.name: tuple(it.dim_value for it in value.type.tensor_type.shape.dim) for value in inferred}
    return {name: shape for name, shape in shapes.items() if len(shape) == 4 and all(shape)}
