"""Building the graph that runs a chain of layers on windows.

No convolution pads, so each one works only on cells that the result needs, and the window shrinks as it goes.
Where the full map would have been padded with zeros, the `inside` flags zero the same cells: borders are exact.
"""

from itertools import product

import numpy as np
from onnx import ModelProto, TensorProto, helper

from foveate.arrays import Floats
from foveate.graph.chains import Activation, Convolution, Doubling, Layer
from foveate.graph.network import Adder, Network
from foveate.graph.plan import INSIDE, VALUES, WINDOWS, Branch


def windowed(features: str, chain: list[Layer]) -> tuple[Branch, ModelProto]:
    """Build the graph that runs `chain` on windows of the map called `features`, and describe it for the plan."""
    builder = _Builder()
    layers = iter(chain)
    for layer in layers:
        if isinstance(layer, Activation):
            builder.activate(layer)
        elif isinstance(layer, Convolution):
            builder.convolve(layer)
        else:
            following = next(layers)
            assert isinstance(following, Convolution)  # read_chain sees to that
            builder.double(layer, following)
    return builder.finish(features)


class _Builder:
    """Adds one layer after another, and keeps track of what has become of the window."""

    def __init__(self) -> None:
        inputs = [
            helper.make_tensor_value_info(WINDOWS, TensorProto.FLOAT, ["count", "height", "width", "channels"]),
            helper.make_tensor_value_info(INSIDE, TensorProto.FLOAT, ["count", 1, "height", "width"]),
        ]
        graph = helper.make_graph([], "branch", inputs, [])
        self._network = Network(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8))
        self._add = Adder(self._network, "branch")
        self._value = self._add("Transpose", WINDOWS, perm=[0, 3, 1, 2])
        self._zero_outside = True  # whether the cells beyond the map's edge are zero, as they are in a new window
        self._shrink = 0  # cells lost across the window so far
        self._scale = 1
        self._costs: list[tuple[int, int]] = []  # each convolution's multiplies for a cell, and the shrink there

    def activate(self, layer: Activation) -> None:
        if layer.op == "SiLU":
            self._value = self._add("Mul", self._value, self._add("Sigmoid", self._value))
        else:
            self._value = self._add(layer.op, self._value, **layer.settings)
        self._zero_outside = False

    def convolve(self, layer: Convolution) -> None:
        if self._scale == 2:  # a 1x1 convolution, for each of the four outputs that a cell now holds
            layer = Convolution(np.tile(layer.weights, (4, 1, 1, 1)), np.tile(layer.bias, 4), 4 * layer.groups)
        if layer.kernel > 1 and not self._zero_outside:
            self._value = self._add("Mul", self._value, self._inside())
        self._value = self._add("Conv", self._value, layer.weights, layer.bias, group=layer.groups)
        self._zero_outside = False
        self._shrink += layer.kernel - 1
        self._costs.append((layer.weights.size, self._shrink))

    def double(self, doubling: Doubling, following: Convolution) -> None:
        folded, bias_weights = _fold_doubling(doubling, following)
        inside = self._inside()
        self.convolve(folded)
        if bias_weights is not None:
            self._value = self._add("Add", self._value, self._add("Conv", inside, bias_weights))
        self._scale = 2

    def finish(self, features: str) -> tuple[Branch, ModelProto]:
        value = self._add("Transpose", self._value, perm=[0, 2, 3, 1])
        if self._scale == 2:  # (N, h, w, 2 x 2 x C) -> (N, h, 2, w, 2 x C), which is (N, 2h, 2w, C) in memory
            value = self._add("Transpose", self._add("Reshape", value, [0, 0, 0, 2, -1]), perm=[0, 1, 3, 2, 4])
        self._network.add("Identity", [value], VALUES)
        multiplies = sum(cost for cost, _ in self._costs)
        shrink = sum(cost * lost for cost, lost in self._costs) / multiplies
        branch = Branch(features, self._scale, self._shrink * self._scale // 2, multiplies, shrink)
        return branch, self._network.model([VALUES])

    def _inside(self) -> str:
        """Return the `inside` flags, trimmed to the window as it is now."""
        trim = self._shrink // 2
        return self._add("Slice", INSIDE, [trim, trim], [-trim, -trim], [2, 3]) if trim else INSIDE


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
