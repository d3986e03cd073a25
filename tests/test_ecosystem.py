"""Pictures and results, to and from other libraries."""

import io
import json
import pickle
import sys

import cv2
import numpy as np
import PIL.Image
import pytest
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
