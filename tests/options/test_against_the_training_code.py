"""Each option of NMS and of masks, against the original code on trained models."""

import inspect
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch

import foveate
from foveate.backends.choosing import cpu_target
from foveate.graph.specialise import specialise
from foveate.loading import from_plan
from foveate.ops import letterbox
from foveate_export.source import rgb_planes
from support.compare import Parity, mask_iou
from support.oracles import Yolov5, ultralytics_answer, ultralytics_model
from support.untrained import PICTURES

PHOTOS = 12


@pytest.fixture(scope="module")
def yolov5(assets, coco, exported):
    """Our model, and for each photo its fit and the original network's raw predictions."""
    checkpoint, cases = assets / "weights" / "yolov5n.pt", []
    network = Yolov5(checkpoint).model
    for photo in coco[:PHOTOS]:
        padded, fit = letterbox(cv2.imread(photo), 640, 32)
        cases.append((photo, fit, network(rgb_planes(padded)[None])[0]))
    return foveate.load(exported(checkpoint)), cases


def yolov5_nms(**constants):
    """Its NMS, with some of the settings that it hard-codes changed."""
    from yolov5.utils import general

    source = inspect.getsource(general.non_max_suppression)
    for name, value in constants.items():
        assert source.count(f"    {name} = ") == 1
        source = source.replace(f"    {name} = ", f"    {name} = {value}  # ")
    exec(source, scope := dict(vars(general)))
    return scope["non_max_suppression"]


@pytest.mark.parametrize(
    ("ours", "arguments", "constants"),
    [
        ({"multi_label": True}, {"multi_label": True}, {}),
        ({"agnostic": True}, {"agnostic": True}, {}),
        (
            {"multi_label": True, "agnostic": True, "classes": [0, 56]},
            {"multi_label": True, "agnostic": True, "classes": [0, 56]},
            {},
        ),
        ({"max_nms": 25}, {}, {"max_nms": 25}),
        ({"merge": True}, {}, {"merge": True}),
        ({"merge": True, "redundant": False}, {}, {"merge": True, "redundant": False}),
        ({"merge": True, "agnostic": True, "max_det": 6}, {"agnostic": True, "max_det": 6}, {"merge": True}),
    ],
)
def test_nms_options_against_yolov5(yolov5, ours, arguments, constants):
    (model, cases), suppress = yolov5, yolov5_nms(time_limit=1e9, **constants)
    parity, without = Parity(px=0.1, score=0.001), Parity(px=0.1, score=0.001)
    for photo, fit, predictions in cases:
        [rows] = suppress(predictions.clone(), conf_thres=0.05, **arguments)
        rows = np.column_stack([fit.to_source(rows[:, :4].numpy()), rows[:, 4:]])
        parity.add(model(photo, conf=0.05, **ours), rows)
        without.add(model(photo, conf=0.05), rows)
    assert parity.total > 50
    assert parity.share >= 0.995, parity
    assert without.share < 0.99  # so the option matters on these photos


def test_a_threshold_for_each_class_is_a_run_for_each_class(yolov5):
    (model, cases), suppress, parity = yolov5, yolov5_nms(time_limit=1e9), Parity(px=0.1, score=0.001)
    others = [class_id for class_id in range(80) if class_id not in (0, 56)]
    for photo, fit, predictions in cases:
        runs = [(0.6, [0]), (0.02, [56]), (0.2, others)]
        rows = torch.cat([suppress(predictions.clone(), conf, classes=classes)[0] for conf, classes in runs]).numpy()
        found = model(photo, conf=0.2, class_conf={"person": 0.6, 56: 0.02})
        parity.add(found, np.column_stack([fit.to_source(rows[:, :4]), rows[:, 4:]]))
    assert parity.total > 50
    assert parity.share == 1, parity


@pytest.mark.parametrize("head", ["nms", "nms-free"])
def test_agnostic_against_ultralytics(assets, coco, exported, head):
    checkpoint = assets / "weights" / "yolo26n.pt"
    ours, theirs = foveate.load(exported(checkpoint, head=head)), ultralytics_model(checkpoint)
    parity, choice = Parity(px=0.1, score=0.001), {"nms": False} if head == "nms-free" else {}
    for photo in coco[:PHOTOS]:
        rows, _ = ultralytics_answer(theirs, cv2.imread(photo), conf=0.02, agnostic_nms=True, **choice)
        parity.add(ours(photo, conf=0.02, agnostic=True), rows)
    assert parity.share >= 0.995, parity


