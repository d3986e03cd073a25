"""Winograd's algorithm for wide 3x3 convolutions, which are most of the work of a ResNet or of YOLOv8.

A tile of n x n outputs takes (n + 2)^2 multiplies for each pair of channels, in place of 9 n^2. ONNX Runtime has no
such kernel, so it is spelled out: gather the tiles, transform them, a matrix product for each position, and back.
The graph works out its own indices, so it takes any size, but only one picture at a time.
"""

import math
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from foveate.arrays import Array
from foveate.graph.network import Adder, Conv, Network, attributes, plain_conv

LEAST_OPSET = 13
# Below either of these, the transforms cost more than the products save.
_LEAST_CHANNELS = 64
_LEAST_MULTIPLIES = 25_000_000
_MOST_WEIGHTS = 4 << 20  # for 4x4 tiles; more take longer to read than to use, and 2x2 tiles have fewer
_PACKED_FROM = 128  # channels
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -0.5)}  # by tile: where the polynomials are evaluated, beside infinity
_KEEPING_SIZE = ("Add", "Concat", "Conv", "Mul", "Relu", "Split")
_SAME_SIZE = {"strides": [1, 1], "dilations": [1, 1]}


def use_winograd(network: Network, shapes: dict[str, tuple[int, ...]]) -> None:
    """Rewrite the convolutions for which it pays, in place.

    `shapes` are those of the maps that hold one picture, at a usual input size.
    """
    origins = _size_origins(network, shapes)
    indices: dict[tuple[str, int], tuple[str, str]] = {}  # by size origin and tile

    def replace(node: NodeProto) -> bool:
        conv = plain_conv(network, node)
        if conv is None or node.output[0] not in shapes or not _pays(conv, shapes[node.output[0]]):
            return False
        add = Adder(network, node.output[0])
        tile = 4 if 4 * conv.weights.size <= _MOST_WEIGHTS else 2
        cells = add("Transpose", conv.source, perm=[0, 2, 3, 1])
        key = origins.get(conv.source, conv.source), tile
        if key not in indices:
            indices[key] = _indices(add, add("Shape", cells), tile)
        _add_tiled(add, conv, cells, tile, *indices[key])
        return True

    network.rewrite(replace)


def _size_origins(network: Network, shapes: dict[str, tuple[int, ...]]) -> dict[str, str]:
    """Map each tensor to the first one that has its height and width at any input size. Those share their indices."""
    origins: dict[str, str] = {}
    for node in network.nodes:
        before, after = (shapes.get(names[0], ())[2:] if names else () for names in (node.input, node.output))
        keeps = node.op_type in _KEEPING_SIZE and set(attributes(node).get("strides", [1])) == {1}
        if keeps and before and before == after:
            origins[node.output[0]] = origins.get(node.input[0], node.input[0])
    return origins


def _pays(conv: Conv, shape: tuple[int, ...]) -> bool:
    """Tell whether a convolution whose output has this shape can be rewritten, and would be quicker for it."""
    plain = conv.weights.shape[2:] == (3, 3) and conv.has(_SAME_SIZE) and conv.settings.get("pads") == [1] * 4
    wide = min(conv.weights.shape[:2]) >= _LEAST_CHANNELS
    return plain and wide and math.prod(shape[2:]) * conv.weights.size >= _LEAST_MULTIPLIES


def _add_tiled(add: Adder, conv: Conv, cells: str, tile: int, gather: str, scatter: str) -> None:
    """Add the nodes that stand for a convolution. `cells` is its input with channels last."""

    def on_both_axes(matrix: Array, tiles: str) -> str:
        rows, side = matrix.shape
        matrix = matrix.astype(np.float32)
        down = add("MatMul", matrix, add("Reshape", tiles, [side, -1]))
        return add("MatMul", matrix, add("Reshape", down, [rows, side, -1]))

    outputs, channels = conv.weights.shape[:2]
    positions = (tile + 2) ** 2
    of_input, of_weights, of_output = _transforms(tile)
    taps = conv.weights.transpose(2, 3, 1, 0).reshape(9, -1)
    products = (np.kron(of_weights, of_weights) @ taps).astype(np.float32).reshape(positions, channels, outputs)

    # A whole tile of zeros beyond the far edges leaves room for the last tile, however little of it is needed.
    cells = add("Reshape", add("Pad", cells, [0, 1, 1, 0, 0, tile, tile, 0]), [-1, channels])
    tiles = on_both_axes(of_input, add("Gather", cells, gather))
    if channels < _PACKED_FROM:
        tiles = add("MatMul", add("Reshape", tiles, [positions, -1, channels]), products)
    else:  # only a plain matrix is packed ahead of time
        parts = [f"{tiles}/{position}" for position in range(positions)]
        count: dict[str, Any] = {"num_outputs": positions} if add.network.opset >= 18 else {}
        add.network.append(helper.make_node("Split", [add("Reshape", tiles, [-1, channels])], parts, **count))
        tiles = add("Concat", *(add("MatMul", *pair) for pair in zip(parts, products, strict=True)), axis=0)
    cells = add("Gather", add("Reshape", on_both_axes(of_output, tiles), [-1, outputs]), scatter)
    add.network.add("Transpose", [add("Add", cells, conv.bias)], add.stem, perm=[0, 3, 1, 2])


def _transforms(tile: int) -> tuple[Array, Array, Array]:
    """Return the transforms of the input, the weights and the output along one axis: Toom-Cook's, transposed."""

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(_POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(tile + 2)).T, evaluation(3), evaluation(tile).T


def _indices(add: Adder, shape: str, tile: int) -> tuple[str, str]:
    """Add two tables: the padded map's cell at each position of each tile, and each cell's place in the results."""

    def outer_sum(rows: str, columns: str | Array) -> str:
        return add("Add", add("Unsqueeze", rows, [-1]), columns)

    height, width = (add("Gather", shape, axis) for axis in (1, 2))
    pitch = add("Add", width, tile + 1)  # cells in a row of the padded map
    steps = np.arange(tile + 2)
    tops, lefts = (add("Range", 0, side, tile) for side in (height, width))
    corners = add("Reshape", outer_sum(add("Mul", tops, pitch), lefts), [-1])
    gather = outer_sum(outer_sum(add("Mul", steps, pitch), steps), corners)

    # The results are ordered by the row within a tile, then the column within it, and then the tile.
    count = add("Size", corners)
    across = add("Size", lefts)
    rows, columns = (add("Range", 0, side, 1) for side in (height, width))
    row_places = add(
        "Add", add("Mul", add("Mod", rows, tile), add("Mul", count, tile)), add("Mul", add("Div", rows, tile), across)
    )
    column_places = add("Add", add("Mul", add("Mod", columns, tile), count), add("Div", columns, tile))
    return gather, add("Unsqueeze", outer_sum(row_places, column_places), [0])
