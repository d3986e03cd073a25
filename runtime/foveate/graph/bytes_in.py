"""Making the graph take the camera's own bytes, so that preprocessing is one resize.

1. The input becomes uint8, channels last, BGR or grey. It is cast first, which is the one order that TensorRT parses.
2. A mean is subtracted as it stands: folded into a bias, it would change what the zero padding means.
3. The channel swap and the scale fold into the first convolution's weights; in any other graph they stay as nodes.
"""

import numpy as np
from onnx import TensorProto, helper

from foveate.arrays import Size
from foveate.graph.network import Network, attributes, reads
from foveate.graph.plan import IMAGES
from foveate.spec import Preprocessing

_ORDERS = {"rgb": [2, 1, 0], "bgr": [0, 1, 2], "grey": [0]}  # the network's plane for each channel of the bytes


def take_bytes(network: Network, preprocessing: Preprocessing, batch: int | None, size: Size | None) -> None:
    """Give the network an input of bytes. `batch` and `size` are None where the file leaves them free."""
    floats = network.inputs[0].name
    body = network.nodes
    order = np.array(_ORDERS[preprocessing.channels])
    mean = 255 * np.array(preprocessing.mean, np.float32)[order].reshape(1, -1, 1, 1)
    scale = 1 / (255 * np.array(preprocessing.std, np.float32)[order].reshape(1, -1, 1, 1))

    shape = [batch or "batch", *(size or ("height", "width")), preprocessing.planes]
    network.inputs = [helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, shape)]
    network.nodes = []
    value = network.add("Cast", [IMAGES], "pixels", to=TensorProto.FLOAT)
    value = network.add("Transpose", [value], "planes", perm=[0, 3, 1, 2])
    if mean.any():
        value = network.add("Sub", [value, network.add_weight("mean", mean)], "centred")

    first, *others = [node for node in body if floats in reads(node) and node.op_type != "Shape"]
    foldable = not others and first.op_type == "Conv" and attributes(first).get("group", 1) == 1
    weights = network.constant(first.input[1]) if foldable else None
    if weights is None:
        value = network.add("Mul", [value, network.add_weight("scale", scale)], "scaled")
        value = network.add("Gather", [value, network.add_weight("order", order)], "reordered", axis=1)
    else:
        first.input[1] = network.add_weight("folded", weights[:, order] * scale)
    network.add("Identity", [value], floats)
    network.nodes += body
