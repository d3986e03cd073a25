"""val and quantize with trained weights on real photos. `-rP` shows the figures."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import cv2
import numpy as np
import pytest

import foveate
from support.datasets import pycocotools_figures

OLD_VAL = Path(__file__).parents[1] / "support" / "old_val.py"
REPOSITORY_VAL = OLD_VAL.with_name("repository_val.py")
# Ultralytics 8.4.190's `predict` and YOLOv5's own code at these settings, scored by pycocotools.
PUBLISHED = {
    "yolo26n-seg": {"box": 43.41, "mask": 37.25},
    "yolov8n": {"box": 41.01},
    "yolov5n": {"box": 30.68},
}


@pytest.fixture(scope="module")
def model_file(assets, exported):
    return lambda name: exported(assets / "weights" / f"{name}.pt", **{} if "v5" in name else {"head": "nms"})


@pytest.fixture(scope="module")
def coco128(assets, tmp_path_factory):
    """A copy, since Ultralytics writes beside the labels."""
    folder = tmp_path_factory.mktemp("coco128") / "data"
    shutil.copytree(assets / "data" / "coco128-seg", folder, copy_function=shutil.copyfile)
    (folder / "labels").chmod(0o755)
    names = [it["name"] for it in json.loads((assets / "data/coco/instances.json").read_text())["categories"]]
    fields = {"path": str(folder), "train": "images/train2017", "val": "images/train2017", "names": names}
    (path := folder.with_name("coco128.yaml")).write_text(json.dumps(fields))
    return path


@pytest.fixture(scope="module")
def old_val(tmp_path_factory):
    """Ultralytics 8.2.31 in an environment of its own, which borrows torch and the rest from this one."""
    home = tmp_path_factory.mktemp("ultralytics-8.2")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    packages, python = sysconfig.get_path("purelib", vars={"base": home}), home / "bin" / "python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*install, "ultralytics==8.2.31", "py-cpuinfo", "pandas", "python-dateutil", "six"], check=True)
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    settings = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1", "YOLO_CONFIG_DIR": str(home)}

    def run(weights, data, **options):
        command = [python, OLD_VAL, weights, data, json.dumps(options)]
        done = subprocess.run(command, cwd=home, env=os.environ | settings, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.mark.parametrize("name", PUBLISHED)
def test_f13_the_coco_method(assets, model_file, tmp_path, name):
    labels, found = assets / "data/coco/instances.json", tmp_path / "found.json"
    result = foveate.evaluate(model_file(name), labels, iou=0.7, save_json=found)
    for kind, points in PUBLISHED[name].items():
        expected = pycocotools_figures(labels, str(found), kind)
        print(name, kind, result[kind]["map"], "pycocotools", expected["map"])
        assert {figure: result[kind][figure] for figure in expected} == pytest.approx(expected, abs=0.001)
        assert 100 * result[kind]["map"] == pytest.approx(points, abs=0.2)


@pytest.mark.parametrize(
    ("name", "options"),
    [("yolov8n-seg-fit", {"rect": True}), ("yolov8n", {"rect": False, "single_cls": True, "imgsz": 320})],
)
def test_the_yolo_method(assets, model_file, coco128, old_val, name, options):
    expected = old_val(assets / "weights" / f"{name}.pt", coco128, **options)
    result = foveate.evaluate(model_file(name), coco128, method="yolo", **options)
    print(expected, result.totals)
    for kind, tolerance in [("box", 0.002), ("mask", 0.005)][: len(result.totals)]:
        for ours, theirs in {"map": "mAP50-95", "map50": "mAP50", "precision": "precision", "recall": "recall"}.items():
            assert result[kind][ours] == pytest.approx(expected[f"metrics/{theirs}({kind[0].upper()})"], abs=tolerance)
    assert len(result.totals) == 1 + ("seg" in name)


def assert_same_as_repository(model, checkpoint, package, images, imgsz, rect, home):
    command = [sys.executable, REPOSITORY_VAL, package, checkpoint, images, str(imgsz), str(rect)]
    settings = {"YOLOV5_CONFIG_DIR": str(home)}
    done = subprocess.run(command, cwd=home, env=os.environ | settings, stdout=subprocess.PIPE, check=True)
    expected = json.loads(done.stdout.splitlines()[-1])
    result = foveate.evaluate(model, images, method="yolo", imgsz=imgsz, rect=rect)
    print(expected, result.totals)
    assert expected["box"]["map"] > 0.1
    assert list(result.totals) == list(expected)
    for kind, figures in expected.items():
        assert {name: result[kind][name] for name in figures} == pytest.approx(figures, abs=0.002)


@pytest.mark.parametrize(("name", "imgsz", "rect"), [("yolov5n-seg-fit", 224, True), ("yolov5n", 416, False)])
def test_the_yolo_method_shrinks_pictures_as_yolov5_does(assets, model_file, coco128, tmp_path, name, imgsz, rect):
    images = coco128.with_name("data") / "images/train2017"
    checkpoint = assets / "weights" / f"{name}.pt"
    assert_same_as_repository(model_file(name), checkpoint, "yolov5", images, imgsz, rect, tmp_path)


def test_the_yolo_method_shrinks_pictures_as_yolov9_does(untrained, exported, coco, tmp_path):
    """An untrained model's own finds are its labels. They move with every pixel, so only the same input passes."""
    checkpoint = untrained("original-gelan-t")
    model = foveate.load(exported(checkpoint))
    images = tmp_path / "pictures"
    images.mkdir()
    for photo in coco[:40]:
        picture = cv2.GaussianBlur(cv2.imread(str(photo)), None, 1)
        cv2.imwrite(str(images / f"{photo.stem}.png"), picture)
        found = model(picture, conf=0.001, max_det=30)
        boxes = np.column_stack([(found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2, found.xyxy[:, 2:] - found.xyxy[:, :2]])
        rows = np.column_stack([found.class_ids, boxes / np.tile(picture.shape[1::-1], 2)])
        np.savetxt(images / f"{photo.stem}.txt", rows)
    assert_same_as_repository(exported(checkpoint), checkpoint, "yolo9", images, 160, False, tmp_path)


@pytest.mark.parametrize("name", ["yolov8n", "yolo26n-seg"])
def test_int8_loses_under_a_point_on_photos_that_played_no_part(assets, model_file, coco128, tmp_path, name):
    made = foveate.quantize(model_file(name), tmp_path / "int8.onnx", assets / "data/imagenet/images", data=coco128)
    result = foveate.evaluate(tmp_path / "int8.onnx", assets / "data/coco")
    print(made, result.totals)
    for kind, points in PUBLISHED[name].items():
        assert points - 100 * result[kind]["map"] <= 1
