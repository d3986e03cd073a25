"""foveate compare, and the measures under it."""

import json

import cv2
import numpy as np
import pytest

import foveate
from foveate.agreement.results import Agreement
from foveate.demo.bundled import bundled_model
from foveate.ops.overlap import mask_iou
from support import compare as reference

MODEL = bundled_model()


def test_a_model_agrees_with_itself(run, bundled, parts):
    report = json.loads(run("compare", MODEL, MODEL, parts / "images", "--json", "-").stdout)
    objects = sum(len(bundled(image)) for image in parts.glob("images/val/*"))
    assert (report["verdict"], report["matched"], report["only_a"], report["only_b"]) == ("agree", objects, 0, 0)
    assert (report["least_box_iou"], report["least_mask_iou"], report["area_bias"]) == pytest.approx((1, 1, 0))
    assert min(report["milliseconds"].values()) > 0


def test_a_difference_exits_3_and_names_the_worst_pictures(run, parts):
    result = run("compare", MODEL, MODEL, parts / "images", "--b-imgsz", 96, status=3)
    assert "0001.png" in result.stdout
    assert "unmatched" in result.stderr


def test_classes_go_by_name(run, parts, renamed):
    swapped = renamed('"nut", "washer"', '"Washer", "Nut"')
    report = json.loads(run("compare", MODEL, swapped, parts / "images", "--json", "-", status=3).stdout)
    assert report["only_a"] == report["only_b"] > 0 < report["matched"]
    assert (
        "share no class"
        in run("compare", MODEL, renamed('["nut", "washer", "bolt"]', '["a", "b", "c"]'), ".", status=2).stderr
    )


def test_nothing_found_is_never_a_pass(run, parts, renamed, tmp_path):
    cv2.imwrite(str(tmp_path / "blank.png"), np.full((200, 300, 3), 60, np.uint8))
    result = run("compare", MODEL, MODEL, "blank.png", "--json", "-", status=1)
    assert json.loads(result.stdout)["verdict"] == "inconclusive"
    assert "inconclusive" in run("compare", MODEL, MODEL, "blank.png", status=1).stdout
    blind = renamed('"std": [1.0, 1.0, 1.0]', '"std": [1000.0, 1000.0, 1000.0]')
    assert json.loads(run("compare", MODEL, blind, parts / "images", "--json", "-", status=3).stdout)["matched"] == 0


def test_the_measures_on_known_boxes_and_masks():
    def found(boxes, scores, rows):
        bitmaps = [np.ones((count, 10), bool) for count in rows]
        masks = foveate.Masks(bitmaps, np.array(boxes)[:, :2], (200, 200))
        return foveate.Detections(boxes, scores, [0] * len(scores), masks)

    a = found([[0, 0, 18, 18], [50, 50, 68, 68], [100, 0, 118, 18], [150, 0, 168, 18]], [0.9, 0.3, 0.8, 0.2], [10] * 4)
    b = found([[0, 0, 18, 13], [50, 50, 68, 68], [0, 100, 18, 118]], [0.7, 0.2, 0.6], [5, 10, 10])
    assert Agreement.of(a, b, 0.25).figures() == pytest.approx(
        {"matched": 2, "only_a": 1, "only_b": 1, "matched_share": 0.5}  # a score that only dips under 0.25 is no loss
        | {"score_gap": 0.15, "largest_score_gap": 0.2, "score_bias": -0.15}
        | {"box_iou": 0.875, "least_box_iou": 0.75, "mask_iou": 0.75, "least_mask_iou": 0.5, "area_bias": -0.25},
        abs=2e-3,
    )


def test_mask_iou_is_that_of_whole_frames(bundled, belt):
    a, b = bundled(belt).masks, bundled(np.roll(belt, (9, -14), (0, 1))).masks
    first, second = np.indices((len(a), len(b))).reshape(2, -1)
    dense_a, dense_b = a.dense(), b.dense()
    expected = [reference.mask_iou(dense_a[i], dense_b[j]) for i, j in zip(first, second, strict=True)]
    assert max(expected) > 0.3
    np.testing.assert_allclose(mask_iou(a[first], b[second]), expected, atol=1e-6)


def test_classifiers():
    def says(*probs):
        return foveate.Classification(np.float32(probs), ("a", "b", "c"))

    near_tie, flipped = (
        Agreement.of(says(0.5, 0.4, 0.1), says(0.4, 0.5, 0.1)),
        Agreement.of(says(0.9, 0.1, 0), says(0, 1, 0)),
    )
    assert (near_tie.differences()["unmatched"], near_tie.figures()["same_top1"]) == (0, 0)
    assert flipped.differences()["unmatched"] == 1
