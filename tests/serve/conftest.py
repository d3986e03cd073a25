import cv2
import numpy as np
import onnx.parser
import pytest

from foveate import ModelSpec, Preprocessing
from foveate.demo.bundled import bundled_model
from support.serving import Server


@pytest.fixture(scope="session")
def jpeg(belt):
    return cv2.imencode(".jpg", belt)[1].tobytes()


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """It mixes a picture's mean colours into eight classes."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        colours (float[batch, 3, 32, 32] images) => (float[batch, 8] logits) {
            means = GlobalAveragePool(images)
            flat = Flatten(means)
            logits = MatMul(flat, mixes)
        }""")
    mixes = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(mixes, "mixes"))
    spec = ModelSpec("classify", tuple("abcdefgh"), (32, 32), "logits", 1, Preprocessing("crop-resize"))
    onnx.helper.set_model_props(model, {"foveate": spec.to_json()})
    onnx.save(model, path := tmp_path_factory.mktemp("classifier") / "colours.onnx")
    return path


@pytest.fixture(scope="session")
def server(tmp_path_factory, classifier):
    limits = "--max-body-mb", 3, "--max-megapixels", 4
    with Server(tmp_path_factory.mktemp("server"), bundled_model(), classifier, *limits) as running:
        yield running
        assert "Traceback" not in running.log()
