"""Pictures and results, to and from other libraries."""

import io
import json
import pickle
import sys

import cv2
import numpy as np
import PIL.Image
import pytest
import supervision
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import foveate
from foveate.sources.images import read_image
from support.compare import assert_same


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1", "I;16"])
def test_a_pillow_image_is_its_file(belt, mode):
    picture = (
        PIL.Image.fromarray(belt[..., 0] * np.uint16(257))
        if mode == "I;16"
        else PIL.Image.fromarray(belt).convert(mode)
    )
    picture.save(file := io.BytesIO(), "PNG")
    np.testing.assert_array_equal(read_image(picture), read_image(file.getvalue()))


def test_a_pillow_image_is_turned_upright_and_left_as_it_was(bundled, belt):
    (exif := PIL.Image.Exif())[0x0112] = 6
    PIL.Image.fromarray(np.rot90(belt[..., ::-1])).save(file := io.BytesIO(), "PNG", exif=exif)
    picture = PIL.Image.open(file)
    assert_same(bundled(picture), bundled(belt))
    assert_same(next(bundled.stream(picture))[1], bundled(belt))
    assert picture.size == belt.shape[:2]


def test_pillow_images_that_cannot_be_used(bundled, belt):
    truncated = PIL.Image.open(io.BytesIO(cv2.imencode(".jpg", belt)[1][:5000].tobytes()))
    for picture, message in [(PIL.Image.new("F", (9, 9)), "8- or 16-bit"), (truncated, "truncated")]:
        with pytest.raises(foveate.InputError, match=message):
            bundled(picture)


def test_supervision_sees_the_same_objects(bundled, belt):
    found = bundled(belt)
    theirs = found.to_supervision()
    assert (list(theirs["class_name"]), theirs.area.tolist()) == (found.labels, found.masks.areas.tolist())
    np.testing.assert_array_equal(theirs.xyxy, found.xyxy)
    np.testing.assert_array_equal(theirs[theirs.class_id == 1].confidence, found.scores[found.class_ids == 1])
    assert len(found[:0].to_supervision()) == 0
    assert found[:3].replace(track_ids=[7, 8, 9])[[2, 0]].to_supervision().tracker_id.tolist() == [9, 7]


@pytest.mark.parametrize("part", [slice(None), slice(0)])
def test_results_come_back_from_supervision_as_they_went(bundled, belt, part):
    found = bundled(belt)
    found = found.replace(track_ids=np.arange(len(found)) + 5)[part]
    for names in (None, found.names, dict(enumerate(found.names))):
        back = foveate.Detections.from_supervision(found.to_supervision(), names)
        assert (back.to_dict(), back.masks.size) == (found.to_dict(), belt.shape[:2])
    assert back.names == found.names


def test_supervision_s_masks_are_kept_whole_and_take_only_their_own_room():
    dense = np.zeros((2, 40, 60), bool)
    dense[0, 5:30, 10:50] = True  # beyond its box; the other is empty
    theirs = supervision.Detections(np.array([[12.0, 8, 20, 20]] * 2), dense)
    masks = foveate.Detections.from_supervision(theirs).masks
    np.testing.assert_array_equal(masks.dense(), dense)
    assert [bitmap.shape for bitmap in masks.bitmaps] == [(25, 40), (0, 0)]


def test_what_supervision_leaves_out_is_filled_in():
    convert = foveate.Detections.from_supervision
    assert convert(supervision.Detections.empty()).xyxy.shape == (0, 4)
    boxes = np.array([[0, 0, 4, 2]] * 3, np.float32)
    bare = convert(supervision.Detections(boxes))
    assert (bare.scores.tolist(), bare.labels, bare.masks, bare.track_ids) == ([1] * 3, ["0"] * 3, None, None)
    assert not np.shares_memory(bare.xyxy, boxes)
    named = supervision.Detections(boxes, data={"class_name": np.array(["dog", "cat", "dog"])})
    assert (convert(named).class_ids.tolist(), convert(named).labels) == ([0, 1, 0], ["dog", "cat", "dog"])
    assert convert(named, ["cat", "fox"]).class_ids.tolist() == [2, 0, 2]
    assert convert(named, ["cat", "fox"]).names == ("cat", "fox", "dog")
    with pytest.raises(foveate.OptionError, match="not ndarray"):
        convert(boxes)


def test_xywh_is_the_centre_and_the_size(bundled, belt):
    found = bundled(belt)
    np.testing.assert_allclose(supervision.xcycwh_to_xyxy(found.xywh), found.xyxy, atol=1e-3)
    assert foveate.Detections([[10, 20, 50, 30]], [1], [0]).xywh.tolist() == [[30, 25, 40, 10]]
    assert (found[:0].xywh.shape, found.xywh.dtype) == ((0, 4), np.float32)


def test_without_supervision_it_says_what_to_install(bundled, belt, monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(foveate.FoveateError, match="pip install supervision"):
        bundled(belt).to_supervision()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from pycocotools
def test_pycocotools_scores_our_coco_rows(assets, exported):
    truth, model = (
        COCO(assets / "data/coco/instances.json"),
        foveate.load(exported(assets / "weights/yolo26n-seg.pt", head="nms")),
    )
    assert tuple(sorted(truth.cats)) == foveate.COCO_CATEGORY_IDS
    ids = sorted(truth.imgs)[:20]
    photos = {at: next((assets / "data/coco").rglob(truth.imgs[at]["file_name"])) for at in ids}
    rows = [row for at in ids for row in model(photos[at], conf=0.05).to_coco(at, foveate.COCO_CATEGORY_IDS)]
    for kind in ("bbox", "segm"):
        scoring = COCOeval(truth, truth.loadRes(json.loads(json.dumps(rows))), kind)
        scoring.params.imgIds = ids
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
        assert scoring.stats[0] > 0.3
    with pytest.raises(foveate.OptionError, match="category_ids must cover"):
        model(photos[ids[0]]).to_coco(1, {})


def test_results_pickle(bundled, belt):
    for found in (bundled(belt), bundled(belt, mask_recipe="yolov5")):
        copy = pickle.loads(pickle.dumps(found))
        assert (repr(copy), copy.to_dict()) == (repr(found), found.to_dict())
    guess = pickle.loads(pickle.dumps(foveate.Classification(np.array([0.25, 0.75]), ("cat", "dog"))))
    assert guess.to_dict()["top"][0] == {"class_id": 1, "class": "dog", "score": 0.75}
