"""Every architecture, with random weights, against its training code."""

import numpy as np
import onnx
import onnxruntime
import pytest

import foveate
from foveate.loading import read_plan
from foveate_export import export_checkpoint
from support.compare import Parity
from support.oracles import Yolov5, ultralytics_answer, ultralytics_model
from support.untrained import PICTURES


@pytest.mark.parametrize(
    ("architecture", "shape", "head"),
    [
        ("yolov5n", {}, None),
        ("yolov8n", {"classes": 1}, None),
        ("yolov8n-p2", {}, None),
        ("yolov8s-seg", {"classes": 64, "masks": 64}, None),  # every tower ends in the same number of channels
        ("yolov9t", {}, None),
        ("yolov9c-seg", {}, None),
        ("yolov10n", {}, None),
        ("yolov10s", {"classes": 2}, "nms-free"),
        ("yolov8n", {"channels": 1}, None),
        ("yolo26n-seg", {"channels": 1}, "nms-free"),
        ("yolo11n", {"classes": 365}, None),
        ("yolo11n-seg", {"classes": 2, "masks": 7}, None),
        ("yolo26n", {"classes": 4}, "nms-free"),
        ("yolo26n-p6", {}, None),
        ("yolo26s-seg", {"classes": 1, "masks": 16}, "nms"),
        ("yolo26n-seg", {}, "nms-free"),
    ],
)
def test_f1_ultralytics_detectors(untrained, exported, architecture, shape, head):
    checkpoint = untrained(architecture, **shape)
    path = exported(checkpoint, head=head)
    plan = read_plan(path)
    assert {"boxes0", *(["coefficients0", "prototypes"] if "seg" in architecture else [])} <= set(plan.branches)

    ours, theirs, parity = foveate.load(path), ultralytics_model(checkpoint), Parity(px=0.1, score=0.001)
    options, choice = {"conf": 0.05, "max_det": 20}, {"nms": False} if head == "nms-free" else {}
    for image in PICTURES:
        parity.add(ours(image, **options), *ultralytics_answer(theirs, image, **options, **choice))
    assert parity.total > 20
    assert parity.share == 1, parity
    assert min(parity.mask_ious, default=1) > 0.99


@pytest.mark.parametrize(
    ("architecture", "shape"), [("yolov5s", {}), ("yolov5n-seg", {"classes": 1, "masks": 12}), ("yolov5n6", {})]
)
def test_f1_original_yolov5(untrained, exported, architecture, shape):
    checkpoint = untrained(f"original-{architecture}", **shape)
    path = exported(checkpoint, imgsz=192)
    assert read_plan(path).head.anchors
    image = np.ascontiguousarray(PICTURES[0][:384:3, :576:3])  # 192x128, so network pixels are source pixels
    (rows, _, _), parity = Yolov5(checkpoint).answer(image, 192, max_det=20), Parity(px=0.1, score=0.001)
    rows[:, :4] = rows[:, :4].clip(0, (192, 128, 192, 128))
    parity.add(foveate.load(path)(image, max_det=20), rows)
    assert (parity.share, parity.total) == (1, 40)


@pytest.mark.parametrize("architecture", ["yolov8n-cls", "yolo11n-cls", "yolo26n-cls"])
def test_ultralytics_classifiers(untrained, exported, architecture):
    ours, theirs = foveate.load(exported(untrained(architecture))), ultralytics_model(untrained(architecture))
    for image in PICTURES:
        np.testing.assert_allclose(ours(image).probs, theirs(image, verbose=False)[0].probs.data, atol=1e-4)


def test_the_file_is_ordinary_onnx_that_describes_itself(untrained, exported):
    path = exported(untrained("yolov8n-seg"))
    model = onnx.load(path)
    onnx.checker.check_model(model)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    outputs = onnxruntime.InferenceSession(path).run(None, {"images": np.zeros((3, 3, 64, 96), np.float32)})
    assert [output.shape for output in outputs] == [(3, 4 + 7 + 32, 126), (3, 32, 16, 24)]
    spec = foveate.load(path).spec
    assert (spec.task, spec.imgsz, spec.names[6]) == ("segment", (160, 160), "thing 6")


def test_what_is_not_supported_is_said_and_nothing_is_written(untrained, tmp_path):
    with pytest.raises(foveate.ExportError, match="has a Pose head"):
        export_checkpoint(untrained("yolov8n-pose"), tmp_path / "model.onnx")
    with pytest.raises(foveate.ExportError, match="has an OBB head; foveate runs detect, segment and classify models"):
        export_checkpoint(untrained("yolov8n-obb"), tmp_path / "model.onnx")
    with pytest.raises(foveate.OptionError, match="has no nms-free head"):
        export_checkpoint(untrained("yolov8n"), tmp_path / "model.onnx", head="nms-free")
    with pytest.raises(foveate.OptionError, match=r"must be an \.onnx file"):
        export_checkpoint(untrained("yolov8n"), tmp_path / "model.pt")
    assert not list(tmp_path.iterdir())
