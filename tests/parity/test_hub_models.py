"""Trained classifiers and DETR against their own libraries, on real photos. `-rP` shows the figures."""

import cv2
import numpy as np
import PIL.Image
import pytest
import torch

import foveate
from foveate_export import export_checkpoint
from support import oracles
from support.compare import Parity

TIMM, RESNET, DETR = "resnet18.a1_in1k", "microsoft/resnet-50", "facebook/detr-resnet-50"


def with_pillow(classify):
    return lambda path: classify(PIL.Image.open(path).convert("RGB"))


def from_timm(assets, folder):
    return {"checkpoint": f"timm:{TIMM}"}, with_pillow(oracles.timm_classifier(TIMM))


def from_torchvision(assets, folder):
    weights = oracles.save_trained_resnet18(folder / "mine.pth")
    source = {"checkpoint": "torchvision:resnet18", "weights": weights}
    return source, with_pillow(oracles.torchvision_classifier("resnet18", weights))


def from_transformers(assets, folder):
    return {"checkpoint": f"hf:{RESNET}"}, with_pillow(oracles.transformers_classifier(RESNET))


def from_ultralytics(assets, folder):
    checkpoint = assets / "weights" / "yolov8n-cls-fit.pt"
    model = oracles.ultralytics_model(checkpoint)
    return {"checkpoint": checkpoint}, lambda path: model(path, verbose=False)[0].probs.data


def from_yolov5(assets, folder):
    checkpoint = assets / "weights" / "yolov5n-cls-fit.pt"
    model = oracles.Yolov5(checkpoint).model
    return {"checkpoint": checkpoint}, lambda path: model(model.transforms(cv2.imread(path))[None])[0].softmax(0)


@pytest.fixture(scope="module")
def photos(assets, coco, tmp_path_factory):
    """The ImageNet photos, the crops, and some large photos that are far from square."""
    paths = [path for name in ("imagenet", "crops") for path in sorted((assets / "data" / name).glob("**/*.[jJ]*"))]
    assert len(paths) == 400
    folder = tmp_path_factory.mktemp("large")
    for photo, size in zip(coco, [(4032, 3024), (1711, 3843), (3840, 1081)], strict=False):
        cv2.imwrite(folder / photo.name, cv2.resize(cv2.imread(photo), size))
    return [*paths, *folder.iterdir()]


@pytest.mark.parametrize("pipeline", [from_timm, from_torchvision, from_transformers, from_ultralytics, from_yolov5])
def test_f3_classifiers_agree_with_their_source(assets, photos, tmp_path, pipeline):
    source, theirs = pipeline(assets, tmp_path)
    export_checkpoint(path=tmp_path / "model.onnx", **source)
    ours = foveate.load(tmp_path / "model.onnx")
    with torch.no_grad():
        expected = np.stack([theirs(photo) for photo in photos])
    actual = np.stack([result.probs for result in ours(photos)])
    same, gap = actual.argmax(axis=1) == expected.argmax(axis=1), np.abs(actual - expected).max()
    print(f"top-1 agrees on {same.sum()} of {len(same)}; probabilities within {gap:.1e}")
    assert same.mean() >= 0.995
    assert gap <= 0.01
    if len(ours.spec.names) == 1000:
        assert ours.spec.names[1].startswith("goldfish")


def test_detr_on_coco(coco, tmp_path):
    export_checkpoint(f"hf:{DETR}", tmp_path / "detr.onnx")
    ours, theirs, parity = foveate.load(tmp_path / "detr.onnx"), oracles.Detr(DETR), Parity(px=0.5, score=0.005)
    for photo in coco[:6]:
        parity.add(ours(photo), theirs.answer(cv2.imread(photo)))
    print(parity)
    assert parity.total > 40
    assert parity.share == 1
    assert ours.spec.names == tuple(theirs.model.config.id2label[class_id] for class_id in range(91))
