"""`foveate attach`, on files that have no metadata."""

import numpy as np
import onnx
import PIL.Image
import pytest
import torch
from torch import nn
from torchvision import transforms

import foveate
from foveate.demo.bundled import bundled_model
from foveate.loading import read_plan
from support.compare import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")  # from the tracer

RECIPE = "--resize resize-crop --crop-fraction 0.8 --filter bicubic --mean 0.5 0.4 0.3 --std 0.2 0.3 0.4"


def stripped(source, path):
    model = onnx.load(source)
    del model.metadata_props[:]
    onnx.save(model, path)


def traced(module, path):
    torch.onnx.export(module.eval(), (torch.zeros(1, 3, 64, 64),), path, dynamo=False)
    return module


def classifier(*ending):
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 16, 16), nn.Flatten(), nn.Linear(64, 3), *ending)


class Gives(nn.Module):
    def __init__(self, values):
        super().__init__()
        self.values = values

    def forward(self, images):
        return images.mean() * 1e-9 + self.values


@pytest.fixture
def attach(run, tmp_path):
    """attach(options, names, status=0) describes bare.onnx as model.onnx, and returns what was printed."""

    def invoke(options, names=("cat", "dog", "fox"), status=0):
        (tmp_path / "names.txt").write_bytes(names if isinstance(names, bytes) else "\n".join(names).encode())
        result = run("attach", "bare.onnx", "--names", "names.txt", "-o", "model.onnx", *options.split(), status=status)
        assert (tmp_path / "model.onnx").exists() == (status == 0)
        return " ".join(result.output.split())

    return invoke


def test_the_error_names_the_command_and_the_command_mends_the_file(attach, bundled, belt):
    stripped(bundled_model(), "bare.onnx")
    with pytest.raises(foveate.ModelError, match=r"no metadata.*foveate attach"):
        foveate.load("bare.onnx")
    height, width = bundled.spec.imgsz
    assert "--imgsz" in attach("", bundled.spec.names, status=2)
    assert "with 2 classes, its outputs, output0 (1, 23, " in attach("--imgsz 64", "ab", status=1)
    assert "segment" in attach(f"--imgsz {width}x{height}", bundled.spec.names)
    assert read_plan("model.onnx").branches
    assert_same(foveate.load("model.onnx", conf=bundled.spec.conf, iou=bundled.spec.iou)(belt), bundled(belt))


def test_the_stride_is_found(attach, untrained, exported):
    stripped(exported(untrained("original-yolov5n6"), imgsz=192), "bare.onnx")
    attach("--imgsz 192", "abcdefg")
    spec = read_plan("model.onnx").spec
    assert (spec.layout, spec.stride, spec.iou) == ("yolov5", 64, 0.45)


@pytest.mark.parametrize("ending", [[], [nn.Softmax(1)], [nn.LogSoftmax(1)]])
def test_a_classifier_sums_to_1_however_it_ends(attach, belt, ending):
    logits = traced(classifier(*ending), "bare.onnx")[:3]
    assert "give --resize, --mean, --std" in attach("", status=2)
    attach(RECIPE)
    steps = [transforms.Resize(80, transforms.InterpolationMode.BICUBIC), transforms.CenterCrop(64)]
    prepare = transforms.Compose(
        [*steps, transforms.ToTensor(), transforms.Normalize((0.5, 0.4, 0.3), (0.2, 0.3, 0.4))]
    )
    expected = logits(prepare(PIL.Image.fromarray(belt[..., ::-1]))[None])[0].softmax(0)
    np.testing.assert_allclose(foveate.load("model.onnx")(belt).probs, expected.detach(), atol=1e-5)


def test_a_layout_that_could_mean_two_things_is_chosen_and_then_checked(attach):
    traced(Gives(torch.tensor([[[40.0, 40, 10, 10, 0.9, 0.8]]])), "bare.onnx")
    assert "could mean yolov5 or nms-free. Choose with --layout" in attach("", ["cat"], status=2)
    assert "but not its values" in attach("--layout nms-free", ["cat"], status=1)
    attach("--layout yolov5", ["cat"])
    assert foveate.load("model.onnx")(np.zeros((64, 64, 3), np.uint8)).xyxy.tolist() == [[35, 35, 45, 45]]


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (Gives(torch.rand(1, 4 + 3 + 51, 84)), "", "(1, 58, 84), fit no layout"),  # pose
        (Gives(torch.rand(1, 84, 5 + 3)), "", "but not its values"),  # boxes that are yet to be decoded
        (Gives(torch.full((1, 4 + 3, 84), 50.0)), "", "but not its values"),  # logits for scores
        (nn.Conv2d(3, 3, 1), "", "not those of a detector, segmenter or classifier"),
        (classifier(nn.Sigmoid()), RECIPE, "scores each output by itself"),
        (classifier(), f"{RECIPE} --layout probabilities", "don't fit the probabilities layout"),
    ],
)
def test_what_foveate_does_not_run_is_refused(attach, module, options, message):
    traced(module, "bare.onnx")
    assert message in attach(options, status=1)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffcat\r\nhot dog\r\n狐\r\n\r\n",
        "cat\rhot dog\r狐",
        " cat\t\nhot dog \n狐\n \n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_names_as_people_save_them(attach, content, encoding):
    traced(classifier(), "bare.onnx")
    attach(RECIPE, content.encode(encoding))
    assert read_plan("model.onnx").spec.names == ("cat", "hot dog", "狐")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat\n\ndog\nfox", "names.txt: line 2 is empty"),
        (b"", "names.txt: line 1 is empty"),
        ("cat\ncafé\nfox".encode("latin-1"), "not UTF-8"),
    ],
)
def test_names_that_could_be_misread_are_refused(attach, content, message):
    traced(classifier(), "bare.onnx")
    assert message in attach(RECIPE, content, status=2)
