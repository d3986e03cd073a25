"""ONNX files that Ultralytics and the YOLOv5 repository made."""

import cv2
import numpy as np
import onnx
import pytest

import foveate
from foveate.loading import read_plan
from support.compare import Parity, assert_same
from support.oracles import Yolov5, repository_export, stock_export, ultralytics_answer, ultralytics_model
from support.untrained import PICTURES

pytestmark = pytest.mark.filterwarnings("ignore")  # from the tracer


def parity_with_ultralytics(path, task, pictures, **options):
    ours, theirs, parity = foveate.load(path, **options), ultralytics_model(path, task=task), Parity(0.05, 1e-4)
    for image in pictures:
        parity.add(ours(image), *ultralytics_answer(theirs, image, **options))
    assert parity.total > 2 * len(pictures)
    assert parity.share >= 0.995, parity
    return parity


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("yolov8n", {}),
        ("yolov8n-seg", {"dynamic": True}),
        ("yolov10n", {"nms": False}),
        ("yolov10n", {"dynamic": True}),
        ("yolo11n-seg", {"imgsz": (96, 160), "simplify": False}),
        ("yolo26n-seg", {"opset": 12}),
        ("yolo26n", {"nms": False, "dynamic": True}),
    ],
)
def test_ultralytics_files_take_the_tuned_path_and_give_its_answers(untrained, tmp_path, architecture, options):
    path = stock_export(untrained(architecture), tmp_path, **{"imgsz": 160, **options})
    plan = read_plan(path)
    assert "boxes0" in plan.branches, plan.why_whole
    assert (plan.spec.layout == "nms-free") == ("nms" in options)
    parity_with_ultralytics(path, plan.spec.task, PICTURES, imgsz=plan.spec.imgsz, max_det=20)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_one_channel_file_gets_grey_pictures(untrained, tmp_path, dynamic):
    path = stock_export(untrained("yolov8n", channels=1), tmp_path, imgsz=160, dynamic=dynamic)
    assert "boxes0" in read_plan(path).branches
    parity_with_ultralytics(path, "detect", PICTURES, imgsz=160, max_det=20)


def test_a_file_with_nms_built_in_runs_whole(untrained, tmp_path):
    path = stock_export(untrained("yolov8n"), tmp_path, imgsz=160, nms=True)
    assert "NMS built in" in read_plan(path).why_whole
    parity_with_ultralytics(path, "detect", PICTURES, max_det=20)


def test_a_real_dynamic_file_on_photos(assets, coco):
    parity_with_ultralytics(assets / "weights" / "yolo11n.onnx", "detect", [cv2.imread(path) for path in coco[:25]])


def test_a_half_precision_file_runs_in_fp32(assets, coco, tmp_path):
    checkpoint = assets / "weights" / "yolov8n.pt"
    full = foveate.load(stock_export(checkpoint, tmp_path, imgsz=320))
    path = stock_export(checkpoint, tmp_path, imgsz=320, half=True)
    assert onnx.TensorProto.FLOAT16 in {tensor.data_type for tensor in onnx.load(path).graph.initializer}
    assert read_plan(path).branches
    half, parity = foveate.load(path), Parity(px=1, score=0.01)
    for photo in coco[:20]:
        expected = full(photo)
        parity.add(half(photo), np.column_stack([expected.xyxy, expected.scores, expected.class_ids]))
    assert parity.share >= 0.95, parity


def test_an_ultralytics_classifier(untrained, tmp_path):
    path = stock_export(untrained("yolov8n-cls"), tmp_path, imgsz=160)
    ours, theirs = foveate.load(path), ultralytics_model(path, task="classify")
    for image in PICTURES:
        np.testing.assert_allclose(ours(image).probs, theirs(image, verbose=False)[0].probs.data, atol=1e-4)


def test_f4_a_fixed_batch_takes_any_number_of_pictures(untrained, tmp_path):
    model = foveate.load(stock_export(untrained("yolov8n-seg"), tmp_path, imgsz=160, batch=4), max_det=5)
    images = [PICTURES[index % 3][20 * index :] for index in range(9)]
    alone = [model(image) for image in images]
    assert len({found.scores.tobytes() for found in alone}) == 9
    for count in (0, 1, 5, 9):
        for results in (model(images[:count]), [found for _, found in model.stream(images[:count])]):
            for found, expected in zip(results, alone[:count], strict=True):
                assert_same(found, expected, px=1e-3, score=1e-6, iou=0.999)


def test_a_fixed_size_refuses_another(untrained, tmp_path):
    with pytest.raises(foveate.OptionError, match="fixed at 160x96"):
        foveate.load(stock_export(untrained("yolov8n"), tmp_path, imgsz=(96, 160)), imgsz=320)


def test_a_pose_model_is_refused(untrained, tmp_path):
    with pytest.raises(foveate.ModelError, match="it is a pose model"):
        foveate.load(stock_export(untrained("yolov8n-pose"), tmp_path, imgsz=160))


@pytest.mark.parametrize(
    ("architecture", "dynamic"), [("yolov5n", False), ("yolov5n-seg", False), ("yolov5n-seg", True)]
)
def test_yolov5_files(untrained, tmp_path, architecture, dynamic):
    original, path = Yolov5(untrained(f"original-{architecture}")), tmp_path / "stock.onnx"
    image = np.ascontiguousarray(PICTURES[0][::5, ::5])
    rows, masks, _ = original.answer(image, 160, max_det=20)
    repository_export(original.model, path, (160, 160) if dynamic else (96, 160), dynamic)

    ours, parity = foveate.load(path, imgsz=(96, 160), max_det=20), Parity(0.05, 1e-4)
    assert (ours.spec.layout, ours.spec.iou, read_plan(path).head.strides) == ("yolov5", 0.45, (8, 16, 32))
    parity.add(ours(image), np.column_stack([rows[:, :4].clip(0, (160, 96, 160, 96)), rows[:, 4:]]), masks)
    assert (parity.share, parity.total) == (1, 40)
