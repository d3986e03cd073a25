"""Calibration: the range that each activation's 255 levels should span."""

from collections.abc import Iterable, Sequence

import numpy as np
from onnx import NodeProto

from foveate.arrays import Array, Image
from foveate.backends import Session
from foveate.errors import ModelError
from foveate.graph.network import Network, silu_input
from foveate.graph.plan import IMAGES

_DROPPED_BITS = 19  # of a float32, which leaves its sign, its exponent and 16 bins for each octave
_BINS = 1 << (32 - _DROPPED_BITS)
_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << _DROPPED_BITS) + (1 << (_DROPPED_BITS - 1))).view(np.float32)
_STEP = 7  # every so many values are counted; it divides no width or channel count that is in use
_SMALLEST = 1e-6  # for a tensor that was all zeros
# Below these, an activation gives next to nothing, so its input may be clipped there for free.
_FLAT_BELOW = {"Relu": 0.0, "HardSwish": -3.0, "SiLU": -6.0}


def tensors_of(layers: Sequence[NodeProto]) -> list[str]:
    """Return the name of each layer's input and output, once."""
    return list(dict.fromkeys(name for node in layers for name in (node.input[0], node.output[0])))


def calibrate(network: Network, session: Session, batches: Iterable[Image]) -> dict[str, float]:
    """Return the range of each of the session's outputs. It keeps only histograms, so any number of pictures fits."""
    histograms: dict[str, Array] = {}
    for batch in batches:
        for name, values in session.run({IMAGES: batch}).items():
            counts = np.bincount(values.ravel()[::_STEP].view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)
            histograms[name] = histograms.get(name, 0) + counts
    if any(counts[~np.isfinite(_CENTRES)].any() for counts in histograms.values()):
        raise ModelError("it gives NaN or infinite values. Its weights are damaged.")
    return {name: _best_range(counts, _floor(network, name)) for name, counts in histograms.items()}


def _best_range(histogram: Array, floor: float) -> float:
    """Return the range with the least squared error, from rounding inside it and clipping beyond it."""
    counts = histogram[histogram > 0]
    magnitudes = np.abs(np.maximum(_CENTRES[histogram > 0].astype(float), floor))
    ranges = max(magnitudes.max(), _SMALLEST) * np.linspace(0.1, 1.03, 94)
    clipping = np.maximum(magnitudes - ranges[:, None], 0) ** 2 @ counts
    rounding = (ranges / 127) ** 2 / 12 * counts.sum()
    return float(ranges[np.argmin(clipping + rounding)])


def _floor(network: Network, name: str) -> float:
    """Return the value below which a tensor makes no difference to the nodes that read it."""
    readers = [node for node in network.nodes if name in node.input]
    if len(readers) == 2 and silu_input(network, readers[1]):
        return _FLAT_BELOW["SiLU"]
    return _FLAT_BELOW.get(readers[0].op_type, -np.inf) if len(readers) == 1 else -np.inf
