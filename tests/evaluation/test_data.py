"""Data sets as people really have them."""

import json
import shutil

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask

import foveate
from foveate import DataError
from foveate.datasets import open_class_folders, open_data
from foveate.datasets.classes import match_classes
from foveate.demo.bundled import bundled_model

MODEL = bundled_model()


@pytest.fixture(scope="module")
def clean(bundled, parts):
    return foveate.evaluate(bundled, parts / "data.yaml")


def read(path, bundled, **options):
    return open_data(path, bundled.spec, **options)


def test_yolo_and_coco_files_of_the_same_labels_score_the_same(bundled, parts, clean):
    from_coco = foveate.evaluate(bundled, parts / "coco.json")
    assert 0.2 < clean["mask"]["map"] < 0.9
    for kind in ("box", "mask"):
        assert from_coco[kind]["map"] == pytest.approx(clean[kind]["map"], abs=1e-3)
    assert from_coco.class_conf == clean.class_conf


@pytest.mark.parametrize(
    "untidy",
    [
        lambda text: "\n\n" + text.replace("\n", "\n \n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: "\ufeff" + text.replace("\n", " \r\n"),
        lambda text: text.rstrip(),
        lambda text: text + text,
        lambda text: "".join(f"{line[0]}.0{line[1:]}\n" for line in text.splitlines()),
    ],
)
def test_f14_untidy_label_files_load(bundled, parts, own, untidy):
    for file in own.glob("labels/val/*.txt"):
        file.write_bytes(untidy(file.read_text()).encode())
    assert read(own, bundled).fingerprint() == read(parts, bundled).fingerprint()


def test_f14_tiny_overshoots_are_clipped(bundled, own):
    (own / "labels/val/0001.txt").write_text("0 -0.0003 0.2 1.0004 0.2 0.5 0.7\n")
    np.testing.assert_allclose(read(own, bundled).samples[0].truth.xyxy, [[0, 0.2, 1, 0.7]], atol=1e-7)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 0.5 0.5 0.2", "it has 4 numbers"),
        ("0 0.5 0.5 0.2 0.2 0.91", "If the last is a score"),
        ("3 0.1 0.1 0.5 0.1 0.5 0.5", "its class is 3, and the classes are 0 to 2"),
        ("0.5 0.1 0.1 0.5 0.1 0.5 0.5", "its class is 0.5"),
        ("nut 0.1 0.1 0.5 0.1 0.5 0.5", "is not numbers"),
        ("0 0,1 0,1 0,5 0,1 0,5 0,5", "is not numbers"),
        ("0 10 10 120 10 120 90", "10 is not between 0 and 1"),
        ("0 0.1 0.1 nan 0.1 0.5 0.5", "nan is not between 0 and 1"),
    ],
)
def test_f14_a_bad_row_is_reported_with_its_file_and_line(run, own, row, message):
    file = own / "labels/val/0002.txt"
    file.write_text(f"0 0.1 0.1 0.5 0.1 0.5 0.5\n\n{row}\n")
    output = run("val", MODEL, own, status=1).stderr
    assert f"{file}:3: " in output
    assert message in output


def test_f14_no_image_is_left_out_without_being_counted(run, own):
    (own / "labels/val/0002.txt").write_text("0 0.5 0.5 0.2 0.2 # Größe\n", encoding="latin-1")
    (own / "images/val/0003.png").write_bytes(b"not a picture")
    (own / "labels/val/0004.txt").unlink()
    (own / "images/val/0005.png").unlink()
    assert "--skip-bad" in run("val", MODEL, own, status=1).stderr
    result = run("val", MODEL, own, "--skip-bad", "--json", "-")
    report = json.loads(result.stdout)
    assert report["images"] == 9
    assert [entry["source"][-8:] for entry in report["skipped"]] == ["0002.txt", "0003.png"]
    assert "Left out as bad (2)" in result.stderr
    assert "no image are not scored (1): 0005.txt" in result.stderr
    assert "no label file count as empty (1): 0004.png" in result.stderr


