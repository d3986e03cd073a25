"""Where a neck upsamples a map, joins it to another and takes a 1x1 convolution, that map's share is taken first.

Repeating cells and mixing channels commute, and there are a quarter as many cells before the upsample.
"""

from onnx import NodeProto

from foveate.graph.network import Network, attributes, doubles_by_copying, plain_conv

_POINTWISE = {"strides": [1, 1], "pads": [0] * 4}


def upsample_last(network: Network, shapes: dict[str, tuple[int, ...]]) -> None:
    network.rewrite(lambda node: _add_sum(network, node, shapes))


def _add_sum(network: Network, node: NodeProto, shapes: dict[str, tuple[int, ...]]) -> bool:
    conv = plain_conv(network, node)
    if conv is None or conv.weights.shape[2:] != (1, 1) or not conv.has(_POINTWISE):
        return False
    join = network.producer(conv.source)
    if join is None or join.op_type != "Concat" or len(join.input) != 2 or attributes(join)["axis"] != 1:
        return False
    resize = network.producer(join.input[0])
    if resize is None or not doubles_by_copying(network, resize) or resize.input[0] not in shapes:
        return False
    (small, *how), stem, channels = resize.input, node.output[0], shapes[resize.input[0]][1]
    coarse = network.add_conv(small, conv.weights[:, :channels], conv.bias, f"{stem}/coarse")
    coarse = network.add("Resize", [coarse, *how], f"{stem}/upsampled", **attributes(resize))
    fine = network.add_conv(join.input[1], conv.weights[:, channels:], 0 * conv.bias, f"{stem}/fine")
    network.add("Add", [fine, coarse], stem)
    return True
