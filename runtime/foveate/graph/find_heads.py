"""Finding a detector's raw head outputs from the graph's structure.

1. Walk back from the predictions to the first convolutions: those are the heads, and all after them is the tail.
2. Replace what they give with random numbers, and run the graph once. The shapes give the levels and strides.
3. Accept the layout only if our decoder, given those numbers, reproduces what the tail made of them.

So a graph is never cut on a guess: one with any other tail fails step 3, and runs whole.
"""

import copy

import numpy as np

from foveate.arrays import Floats, Size
from foveate.graph.network import Network, is_dfl
from foveate.graph.probe import probe
from foveate.heads import Heads
from foveate.heads.decoded import extra_count
from foveate.heads.maps import BOXES, PREDICTIONS, PROTOTYPES, SCORES
from foveate.heads.pairing import pair_up
from foveate.ops.decoding import sigmoid
from foveate.spec import HeadLayout, ModelSpec
from foveate.tasks import task_of

_PIXEL_TOLERANCE = 1e-2
_SCORE_TOLERANCE = 1e-5


class Unrecognised(Exception):
    """The graph has to run whole, for the reason given."""


def find_heads(
    network: Network, spec: ModelSpec, predictions: str, shape: tuple[int, ...]
) -> tuple[HeadLayout, dict[str, str]]:
    """Return the heads' layout, and the graph's tensor for each of our map names. `shape` is the input to try."""
    if any(node.op_type == "NonMaxSuppression" for node in network.nodes):
        raise Unrecognised("the file has NMS built in, with the thresholds that it was exported with")
    heads = _last_convolutions(network, predictions)
    task = task_of(spec)
    roles = (SCORES,) if spec.layout == "yolov5" else task.roles  # YOLOv5 has one map for everything
    values = _run_on_noise(network, heads, predictions, shape) if len(heads) >= len(roles) else {}
    if not values or any(values[name].ndim != 4 for name in heads):
        raise Unrecognised("its predictions don't come from convolutions")
    maps = {name: values[name][0].transpose(1, 2, 0) for name in heads}

    levels: dict[Size, list[str]] = {}
    for name, found in maps.items():
        levels.setdefault((found.shape[0], found.shape[1]), []).append(name)
    if any(len(names) != len(roles) for names in levels.values()):
        raise Unrecognised(f"its levels don't each end in {len(roles)} convolutions")
    tensors = {
        f"{role}{number}": name
        for number, names in enumerate(levels.values())
        for role, name in zip(roles, names, strict=True)
    }
    raw = {role: maps[name] for role, name in tensors.items()}
    strides = tuple(shape[2] // height for height, _ in levels)
    try:
        layout = _layout(spec, strides, raw, values[predictions][0])
        tail = task.read(spec, None, {PREDICTIONS: values[predictions][0]}, {})
        # Mask coefficients are passed through as they are. Other extras may be decoded to pixels.
        tolerance = _SCORE_TOLERANCE if PROTOTYPES in task.outputs else _PIXEL_TOLERANCE
        agrees = _agree(tail, task.read(spec, layout, raw, {}), tolerance)
    except (ValueError, IndexError):  # the shapes themselves don't fit
        agrees = False
    if not agrees:
        raise Unrecognised("it decodes its heads in a way that foveate doesn't know")
    return layout, tensors


def _last_convolutions(network: Network, predictions: str) -> list[str]:
    """Return the heads' tensors in the order that the tail joins them, which within a level is that of the roles."""
    heads = []
    seen = set()
    waiting = [predictions]
    while waiting:
        name = waiting.pop()
        node = network.producers.get(name)
        if name in seen or node is None or node.op_type in ("Shape", "Size"):
            continue
        seen.add(name)
        if node.op_type == "Conv" and not is_dfl(network.constant(node.input[1])):
            heads.append(name)
        else:
            waiting.extend(reversed(node.input))
    return heads


def _run_on_noise(network: Network, heads: list[str], predictions: str, shape: tuple[int, ...]) -> dict[str, Floats]:
    """Return the predictions and the heads, from a run in which each head gives random numbers."""
    noisy = copy.copy(network)
    noisy.nodes = []
    noisy.producers = dict(network.producers)
    for node in network.nodes:
        if node.output[0] in heads:
            name = node.output[0]
            real = noisy.add(node.op_type, node.input, f"{name}/real")
            noisy.producers[real].attribute.extend(node.attribute)
            noisy.add("RandomNormalLike", [real], name, seed=float(1 + heads.index(name)))
        else:
            noisy.nodes.append(node)
    return probe(noisy.model([predictions, *heads]), shape)


def _layout(spec: ModelSpec, strides: tuple[int, ...], raw: dict[str, Floats], rows: Floats) -> HeadLayout:
    """Return the layout that would turn the `raw` maps into these `rows` of predictions."""
    classes = len(spec.names)
    extras = extra_count(spec.layout, classes, rows.shape)
    if spec.layout != "yolov5":
        return HeadLayout(strides, classes, extras, raw[f"{BOXES}0"].shape[2] // 4, nms=spec.layout != "nms-free")
    anchors = []
    for values in raw.values():  # a box's size is its anchor's, scaled by (2 * sigmoid)^2
        logits = values.reshape(values.shape[0] * values.shape[1], -1, 5 + classes + extras).transpose(1, 0, 2)
        level, rows = np.split(rows, [logits[..., 0].size])
        sizes = level.reshape(logits.shape)[..., 2:4] / (2 * sigmoid(logits[..., 2:4])) ** 2
        anchors.append(tuple(map(tuple, np.median(sizes, axis=1).tolist())))
    return HeadLayout(strides, classes, extras, anchors=tuple(anchors))


def _agree(tail: Heads, ours: Heads, extras_tolerance: float) -> bool:
    """Return whether our decoder gives every cell the scores, box and extras that the graph's tail gave it."""
    pairing = pair_up(tail, ours)
    comparisons = [
        (pairing.expected_scores, pairing.actual_scores, _SCORE_TOLERANCE),
        (tail.boxes(pairing.expected_cells), ours.boxes(pairing.actual_cells), _PIXEL_TOLERANCE),
        (tail.extras(pairing.expected_cells), ours.extras(pairing.actual_cells), extras_tolerance),
    ]
    return all(a.shape == b.shape and np.allclose(a, b, rtol=0, atol=atol) for a, b, atol in comparisons)
