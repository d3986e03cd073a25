"""Version 1 reports as baselines. Those in released_reports were written by that release, with the options below."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from foveate.demo.conveyor import scene

FOLDER = Path(__file__).parent / "released_reports"
AS_YOLOV9 = '"keep_empty_masks": false', '"keep_empty_masks": true'
# The labels, the changes to the bundled model's spec, the options, and whether today's defaults give other figures.
CASES = {
    "plain": ("plain_labels.json", (), [], False),
    "ultralytics": ("plain_labels.json", (), ["--method", "yolo", "--rect"], False),
    "yolov9": ("plain_labels.json", AS_YOLOV9, ["--method", "yolo", "--rect"], True),
    "cvat": ("cvat_labels.json", (), [], True),
    "dense": ("dense_labels.json", (), ["--imgsz", 1152], True),
}


def write_pictures(folder):
    cv2.imwrite(str(folder / "belt.png"), scene(1, (540, 960)).image)
    cv2.imwrite(str(folder / "dense.png"), np.tile(scene(3, (224, 384)).image, (3, 3, 1)))


@pytest.mark.parametrize("case", CASES)
def test_the_same_model_shows_no_change_and_a_worse_one_fails(run, renamed, tmp_path, case):
    labels, spec, options, differs = CASES[case]
    write_pictures(tmp_path)
    baseline = FOLDER / f"{case}.json"
    arguments = FOLDER / labels, "--images", tmp_path, *options, "--baseline", baseline
    result = run("val", renamed(*spec), *arguments, "--json", "-")
    report = json.loads(result.stdout)
    assert (json.loads(baseline.read_text())["version"], report["version"]) == (1, 2)
    assert [row["drop"] for row in report["baseline"]["points"]] == pytest.approx([0] * 2 * len(kinds(report)), abs=0.1)
    assert ("from an earlier foveate" in result.stderr) == differs
    assert (abs(report["box"]["map"] - json.loads(baseline.read_text())["box"]["map"]) > 0.001) == differs
    run("val", renamed(*spec, '"mean": [0.0, 0.0, 0.0]', '"mean": [0.9, 0.0, 0.0]'), *arguments, status=3)


def test_other_options_are_still_refused(run, renamed, tmp_path):
    write_pictures(tmp_path)
    arguments = FOLDER / "plain_labels.json", "--images", tmp_path, "--baseline", FOLDER / "plain.json"
    assert "with max_det 100, not 300" in run("val", renamed(), *arguments, "--max-det", 300, status=2).stderr


def kinds(report):
    return report.keys() & {"box", "mask"}
