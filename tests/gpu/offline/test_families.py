"""Each family through the whole CUDA path, against the CPU's."""

import cv2
import numpy as np
import onnxruntime
import pytest
import torch

import foveate
from foveate.graph.for_gpu import for_gpu
from foveate.tasks import task_of
from gpu.offline.families import FAMILIES, quantised, transformer
from gpu.stand_ins.torch_network import TorchNetwork
from gpu.support import assert_close, assert_equal_but_for_rounding
from support.compare import Parity
from support.untrained import PICTURES


@pytest.mark.parametrize(("architecture", "head"), FAMILIES)
def test_each_family_and_task(load_on_gpu, untrained, exported, architecture, head):
    path = exported(untrained(architecture), head=head)
    ours, theirs = load_on_gpu(path, batch=1), foveate.load(path, device="cpu")
    for picture in PICTURES[:2]:
        if ours.spec.task == "classify":
            np.testing.assert_allclose(ours(picture).probs, theirs(picture).probs, atol=0.005)
        else:
            assert_close(ours(picture, conf=0.05, max_det=10), theirs(picture, conf=0.05, max_det=10))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_one_channel_model_on_colour_and_grey_pictures(load_on_gpu, untrained, exported, precision):
    path = exported(untrained("yolov8n", channels=1), head=None)
    ours = load_on_gpu(path, batch=1, precision=precision)
    theirs = foveate.load(path, device="cpu")
    px, score = (2, 0.02) if precision == "fp16" else (0.5, 0.005)
    for picture in (PICTURES[0], PICTURES[1][..., 0]):
        found = ours(picture, conf=0.05, max_det=10)
        expected = theirs(picture, conf=0.05, max_det=30)  # random weights' scores nearly tie, so ranks can swap
        np.testing.assert_allclose(found.scores, expected.scores[:10], atol=score)
        for box, class_id in zip(found.xyxy, found.class_ids, strict=True):
            assert abs(expected.xyxy[expected.class_ids == class_id] - box).max(axis=1).min() < px


@pytest.mark.parametrize("settings", [{"batch": 2}, {"batch": 1, "frame_size": (160, 267), "precision": "fp16"}])
def test_detr_on_wide_and_tall_pictures(load_on_gpu, tmp_path_factory, settings):
    path, pictures = transformer("detr", tmp_path_factory), [*PICTURES, PICTURES[0][::-1], PICTURES[1][:, :20]]
    ours, theirs = load_on_gpu(path, **settings), foveate.load(path, device="cpu")
    limits = {"px": 4, "score": 0.02} if "precision" in settings else {}
    for picture, found in zip(pictures, ours(pictures, conf=0.1), strict=True):
        assert ours.input_size(picture.shape[:2]) == theirs.input_size(picture.shape[:2])
        assert_close(found, theirs(picture, conf=0.1), **limits)


@pytest.mark.parametrize("columns", [slice(0, 4), slice(4, 5)], ids=["boxes", "scores"])
def test_f16_a_broken_detr_engine_is_refused(trt, tmp_path_factory, tmp_path, columns):
    def shrink(plan, outputs):
        outputs["predictions"][..., columns] /= 4

    trt.spoil = shrink
    with pytest.raises(foveate.ModelError, match="engine disagrees"):
        foveate.build(transformer("detr", tmp_path_factory), tmp_path / "detr.engine", precision="fp16")


def test_a_classifier_that_stretches_its_pictures(load_on_gpu, tmp_path_factory):
    path = transformer("vit", tmp_path_factory)
    ours, theirs = load_on_gpu(path, batch=2), foveate.load(path, device="cpu")
    for found, expected in zip(ours(PICTURES), theirs(PICTURES), strict=True):
        np.testing.assert_allclose(found.probs, expected.probs, atol=0.005)


@pytest.mark.parametrize(
    ("name", "head"),
    [("yolo26n-seg", "nms"), ("yolo26n-seg", "nms-free"), ("yolov8n-seg-fit", None), ("yolov5n-seg-fit", None)],
)
def test_real_weights_on_photos(load_on_gpu, assets, coco, exported, name, head):
    """`-rP` shows the end-to-end figures."""
    path = exported(assets / "weights" / f"{name}.pt", head=head)
    ours, theirs, parity = load_on_gpu(path, batch=1), foveate.load(path, device="cpu"), Parity(px=0.5, score=0.005)
    for number, photo in enumerate(coco[:30]):
        image = cv2.resize(cv2.imread(photo), (1283, 715)) if number % 2 else cv2.imread(photo)
        found, expected = ours(image), theirs(image)
        parity.add(found, np.column_stack([expected.xyxy, expected.scores, expected.class_ids]), expected.masks.dense())
        # From the very same network outputs, the kernels and numpy agree far more closely.
        heads = ours.pipeline.heads(*ours.pipeline.infer([image]))
        expected = task_of(ours.spec).finish(heads, ours.pipeline.fit(image.shape[:2]), ours.spec, ours.options)
        assert_equal_but_for_rounding(found, expected)
    print(parity)
    assert parity.total > 200
    assert parity.share >= 0.99
    assert np.mean(parity.mask_ious) >= 0.999


def test_a_classifier_that_letterboxes(load_on_gpu, untrained, exported):
    path = exported(untrained("yolov8n-cls"), head=None)
    expected = foveate.load(path, device="cpu", resize="letterbox")(PICTURES[0]).probs
    np.testing.assert_allclose(load_on_gpu(path, batch=1, resize="letterbox")(PICTURES[0]).probs, expected, atol=1e-4)


def test_a_quantised_file_runs_as_int8(trt, tmp_path, belt):
    path = quantised(tmp_path / "int8.onnx", [belt])
    model = foveate.load(path, imgsz=320)
    assert model.target.precision == "int8"
    assert_close(model(belt, conf=0.5), foveate.load(path, device="cpu", imgsz=320)(belt, conf=0.5), 4, 0.1, 0.9)
    with pytest.raises(foveate.OptionError, match="is quantised"):
        foveate.load(path, precision="fp16")


@pytest.mark.parametrize("architecture", ["original-yolov5n-seg", "yolo11n-cls", "yolov8n-seg"])
def test_the_torch_stand_in_for_real_gpus_computes_what_onnx_runtime_does(untrained, exported, architecture):
    graph = for_gpu(exported(untrained(architecture), head=None).read_bytes(), half=False).content
    planes = torch.rand(2, 3, 160, 160, generator=torch.Generator().manual_seed(0))
    outputs = TorchNetwork(graph, "cpu").run(planes)
    expected = onnxruntime.InferenceSession(graph).run(list(outputs), {"images": planes.numpy()})
    for actual, values in zip(outputs.values(), expected, strict=True):
        np.testing.assert_allclose(actual, values, atol=1e-3)