def read_labels(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return [np.array(line.split(), float) for line in lines]


def filled(numbers, size):
    points = numbers.reshape(-1, 2) * size[::-1] * 16
    return cv2.fillPoly(np.zeros(size, np.uint8), [np.rint(points).astype(np.int32)], 1, shift=4).astype(bool)


def test_yolov5s_recipe_writes_the_labels_of_its_predict_script(assets, coco, exported, run, monkeypatch):
    checkpoint, photos = assets / "weights" / "yolov5n-seg-fit.pt", coco[:40]
    Path("photos.txt").write_text("\n".join(map(str, photos)))
    run("predict", exported(checkpoint), "photos.txt", "--save-txt", "ours", "--save-conf", "--mask-recipe", "yolov5")

    network = Yolov5(checkpoint).model
    from yolov5.segment import predict

    # Its loader goes to the network, even for a local file.
    vars(network).update(pt=True, fp16=False, device="cpu", warmup=lambda imgsz: None)
    network.stride = 32
    monkeypatch.setattr(predict, "DetectMultiBackend", lambda *_, **__: network)
    monkeypatch.setattr(predict, "select_device", torch.device)
    monkeypatch.setattr(predict.Annotator, "masks", lambda *_, **__: None)
    predict.run(
        checkpoint, "photos.txt", device="cpu", save_txt=True, save_conf=True, nosave=True, project=".", name="theirs"
    )

    ious = []
    for photo in photos:
        [our_file], size = Path("ours").rglob(f"{photo.stem}.txt"), cv2.imread(photo).shape[:2]
        # For an empty mask it writes a line that its own training code can't read.
        ours, theirs = (
            read_labels(our_file),
            [row for row in read_labels(Path("theirs/labels", our_file.name)) if len(row) > 2],
        )
        assert [row[0] for row in ours] == [row[0] for row in theirs]
        np.testing.assert_allclose([row[-1] for row in ours], [row[-1] for row in theirs], atol=1e-4)
        ious += [mask_iou(filled(a[1:-1], size), filled(b[1:-1], size)) for a, b in zip(ours, theirs, strict=True)]
    print(f"{len(ious)} polygons: least IoU {min(ious):.4f}, mean {np.mean(ious):.5f}")
    assert len(ious) > 100
    assert min(ious) >= 0.99


@pytest.mark.parametrize("cut", [True, False], ids=["raw heads", "whole graph"])
def test_yolov5s_recipe_gives_its_bitmaps_at_source_size(assets, coco, exported, cut):
    checkpoint, parity = assets / "weights" / "yolov5n-seg-fit.pt", Parity(px=0.1, score=0.001)
    ours, network = (
        from_plan(specialise(exported(checkpoint).read_bytes(), cut), cpu_target()),
        Yolov5(checkpoint).model,
    )
    from yolov5.utils.segment.general import process_mask

    for photo in coco[:6]:
        image = cv2.resize(cv2.imread(photo), (1280, 720))
        padded, fit = letterbox(image, 640, 32)
        predictions, prototypes, *_ = network(rgb_planes(padded)[None])
        [rows] = yolov5_nms(time_limit=1e9)(predictions, nm=32)
        if not len(rows):
            continue
        masks = process_mask(prototypes[0], rows[:, 6:], rows[:, :4], padded.shape[:2], upsample=True).numpy()
        rows = np.column_stack([fit.to_source(rows[:, :4].numpy()), rows[:, 4:6]])
        parity.add(ours(image, mask_recipe="yolov5"), rows, masks[:, 12:-12].repeat(2, axis=1).repeat(2, axis=2))
    assert (parity.share, len(parity.mask_ious) > 10) == (1, True)
    assert min(parity.mask_ious) >= 0.999


@pytest.mark.parametrize("name", ["yolo26n", "yolo26n-seg"])
def test_labels_match_ultralytics_and_its_training_code_reads_them(assets, coco, exported, run, name):
    checkpoint, photos = (
        assets / "weights" / f"{name}.pt",
        [photo for photo in coco[:60] if cv2.imread(photo).shape == (480, 640, 3)],
    )
    theirs, ious = ultralytics_model(checkpoint), []
    from ultralytics.data.utils import verify_image_label

    run("predict", exported(checkpoint, head="nms"), *photos, "--save-txt", "ours")
    for photo in photos:
        our_file, their_file = Path("ours", f"{photo.stem}.txt"), Path("theirs", f"{photo.stem}.txt")
        theirs(photo, retina_masks=True, verbose=False)[0].save_txt(their_file)
        ours, expected = read_labels(our_file), read_labels(their_file)
        assert [row[0] for row in ours] == [row[0] for row in expected]
        for a, b in zip(ours, expected, strict=True):
            ious.append(
                mask_iou(filled(a[1:], (480, 640)), filled(b[1:], (480, 640)))
                if "seg" in name
                else np.allclose(a, b, atol=1e-5)
            )
        _, boxes, *_, corrupt, message = verify_image_label((str(photo), str(our_file), "", False, 80, 0, 0, False))
        assert (corrupt, message, len(boxes)) == (0, "", len(ours))
    assert len(ious) > 20
    assert np.mean(ious) >= 0.99


@pytest.mark.parametrize("strategy", ["largest", "concat"])
def test_largest_and_concat_against_yolov5(assets, coco, exported, strategy):
    Yolov5(assets / "weights" / "yolov5n.pt")
    from yolov5.utils.segment.general import masks2segments

    model, in_pieces = foveate.load(exported(assets / "weights" / "yolo26n-seg.pt", head="nms")), 0
    for photo in coco[:PHOTOS]:
        masks = model(photo).masks
        in_pieces += sum(len(pieces) > 1 for pieces in masks.polygons())
        for ours, theirs in zip(
            masks.outlines(strategy), masks2segments(torch.from_numpy(masks.dense()), strategy), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs)
    assert in_pieces > 3


def test_a_one_class_yolov5_segmenter_at_416x640(untrained, exported):
    checkpoint = untrained("original-yolov5n-seg", classes=1)
    path, image = exported(checkpoint), cv2.resize(PICTURES[0], (640, 416))
    outputs = onnxruntime.InferenceSession(path).run(None, {"images": np.zeros((1, 3, 416, 640), np.float32)})
    assert [output.shape for output in outputs] == [(1, 16380, 38), (1, 32, 104, 160)]
    rows, masks, _ = Yolov5(checkpoint).answer(image, 640, max_det=30)
    rows[:, :4], parity = rows[:, :4].clip(0, (640, 416) * 2), Parity(px=0.1, score=0.001)
    parity.add(foveate.load(path, imgsz=(416, 640))(image, max_det=30), rows, masks)
    assert (parity.total, parity.share) == (60, 1)
    assert np.mean(parity.mask_ious) >= 0.99
