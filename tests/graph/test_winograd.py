import numpy as np
import onnx
import pytest
import torch
from torch import nn

import foveate
import foveate_export
from foveate.graph import winograd
from foveate.graph.tune import tune
from foveate.loading import read_plan
from support.untrained import PICTURES


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """One convolution for each way of tiling, and four that must be left alone."""
    torch.manual_seed(0)
    tiled = [
        nn.Conv2d(64, 128, 3, padding=1),
        nn.Conv2d(128, 400, 3, padding=1, bias=False),
        nn.Conv2d(400, 300, 3, padding=1),
    ]
    others = [
        nn.Conv2d(300, 128, 3, 2, 1),
        nn.Conv2d(128, 128, 3, 1, 1, groups=2),
        nn.Conv2d(128, 64, 3, 1, 2, 2),
        nn.Conv2d(64, 64, 3),
    ]
    for layer in tiled + others:
        nn.init.kaiming_normal_(layer.weight)
    body = [part for layer in (nn.Conv2d(3, 64, 4, 4), *tiled, *others) for part in (layer, nn.ReLU())]
    module = nn.Sequential(*body, nn.AdaptiveMaxPool2d(1), nn.Flatten()).eval()
    spec = foveate.ModelSpec(
        "classify", tuple(map(str, range(64))), (64, 64), "logits", 4, foveate.Preprocessing("stretch")
    )
    foveate_export.export(module, spec, path := tmp_path_factory.mktemp("winograd") / "wide.onnx")
    return path


@pytest.mark.parametrize("size", [(64, 64), (28, 60), (20, 44)])
def test_a_stream_on_every_core_gives_what_single_calls_give(path, size, monkeypatch):
    monkeypatch.setattr(winograd, "_LEAST_MULTIPLIES", 1)
    trunk = onnx.load_from_string(tune(read_plan(path).graphs["trunk"], size, 1, winograd=True))
    assert sum(node.op_type == "Conv" for node in trunk.graph.node) == 5
    model = foveate.load(path, imgsz=size, threads=3)
    for frame, result in model.stream(PICTURES * 7, parallel=True):
        np.testing.assert_allclose(result.probs, model(frame.image).probs, rtol=1e-4)
