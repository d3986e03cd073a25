"""foveate val, on generated scenes."""

import json
import shutil
import tracemalloc

import cv2
import numpy as np
import pytest

import foveate
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene
from support.datasets import CATEGORY_IDS, pycocotools_figures, with_crowds

MODEL = bundled_model()


def report_of(run, *arguments, status=0):
    return json.loads(run("val", *arguments, "--json", "-", status=status).stdout)


def predicted(model, folder, **options):
    found = model(sorted(folder.glob("images/val/*")), conf=0.001, max_det=100, **options)
    return [row for number, objects in enumerate(found, start=1) for row in objects.to_coco(number, CATEGORY_IDS)]


def test_f13_the_coco_method_is_pycocotools_on_what_predict_gives(run, bundled, own):
    """With crowd regions, and a picture that has no objects."""
    labels = own / "coco.json"
    labels.write_text(json.dumps(with_crowds(json.loads(labels.read_text()))))
    report = report_of(run, MODEL, labels)
    assert report["settings"]["method"] == "coco"
    detections = predicted(bundled, own)
    for kind in ("box", "mask"):
        expected = pycocotools_figures(labels, detections, kind)
        assert 0.2 < expected["map"] < 0.9
        assert {name: report[kind][name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_f12_the_detections_are_those_of_predict_and_the_report_lists_the_settings(run, bundled, parts, tmp_path):
    report = report_of(run, MODEL, parts / "coco.json", "--iou", 0.5, "--save-json", "found.json", "--save-txt", "val")
    run("predict", MODEL, parts / "images/val", "--conf", 0.001, "--max-det", 100, "--iou", 0.5, "--save-txt", "own")
    assert json.loads((tmp_path / "found.json").read_text()) == predicted(bundled, parts, iou=0.5)
    for file in (tmp_path / "own").iterdir():  # the same shapes, under the data's class ids
        theirs = (tmp_path / "val" / file.name).read_text().splitlines()
        assert [f"{'102'[int(line[0])]}{line[1:]}" for line in file.read_text().splitlines()] == theirs
    wanted = {"conf": 0.001, "iou": 0.5, "max_det": 100, "imgsz": [384, 384], "rect": False, "multi_label": False}
    assert wanted.items() <= report["settings"].items()


@pytest.mark.parametrize("method", ["coco", "yolo"])
def test_f12_file_order_and_threads_change_nothing(bundled, own, method):
    expected = foveate.evaluate(bundled, own, method=method)
    for file in [*own.glob("*/val/*")]:
        file.rename(file.with_stem(f"x{int(file.stem) * 5 % 13}"))
    result = foveate.evaluate(foveate.load(MODEL, threads=1), own, method=method)
    for kind in ("box", "mask"):
        assert result[kind] == pytest.approx(expected[kind], abs=1e-6)


@pytest.mark.filterwarnings("ignore")  # from the tracer
def test_f12_batch_size_changes_nothing_and_filler_is_not_scored(untrained, own, tmp_path):
    from support.oracles import stock_export

    one, five = (
        foveate.load(stock_export(untrained("yolov8n"), tmp_path, imgsz=96, batch=batch, simplify=False))
        for batch in (1, 5)
    )
    (own / "data.yaml").write_text("val: images/val\n")
    for image in own.glob("images/val/*"):  # an untrained model finds no real parts, so its own finds are the labels
        found, size = one(image, conf=0.001)[:20:2], np.tile(cv2.imread(str(image)).shape[1::-1], 2)
        boxes = np.column_stack([(found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2, found.xyxy[:, 2:] - found.xyxy[:, :2]])
        np.savetxt(own / "labels/val" / f"{image.stem}.txt", np.column_stack([found.class_ids, boxes / size]))
    expected, result = foveate.evaluate(one, own), foveate.evaluate(five, own)
    assert expected["box"]["map"] > 0.1
    assert (result["images"], result["box"]["map"]) == (12, pytest.approx(expected["box"]["map"], abs=1e-6))
    with pytest.raises(foveate.OptionError, match="Leave --rect out"):
        foveate.evaluate(one, own, method="yolo", rect=True)


def test_the_table_and_the_filters(run, parts):
    lines = [line.split() for line in run("val", MODEL, parts).stdout.splitlines()]
    whole = report_of(run, MODEL, parts)
    assert [line[0] for line in lines[:5]] == ["class", "nut", "washer", "bolt", "all"]
    assert lines[4][-1] == f"{100 * whole['mask']['map']:.1f}"
    bolts = report_of(run, MODEL, parts, "--classes", "bolt")
    assert bolts["box"]["map"] == pytest.approx(whole["classes"][2]["box"]["map"])
    single = report_of(run, MODEL, parts, "--single-cls")
    assert [(row["class"], row["labels"]) for row in single["classes"]] == [("object", whole["labels"])]
    assert single["box"]["map50"] > whole["box"]["map50"]  # since some labels have the wrong class


def test_no_other_threshold_gives_a_class_a_better_f1(bundled, parts):
    best = foveate.evaluate(bundled, parts).class_conf

    def counts(**options):
        """True positives, detections and labels by class, counted by brute force."""
        totals = np.zeros((3, 3))
        for image in parts.glob("images/val/*"):
            found, size = bundled(image, max_det=100, **options), cv2.imread(str(image)).shape[1::-1]
            rows = [
                np.array(it.split(), float) for it in (parts / f"labels/val/{image.stem}.txt").read_text().splitlines()
            ]
            for class_id in range(3):
                rings = [row[1:].reshape(-1, 2) * size for row in rows if row[0] == class_id]
                labels = np.array([[*ring.min(axis=0), *ring.max(axis=0)] for ring in rings]).reshape(-1, 4)
                overlaps = foveate.ops.box_iou(found.xyxy[found.class_ids == class_id], labels)
                totals[:, class_id] += (
                    len({row.argmax() for row in overlaps if row.max(initial=0) >= 0.5}),
                    *overlaps.shape,
                )
        return 2 * totals[0] / (totals[1] + totals[2])

    ours = counts(class_conf=best)
    others = np.array([counts(conf=conf) for conf in (0.05, 0.1, 0.3, 0.6, 0.8, 0.9, 0.95)])
    assert (ours >= others.max(axis=0)).all()
    assert (ours > others.min(axis=0)).all()


def test_a_baseline_that_is_as_good_passes_and_a_better_one_exits_3(run, parts, renamed, tmp_path):
    run("val", MODEL, parts, "--json", "before.json")
    for baseline in ("before.json", MODEL):
        assert report_of(run, MODEL, parts, "--baseline", baseline, "--max-drop", 0)["baseline"]["worse"] is False
    shifted = renamed('"mean": [0.0, 0.0, 0.0]', '"mean": [0.9, 0.0, 0.0]')
    result = run("val", shifted, parts, "--baseline", "before.json", status=3)
    assert "box mAP fell by" in result.stderr
    assert "mask mAP fell by" in result.stderr
    assert report_of(run, MODEL, parts, "--baseline", shifted)["baseline"]["points"][0]["drop"] < -1


def test_one_class_that_collapses_fails_a_baseline_whose_totals_pass(run, parts, renamed):
    arguments = renamed('"bolt"', '"screw"'), parts, "--baseline", MODEL, "--max-drop", 35
    failures = run("val", *arguments, status=3).stderr.splitlines()[-1]
    assert "box mAP of bolt" in failures
    assert "box mAP fell" not in failures
    run("val", *arguments, "--max-class-drop", 100)
    assert "The baseline lacks" in run("val", MODEL, parts, "--baseline", arguments[0], status=1).stderr


def test_a_dense_scene_is_scored_whole_by_default(bundled, tmp_path):
    image = np.tile(scene(3, (224, 384)).image, (6, 6, 1))
    cv2.imwrite(str(tmp_path / "dense.png"), image)
    model = foveate.load(MODEL, imgsz=2304)
    found = model(image, max_det=2000)
    assert np.bincount(found.class_ids).max() > 100
    rows = zip(found.class_ids, found.masks.outlines("largest", normalised=True), strict=True)
    (tmp_path / "dense.txt").write_text("".join(f"{k} {' '.join(map(str, ring.ravel()))}\n" for k, ring in rows))
    result = foveate.evaluate(model, tmp_path)
    assert min(result["box"]["map50"], result["mask"]["map50"], result["box"]["recall"]) > 0.95
    assert "the model's own max_det is 300" in result["notes"][-1]
    capped = foveate.evaluate(model, tmp_path, max_det=100)
    assert capped["box"]["map50"] < 0.5
    assert "Raise --max-det" in capped["notes"][-1]


def test_a_baseline_at_other_settings_or_on_other_data_is_refused(run, parts, own, tmp_path):
    run("val", MODEL, parts, "--json", "before.json")
    assert (
        "with conf 0.001, not 0.1"
        in run("val", MODEL, parts, "--baseline", "before.json", "--conf", 0.1, status=2).stderr
    )
    run("val", MODEL, own, "--baseline", "before.json")  # a copy elsewhere is the same data
    (own / "labels/val/0001.txt").write_text("")
    assert "on other images or labels" in run("val", MODEL, own, "--baseline", "before.json", status=2).stderr
    assert "not a report" in run("val", MODEL, own, "--baseline", own / "coco.json", status=1).stderr


def test_no_output_replaces_the_data(run, own):
    before = {path: path.read_bytes() for path in own.rglob("*.*")}
    run("val", MODEL, own, "--save-txt", own / "labels/val", status=2)
    run("val", MODEL, own / "coco.json", "--save-txt", own / "labels/val", status=2)
    run("val", MODEL, own, "--json", own / "data.yaml", status=2)
    run("val", MODEL, own, "--json", own / "coco.json", status=2)
    run("val", MODEL, own / "coco.json", "--save-json", own / "coco.json", status=2)
    assert {path: path.read_bytes() for path in own.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rect"], "Add --method yolo"),
        (["--max-drop", 1], "Add --baseline"),
        (["--method", "yolo", "--tile", 200], "whole"),
    ],
)
def test_options_that_do_not_go_together(run, parts, arguments, message):
    assert message in run("val", MODEL, parts, *arguments, status=2).stderr


def test_tiles_are_measured_as_they_are_deployed(run, parts):
    report = report_of(run, MODEL, parts, "--tile", 256)
    assert report["settings"]["tile"] == 256
    assert 0.1 < report["box"]["map"] != report_of(run, MODEL, parts)["box"]["map"]


def test_memory_does_not_follow_the_pictures(bundled, own):
    def peak():
        tracemalloc.start()
        try:
            foveate.evaluate(bundled, own)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak()
    for file in [*own.glob("*/val/*")]:
        for copy in range(9):
            shutil.copy(file, file.with_stem(f"{file.stem}-{copy}"))
    assert peak() < few + 108 * 60_000  # a picture is 300 kB


def test_a_classifier(run, untrained, exported, parts, tmp_path):
    path = exported(untrained("yolov8n-cls"), head=None)
    model, top1, top5 = foveate.load(path), 0, 0
    for number, image in enumerate(sorted(parts.glob("images/val/*"))):
        rank = number % 7  # so the picture's "true" class is the model's first choice, or its second, and so on
        folder = tmp_path / "data" / "val" / model(image).top(7)[rank].name.upper()
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
        top1, top5 = top1 + (rank == 0), top5 + (rank < 5)
    (tmp_path / "data" / "train").mkdir()
    report = report_of(run, path, "data", "--report", "page", "--baseline", untrained("yolov8n-cls"))
    assert (report["top1"], report["top5"], report["baseline"]["worse"]) == (top1 / 12, top5 / 12, False)
    assert (tmp_path / "page/index.html").read_text().count("<img") == 12 - top1
    shutil.copy(image, tmp_path / "data/val")
    assert "in no class's folder" in run("val", path, "data", status=1).stderr
