"""The tuned trunk against the same trunk as it was exported."""

from collections import Counter

import numpy as np
import onnx
import pytest

from foveate.backends import CpuTarget
from foveate.graph import winograd
from foveate.graph.plan import IMAGES, TRUNK
from foveate.graph.tune import tune
from foveate.loading import read_plan


def operators(graph):
    return Counter(node.op_type for node in onnx.load_from_string(graph).graph.node)


@pytest.mark.parametrize("architecture", ["yolov8n", "yolo26n-seg", "original-yolov5n"])
def test_a_tuned_trunk_gives_the_same_maps_at_sizes_that_it_was_not_tuned_for(
    architecture, untrained, exported, monkeypatch
):
    monkeypatch.setattr(winograd, "_LEAST_MULTIPLIES", 1)
    plain = read_plan(exported(untrained(architecture))).graphs[TRUNK]
    tuned = tune(plain, (128, 128), 1, winograd=True)
    before, after = operators(plain), operators(tuned)
    assert after["Pad"] > before["Pad"]  # Winograd's
    assert after["Add"] > before["Add"]
    assert after["Split"] - after["Pad"] < before["Split"] or not before["Split"]

    sessions = [CpuTarget(1).open(graph) for graph in (plain, tuned)]
    for size in [(32, 32), (96, 224), (160, 64)]:
        images = np.random.default_rng(0).integers(0, 256, (1, *size, 3), np.uint8)
        expected, found = (session.run({IMAGES: images}) for session in sessions)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, atol=1e-4 * np.abs(values).max())
