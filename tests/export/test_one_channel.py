"""Models that take one channel. `test_families.py` compares Ultralytics' detectors with their training code."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import onnxruntime
import PIL.Image
import pytest
import torch
from torch import nn
from torchvision import transforms

import foveate
import foveate_export
from foveate.graph.attach import attach_spec
from foveate.loading import read_plan
from foveate.spec import SPEC_KEY
from support.compare import assert_same
from support.untrained import PICTURES

OPTIONS = {"conf": 0.05, "max_det": 20}


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


@pytest.fixture
def detector(untrained, exported):
    return exported(untrained("yolov8n", channels=1), head=None)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_grey_picture_gets_what_its_colour_original_does(detector, backend):
    model = foveate.load(detector, backend=backend, **OPTIONS)
    expected = foveate.load(detector, **OPTIONS)(PICTURES[0])
    assert len(expected) == 20
    for picture in (PICTURES[0], grey(PICTURES[0]), PIL.Image.fromarray(grey(PICTURES[0]))):
        assert_same(model(picture), expected, px=0.01, score=1e-4)


@pytest.mark.parametrize("architecture", ["original-yolov5n", "yolov8n-cls"])
def test_other_families_pass_the_check_and_take_one_plane(untrained, exported, architecture):
    path = exported(untrained(architecture, channels=1))
    assert onnxruntime.InferenceSession(path).get_inputs()[0].shape[1] == 1
    assert foveate.load(path).spec.preprocessing.channels == "grey"


def test_a_module_of_ones_own_with_a_mean_and_deviation(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 32 * 32, 3))
    recipe = foveate.Preprocessing("resize-crop", channels="grey", mean=(0.4,), std=(0.2,))
    spec = foveate.ModelSpec("classify", ("a", "b", "c"), (32, 32), "logits", preprocessing=recipe)
    foveate_export.export(module, spec, tmp_path / "mine.onnx")
    steps = [transforms.Resize(32), transforms.CenterCrop(32), transforms.ToTensor(), transforms.Normalize(0.4, 0.2)]
    with torch.no_grad():
        expected = module(transforms.Compose(steps)(PIL.Image.fromarray(grey(PICTURES[0])))[None])[0].softmax(0)
    np.testing.assert_allclose(foveate.load(tmp_path / "mine.onnx")(PICTURES[0]).probs, expected, atol=1e-5)


def test_attach_sees_the_one_channel(detector, tmp_path):
    model = onnx.load(detector)
    del model.metadata_props[:]
    expected = foveate.load(detector, **OPTIONS)
    bare = model.SerializeToString()
    (tmp_path / "attached.onnx").write_bytes(attach_spec(bare, expected.spec.names, {}, imgsz=(160, 160)))
    assert_same(foveate.load(tmp_path / "attached.onnx", **OPTIONS)(PICTURES[0]), expected(PICTURES[0]))
    with pytest.raises(foveate.OptionError, match="takes 1-channel pictures, not bgr"):
        attach_spec(bare, expected.spec.names, {"channels": "bgr"}, imgsz=(160, 160))


def test_what_does_not_fit_is_refused(detector, untrained, tmp_path):
    model = onnx.load(detector)
    in_colour = replace(read_plan(detector).spec, preprocessing=foveate.Preprocessing())
    onnx.helper.set_model_props(model, {SPEC_KEY: in_colour.to_json()})
    onnx.save(model, tmp_path / "wrong.onnx")
    with pytest.raises(foveate.ModelError, match="says rgb, but it takes 1-channel"):
        foveate.load(tmp_path / "wrong.onnx")
    with pytest.raises(foveate.ModelError, match="each have one value"):
        foveate.Preprocessing(channels="grey", mean=(0.1, 0.2, 0.3))
    with pytest.raises(foveate.ExportError, match="takes 2-channel pictures"):
        foveate_export.export_checkpoint(untrained("yolov8n", channels=2), tmp_path / "two.onnx")
