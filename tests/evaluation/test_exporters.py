"""The same labels score the same, as CVAT, Roboflow and Label Studio export them."""

import json
import shutil

import cv2
import numpy as np
import PIL.Image
import pytest
from pycocotools import mask as coco_mask

import foveate
from foveate.datasets import open_data
from support.datasets import CATEGORY_IDS, with_crowds


@pytest.fixture(scope="module")
def plain(bundled, parts):
    return foveate.evaluate(bundled, parts / "coco.json")


@pytest.fixture
def content(parts):
    content = json.loads((parts / "coco.json").read_text())
    for image in content["images"]:
        image["file_name"] = image["file_name"].removeprefix("val/")
    return content


@pytest.fixture
def export(parts, content, tmp_path):
    """export(file, folder) writes `content` there and the pictures here, and returns the folder of both."""

    def write(file, folder):
        shutil.copytree(parts / "images/val", tmp_path / "export" / folder)
        (tmp_path / "export" / file).parent.mkdir(exist_ok=True)
        (tmp_path / "export" / file).write_text(json.dumps(content))
        return tmp_path / "export"

    return write


def assert_scores_alike(result, expected, kinds=("box", "mask")):
    assert (list(result.totals), result["labels"]) == (list(kinds), expected["labels"])
    for kind in kinds:
        assert result[kind]["map"] == pytest.approx(expected[kind]["map"], abs=1e-6)


def paint(annotation, content):
    """Uncompressed run lengths down each column, and iscrowd 1."""
    image = content["images"][annotation["image_id"] - 1]
    size = [image["height"], image["width"]]
    pixels = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(annotation["segmentation"], *size))).ravel("F")
    edges = np.flatnonzero(np.diff(pixels, prepend=0))
    annotation["segmentation"] = {"counts": np.diff([0, *edges, len(pixels)]).tolist(), "size": size}
    annotation["iscrowd"] = 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from pycocotools
@pytest.mark.parametrize(("every", "attributes"), [(1, {"occluded": False}), (3, {"occluded": True}), (1, None)])
def test_cvats_painted_masks_are_objects(bundled, plain, content, export, every, attributes):
    for annotation in content["annotations"][::every]:
        paint(annotation, content)
    for annotation in content["annotations"]:
        annotation["attributes"] = attributes
    folder = export("annotations/instances_Validation_1.json", "images/Validation_1")
    (folder / "annotations/instances_Train.json").write_text("{}")
    result = foveate.evaluate(bundled, folder)
    assert_scores_alike(result, plain)
    assert result["crowds"] == 0
    assert f"iscrowd 1 ({len(content['annotations'][::every])})" in result["notes"][0]
    assert foveate.evaluate(bundled, folder, method="yolo")["labels"] == plain["labels"]


@pytest.mark.parametrize("attributes", [{}, {"occluded": False, "crowd": True}])
@pytest.mark.parametrize("method", ["coco", "yolo"])
def test_real_crowds_stay_crowds_and_are_reported(bundled, content, export, method, attributes):
    content |= with_crowds(content)
    for annotation in content["annotations"]:
        annotation["attributes"] = attributes
    content["annotations"][-1]["segmentation"] = []
    result = foveate.evaluate(bundled, export("labels.json", "images"), method=method)
    assert (result["crowds"], result["labels"]) == (6, len(content["annotations"]) - 6)
    assert "Crowd regions are not scored (6)" in result["notes"][0]
    assert "mask" in result.totals


@pytest.mark.parametrize("degrees", [0.0, 30.0, 90.0, 215.5])
def test_cvats_turned_rectangle_is_scored_by_the_box_round_it(bundled, content, export, degrees):
    turned = {"segmentation": [], "bbox": [100, 120, 80, 20], "attributes": {"occluded": False, "rotation": degrees}}
    content["annotations"][0] |= turned
    data = open_data(export("annotations/instances_default.json", "images/default"), bundled.spec)
    corners = cv2.boxPoints(((140, 130), (80, 20), degrees))
    np.testing.assert_allclose(data.samples[0].truth.xyxy[0], [*corners.min(axis=0), *corners.max(axis=0)], atol=1e-3)


@pytest.mark.parametrize("nothing", [[], [[]], None])
def test_rectangles_among_polygons_are_scored_as_boxes(bundled, plain, content, export, nothing):
    content["annotations"][4]["segmentation"] = nothing
    result = foveate.evaluate(bundled, export("labels.json", "images"))
    assert_scores_alike(result, plain, ["box"])
    assert "plain boxes (1: annotation 5)" in result["notes"][0]


@pytest.mark.parametrize("project", ["parts", "nut"])
def test_roboflows_first_category_is_no_class(bundled, plain, content, export, project):
    classes = [
        {"id": at + 1, "name": it["name"], "supercategory": project} for at, it in enumerate(content["categories"])
    ]
    content["categories"] = [{"id": 0, "name": project, "supercategory": "none"}, *classes]
    for annotation in content["annotations"]:
        annotation["category_id"] = CATEGORY_IDS.index(annotation["category_id"]) + 1
        annotation["bbox"] = [str(value) for value in annotation["bbox"]]
    folder = export("valid/_annotations.coco.json", "valid")
    shutil.copytree(folder / "valid", folder / "train")
    (folder / "README.roboflow.txt").write_text("parts - v1\n")
    for by_id in (False, True):
        result = foveate.evaluate(bundled, folder, by_id=by_id)
        assert_scores_alike(result, plain)
        assert result["notes"] == []


@pytest.mark.parametrize(
    "pattern",
    ["images\\{}", "/data/upload/3/{}", "/data/local-files/?d={}", "/data/local-files/?d=my%20set%2F{}", "s3://b/{}"],
)
def test_label_studios_file_names_and_its_picture_of_no_size(bundled, plain, content, export, pattern):
    content["info"] = {"contributor": "Label Studio"}
    for image in content["images"]:
        image["file_name"] = pattern.format(image["file_name"])
    content["images"][-1] |= {"width": None, "height": None}
    assert_scores_alike(foveate.evaluate(bundled, export("result.json", "images")), plain)


@pytest.mark.parametrize("rectangles", [False, True])
def test_label_studios_photos_with_an_exif_turn(bundled, plain, content, export, rectangles):
    """It gives the stored size, and takes a polygon's percentages of that."""
    content["info"] = {"contributor": "Label Studio"}
    for annotation in content["annotations"]:
        image = content["images"][annotation["image_id"] - 1]
        shares = np.reshape(annotation["segmentation"], (-1, 2)) / (image["width"], image["height"])
        ring = shares * (image["height"], image["width"])
        polygon = {"segmentation": [ring.ravel().tolist()], "bbox": [*ring.min(axis=0), *np.ptp(ring, axis=0)]}
        annotation |= {"segmentation": []} if rectangles else polygon
    for image in content["images"]:
        image |= {"width": image["height"], "height": image["width"]}
    folder = export("result.json", "images")
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    for path in folder.glob("images/*"):
        PIL.Image.open(path).rotate(90, expand=True).save(path, exif=exif)
    assert_scores_alike(foveate.evaluate(bundled, folder), plain, ["box"] if rectangles else ["box", "mask"])