def test_a_damaged_picture_stops_the_run_and_leaves_no_results_file(run, own, tmp_path):
    (own / "images/val/0009.png").write_bytes(b"")
    assert "0009.png: it is empty" in run("val", MODEL, own, "--save-json", "out/found.json", status=1).stderr
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "train: ../train/images\nval: ../valid/images\n\nnc: 3\nnames: ['nut', 'washer', 'bolt']\n",
        "path: ../datasets/elsewhere\nval: valid/images\ntest:\nnames:\n  0: nut\n  2: bolt\n  1: washer\n",
        "\ufeffvalid: .\\valid\\images\r\nnames:\r\n- nut\r\n- washer\r\n- bolt\r\n",
        "val: [first.txt, valid/images]\nnames: names.txt\n",
    ],
)
def test_f15_data_yaml_as_downloaded(bundled, parts, own, monkeypatch, text):
    (own / "valid").mkdir()
    for part in ("images", "labels"):
        (own / part / "val").rename(own / "valid" / part)
    (own / "first.txt").write_text("./valid/images/0001.png\n")
    (own / "names.txt").write_text("nut\nwasher\nbolt\n")
    (own / "data.yaml").write_bytes(text.encode())
    monkeypatch.chdir("/")
    data = read(own / "data.yaml", bundled)
    assert (data.names, data.fingerprint()) == (bundled.spec.names, read(parts, bundled).fingerprint())


def test_f15_a_path_that_exists_as_written_wins_and_a_failure_lists_the_places(bundled, own):
    (own / "data.yaml").write_text("val: ../images/val\n")
    for part, suffix in (("images", "png"), ("labels", "txt")):
        (own.parent / part / "val").mkdir(parents=True)
        shutil.copy(own / part / "val" / f"0001.{suffix}", own.parent / part / "val")
    assert len(read(own / "data.yaml", bundled).samples) == 1
    (own / "data.yaml").write_text("val: ../absent/images\n")
    with pytest.raises(DataError, match="none of these places") as caught:
        read(own / "data.yaml", bundled)
    assert {str(own / "absent/images"), str(own.parent / "absent/images")} <= set(str(caught.value).split())


def test_names_that_yaml_would_take_for_other_things_stay_text(bundled, own):
    (own / "data.yaml").write_text("val: images/val\nnames: [no, 010, null, 1e3]\n")
    assert read(own, bundled).names == ("no", "010", "null", "1e3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: images/val\n", "pass --split train"),
        ("val: images/val\nnc: 2\nnames: [a, b, c]\n", "3 names"),
        ("val: images/val\nnames: {1: a, 2: b}\n", "from 0"),
        ("val: images/val\nkpt_shape: [17, 3]\n", "pose"),
        ("val:\n\t- images/val\n", "line 2"),
        ("val: {a: b}\n", "a path or a list"),
        ("val: images/val\nnames: {0: a, 0: b}\n", "line 2: names.0 is already set"),
        ("just words", "must hold keys"),
    ],
)
def test_a_wrong_data_yaml_says_why(bundled, own, text, message):
    (own / "data.yaml").write_text(text)
    with pytest.raises(DataError, match=message):
        read(own, bundled)


def test_folders_without_a_data_yaml(bundled, parts, own):
    (own / "data.yaml").unlink()
    expected = read(parts, bundled).fingerprint()
    assert [read(path, bundled).fingerprint() for path in (own, own / "images/val")] == [expected] * 2
    for file in own.glob("labels/val/*.txt"):  # as labelImg leaves them
        file.rename(own / "images/val" / file.name)
    (own / "images/val/classes.txt").write_text("a\nb\nc\n")
    assert (read(own, bundled).fingerprint(), read(own, bundled).names) == (expected, ("a", "b", "c"))
    (own / "images/val").rename(own / "images/test")
    (own / "images/train").mkdir()
    with pytest.raises(DataError, match="--split test or train"):
        read(own, bundled)
    assert read(own, bundled, split="test").fingerprint() == expected


def test_images_without_any_labels_are_refused(run, own):
    shutil.rmtree(own / "labels")
    assert str(own / "labels/val/0001.txt") in run("val", MODEL, own / "data.yaml", status=1).stderr


