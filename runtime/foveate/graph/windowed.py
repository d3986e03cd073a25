"""Building the graph that runs a chain of layers on windows.

No convolution pads, so each one works only on cells that the result needs, and the window shrinks as it goes.
Where the full map would have been padded with zeros, the `inside` flags zero the same cells: borders are exact.
"""

from itertools import product
from typing import cast

import numpy as np
from onnx import ModelProto, TensorProto, helper

from foveate.arrays import Floats
from foveate.graph.chains import Activation, Convolution, Doubling, Layer
from foveate.graph.network import Adder, Network
from foveate.graph.plan import INSIDE, VALUES, WINDOWS, Branch


def windowed(features: str, chain: list[Layer]) -> tuple[Branch, ModelProto]:
    """Build the graph that runs `chain` on windows of the map called `features`, and describe it for the plan."""
    network = _empty_branch()
    add = Adder(network, "branch")
    value = add("Transpose", WINDOWS, perm=[0, 3, 1, 2])
    scale = 1
    shrink = 0  # cells lost across the window so far
    costs: list[tuple[int, int]] = []  # each convolution's multiplies for a cell, and the shrink there
    layers = iter(chain)
    for layer in layers:
        if isinstance(layer, Activation):
            value = _activated(add, value, layer)
            continue
        bias_weights = None
        if isinstance(layer, Doubling):  # `read_chain` puts a convolution after each
            layer, bias_weights = _fold_doubling(layer, cast(Convolution, next(layers)))
            scale = 2
        elif scale == 2:  # a 1x1 convolution, for each of the four outputs that a cell now holds
            layer = Convolution(np.tile(layer.weights, (4, 1, 1, 1)), np.tile(layer.bias, 4), 4 * layer.groups)

        trim = shrink // 2
        inside = add("Slice", INSIDE, [trim, trim], [-trim, -trim], [2, 3]) if trim else INSIDE
        if layer.kernel > 1 and costs:  # the first convolution's windows are zero beyond the map's edge already
            value = add("Mul", value, inside)
        value = add("Conv", value, layer.weights, layer.bias, group=layer.groups)
        if bias_weights is not None:
            value = add("Add", value, add("Conv", inside, bias_weights))
        shrink += layer.kernel - 1
        costs.append((layer.weights.size, shrink))

    value = add("Transpose", value, perm=[0, 2, 3, 1])
    if scale == 2:  # (N, h, w, 2 x 2 x C) -> (N, h, 2, w, 2 x C), which is (N, 2h, 2w, C) in memory
        value = add("Transpose", add("Reshape", value, [0, 0, 0, 2, -1]), perm=[0, 1, 3, 2, 4])
    network.add("Identity", [value], VALUES)
    multiplies = sum(cost for cost, _ in costs)
    mean_shrink = sum(cost * lost for cost, lost in costs) / multiplies
    return Branch(features, scale, shrink * scale // 2, multiplies, mean_shrink), network.model([VALUES])


def _empty_branch() -> Network:
    """Return a network that has a branch's inputs, and no nodes yet."""
    inputs = [
        helper.make_tensor_value_info(WINDOWS, TensorProto.FLOAT, ["count", "height", "width", "channels"]),
        helper.make_tensor_value_info(INSIDE, TensorProto.FLOAT, ["count", 1, "height", "width"]),
    ]
    graph = helper.make_graph([], "branch", inputs, [])
    return Network(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8))


def _activated(add: Adder, value: str, layer: Activation) -> str:
    if layer.op == "SiLU":
        return add("Mul", value, add("Sigmoid", value))
    return add(layer.op, value, **layer.settings)


def _fold_doubling(doubling: Doubling, convolution: Convolution) -> tuple[Convolution, Floats | None]:
    """Fold a 2x upsample into the 3x3 convolution after it, which is most of a prototype branch's work.

    Three neighbouring fine cells come from just two coarse ones. So each 2x2 block of outputs that straddles a coarse
    corner is a 2x2 convolution of the coarse map: 16 taps for four outputs in place of 36, and no upsample at all.
    That convolution has no padding, and its channels are the four outputs of each block, in reading order.

    The doubling's own bias must count only for cells inside the map. It is returned as the (4 * out, 1, 2, 2)
    weights of a second convolution, over the `inside` flags.
    """
    taps = convolution.weights.astype(np.float64)
    outputs, middle = taps.shape[:2]
    spread = doubling.weights
    if spread is None:
        spread = np.broadcast_to(np.eye(middle, dtype=np.float32)[:, :, None, None], (middle, middle, 2, 2))
    weights = np.zeros((2, 2, outputs, len(spread), 2, 2))
    bias_weights = np.zeros((2, 2, outputs, 1, 2, 2))
    for down, across, tap_row, tap_column in product(range(2), range(2), range(3), range(3)):
        row, sub_row = divmod(down + tap_row, 2)
        column, sub_column = divmod(across + tap_column, 2)
        tap = taps[:, :, tap_row, tap_column]
        weights[down, across, :, :, row, column] += tap @ spread[:, :, sub_row, sub_column].T
        if doubling.bias is not None:
            bias_weights[down, across, :, 0, row, column] += tap @ doubling.bias
    folded = Convolution(weights.reshape(4 * outputs, -1, 2, 2).astype(np.float32), np.tile(convolution.bias, 4))
    return folded, bias_weights.reshape(-1, 1, 2, 2).astype(np.float32) if bias_weights.any() else None
