"""How much arithmetic a trunk holds, and how much this machine can do."""

import timeit
from functools import cache
from pathlib import Path

import numpy as np
import onnx

from foveate.backends.cores import usable_cores
from foveate.graph.network import Network
from foveate.graph.plan import TRUNK
from foveate.graph.tune import map_shapes
from foveate.loading import read_plan

_SIDE = 2048


def peak_flops() -> float:
    """A second, on each core: the best of numpy's FP32 matrix products on all of them."""
    matrix = np.random.default_rng(0).random((_SIDE, _SIDE), np.float32)
    return 2 * _SIDE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10)) / usable_cores()


@cache
def flops_a_pixel(model: Path) -> float:
    """Of the trunk's convolutions as they were exported, so a rewrite that saves multiplies can pass the peak."""
    plan = read_plan(model)
    network, (height, width) = Network(onnx.load_from_string(plan.graphs[TRUNK])), plan.input_size(None)
    shapes, multiplies = map_shapes(network, (1, height, width)), 0
    for node in network.nodes:
        weights = network.constant(node.input[1]) if node.op_type == "Conv" else None
        if weights is not None and (shape := shapes.get(node.output[0])):
            multiplies += weights.size * shape[2] * shape[3]
    return 2 * multiplies / (height * width)