def test_a_coco_file_finds_its_images(run, own, tmp_path):
    shutil.move(own / "coco.json", tmp_path / "coco.json")
    assert "--images FOLDER" in run("val", MODEL, "coco.json", status=1).stderr
    assert json.loads(run("val", MODEL, "coco.json", "--images", own / "images", "--json", "-").stdout)["images"] == 12


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"category_id": 99}, "image 1: annotation 1: its category_id, 99, is not among"),
        ("annotations", {"bbox": [1, 2, -3, 4]}, "is not [x, y, width, height]"),
        ("annotations", {"segmentation": [[1, 2, 3, 4]]}, "is not a list of polygons"),
        ("annotations", {"segmentation": {"size": [301, 333], "counts": [0.5, 100232.5]}}, "its segmentation"),
        ("images", {"width": None}, "its width, null, is not a number"),
        ("annotations", {"segmentation": {"size": [3, 3], "counts": [9]}}, "run lengths"),
        ("annotations", {"image_id": 77}, "image 77: it has annotations, but is not listed"),
        ("annotations", {"segmentation": {"size": [301, 333], "counts": "246"}}, "run lengths"),
        ("annotations", {"segmentation": {"size": [301, 333], "counts": [-1, 100234]}}, "run lengths"),
        ("annotations", {"category_id": 7.5}, "its category_id, 7.5"),
        ("annotations", {"area": float("nan")}, "its area, NaN"),
        ("categories", {"id": 3}, "several categories the same id"),
        ("images", {"id": 2}, "the same id"),
        ("images", {"width": 301, "height": 333}, "labelled at 301x333"),
    ],
)
def test_a_bad_coco_entry_is_named(run, own, part, change, message):
    content = json.loads((own / "coco.json").read_text())
    content[part][0] |= change
    (own / "coco.json").write_text(json.dumps(content))
    assert message in run("val", MODEL, own / "coco.json", status=1).stderr


def test_run_lengths_as_pycocotools_and_spreadsheets_write_them(bundled, own):
    content = json.loads((own / "coco.json").read_text())
    first = [it for it in content["annotations"] if it["image_id"] == 1]
    noise = np.random.default_rng(0).random((301, 333))
    shapes = [coco_mask.encode(np.asfortranarray(noise < share)) for share in (0, 1e-4, 0.5, 1)]
    shapes = [{**shape, "counts": shape["counts"].decode()} for shape in shapes]
    shapes.append({"size": ["301", 333.0], "counts": [100.0, "133", 100_000]})
    content["annotations"] = [first[0] | {"segmentation": shape} for shape in shapes]
    (own / "coco.json").write_text(json.dumps(content), encoding="utf-16")
    data = read(own / "coco.json", bundled)
    assert data.samples[0].truth.shapes == [*shapes[:-1], {"size": [301, 333], "counts": [100, 133, 100_000]}]


def test_files_as_windows_names_and_saves_them(bundled, parts, own):
    for file in own.glob("labels/val/*.txt"):
        file.rename(file.with_suffix(".TXT"))
    (own / "data.yaml").unlink()
    (own / "Parts.YAML").write_text("val: images\\val\r\nnames: [a, b, Größe]\r\n", encoding="utf-16")
    data = read(own, bundled)
    assert (data.names, data.fingerprint()) == (("a", "b", "Größe"), read(parts, bundled).fingerprint())


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_labels_and_names_as_powershell_saves_them(bundled, parts, own, encoding):
    (own / "data.yaml").unlink()
    (own / "classes.txt").write_text("a\nb\nGröße\n", encoding="utf-8")
    for file in [own / "classes.txt", *own.glob("labels/val/*.txt")]:
        file.write_text(f"\ufeff{file.read_text(encoding='utf-8')}", encoding=encoding, newline="\r\n")
    data = read(own, bundled)
    assert (data.names, data.fingerprint()) == (("a", "b", "Größe"), read(parts, bundled).fingerprint())


def test_an_address_in_the_place_of_a_path_is_not_echoed(bundled, own):
    address = "https://me:hunter2@127.0.0.1/set"
    (own / "data.yaml").write_text(f"val: {address}\n")
    calls = [
        lambda: foveate.evaluate(bundled, address),
        lambda: foveate.evaluate(bundled, own),
        lambda: foveate.quantize(MODEL, own / "int8.onnx", own / "images", data=address),
        lambda: foveate.compare(bundled, bundled, address),
        lambda: bundled(address),
    ]
    for call in calls:
        with pytest.raises(foveate.FoveateError) as caught:
            call()
        assert "hunter2" not in f"{caught.value} {caught.value.__cause__} {caught.value.__context__}"


def test_a_name_from_a_mac_is_the_same_name(bundled, own):
    (own / "data.yaml").write_text("val: images/val\nnames: [a, b, cafe\u0301]\n", encoding="utf-8")
    assert match_classes(("caf\u00e9",), read(own, bundled), by_id=False).of_model.tolist() == [2]


def test_classes_are_matched_by_name(bundled, own, clean):
    (own / "data.yaml").write_text("val: images/val\nnames: [Washer, BOLT, nut]\n")
    for file in own.glob("labels/val/*.txt"):
        file.write_text("".join(f"{'201'[int(line[0])]}{line[1:]}\n" for line in file.read_text().splitlines()))
    result = foveate.evaluate(bundled, own)
    assert (result["box"]["map"], result["notes"]) == (pytest.approx(clean["box"]["map"]), [])
    assert foveate.evaluate(bundled, own, by_id=True)["box"]["map"] < 0.1


def test_a_mismatch_of_names_is_reported(bundled, own, clean):
    (own / "data.yaml").write_text("val: images/val\nnames: [nut, washer, bolts]\n")
    result = foveate.evaluate(bundled, own)
    assert [row["box"]["map"] for row in result.classes] == [*(row["box"]["map"] for row in clean.classes[:2]), 0]
    assert "count as missed (1): bolts (the model has 'bolt')" in result["notes"][0]
    assert "not scored (1): bolt" in result["notes"][1]
    (own / "data.yaml").write_text("val: images/val\nnames: [Mutter, Scheibe, Schraube]\n")
    with pytest.raises(DataError, match="share no name"):
        foveate.evaluate(bundled, own)
    assert foveate.evaluate(bundled, own, names=["Mutter", "Scheibe", "Schraube"]).totals == clean.totals


def test_a_segmenter_on_boxes_scores_boxes_and_says_so(bundled, own, clean):
    for file in own.glob("labels/val/*.txt"):
        rows = [np.array(line.split(), float) for line in file.read_text().splitlines()]
        boxes = [(row[0], *cv2.boundingRect(np.int32(row[1:].reshape(-1, 2) * 1e6))) for row in rows]
        file.write_text(
            "".join(f"{k} {(x + w / 2) / 1e6} {(y + h / 2) / 1e6} {w / 1e6} {h / 1e6}\n" for k, x, y, w, h in boxes)
        )
    result = foveate.evaluate(bundled, own)
    assert result["box"]["map"] == pytest.approx(clean["box"]["map"], abs=1e-3)
    assert "mask" not in result.totals
    assert result["notes"] == ["The labels have no polygons, so masks are not scored."]


def test_a_box_among_polygons_is_named_and_only_boxes_are_scored(bundled, own):
    (own / "labels/val/0012.txt").write_text("\n0 0.5 0.5 0.2 0.2\n")
    result = foveate.evaluate(bundled, own)
    assert (result["images"], list(result.totals)) == (12, ["box"])
    assert "0012.txt:2" in result["notes"][0]


def test_other_tools_layouts(bundled, parts, own, tmp_path):
    expected = read(parts, bundled).fingerprint()
    (own / "cvat.txt").write_text("".join(f"data/images/val/{it.name}\n" for it in own.glob("images/val/*")))
    (tmp_path / "link").symlink_to(own / "images/val")
    for path in (own / "cvat.txt", tmp_path / "link"):
        assert (read(path, bundled).fingerprint(), read(path, bundled).names) == (expected, bundled.spec.names)

    (own / "data.yaml").rename(own / "training.yaml").write_text("epochs: 3\n")
    (own / "annotations").mkdir()
    text = (own / "coco.json").read_text().replace('"val/', '"../../label-studio/media/')
    for name in ("instances_val.json", "instances_train.json", "captions_val.json"):
        (own / "annotations" / name).write_text(text if name == "instances_val.json" else "{}")
    assert foveate.evaluate(bundled, own)["images"] == 12


def test_the_same_name_in_two_folders_stays_apart(bundled, own, tmp_path):
    for part in ("images", "labels"):
        shutil.copytree(own / part / "val", own / part / "other")
    (own / "data.yaml").write_text("val: [images/val, images/other]\n")
    foveate.evaluate(bundled, own, save_json=tmp_path / "found.json", save_txt=tmp_path / "found")
    assert {"val/0001.png", "other/0001.png"} <= {
        row["image_id"] for row in json.loads((tmp_path / "found.json").read_text())
    }
    assert (tmp_path / "found/other/0001.txt").read_text() == (tmp_path / "found/val/0001.txt").read_text()


def test_imagenets_folders_go_by_its_own_list(assets):
    names = tuple(f"class {number}" for number in range(1000))
    data = open_class_folders(assets / "data/imagenet", foveate.ModelSpec("classify", names, (224, 224), "logits"))
    assert data.names[match_classes(names, data, by_id=False).of_model[1]] == "n01443537"
    with pytest.raises(DataError, match="the model has 1000"):
        match_classes(names, data, by_id=True)


def test_of_coco_s_files_in_a_folder_the_one_with_the_objects_is_taken(bundled, own, tmp_path):
    folder = shutil.copytree(own / "images", tmp_path / "download" / "images").parent
    shutil.copy(own / "coco.json", folder / "instances.json")
    (folder / "person_keypoints.json").write_text("{}")
    assert foveate.evaluate(bundled, folder).totals == foveate.evaluate(bundled, own / "coco.json").totals
