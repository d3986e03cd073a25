"""Precision and recall, against pycocotools' matches for what `predict` gives at the stated confidence."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import foveate
from foveate.demo.bundled import bundled_model
from support.datasets import CATEGORY_IDS, with_crowds

MODEL = bundled_model()


def counted(model, folder, **options):
    """Precision and recall by class name."""
    results = model(sorted(folder.glob("images/val/*")), **options)
    rows = [row for number, found in enumerate(results, start=1) for row in found.to_coco(number, CATEGORY_IDS)]
    truth = COCO(folder / "coco.json")
    scorer = COCOeval(truth, truth.loadRes(rows), "bbox")
    scorer.evaluate()
    figures = {}
    for key, name in zip(CATEGORY_IDS, model.spec.names, strict=True):
        matches = [it for it in scorer.evalImgs if it and it["category_id"] == key and it["aRng"] == [0, 1e10]]
        right = np.concatenate([it["dtMatches"][0][~it["dtIgnore"][0].astype(bool)] > 0 for it in matches])
        labels = sum(int((it["gtIgnore"] == 0).sum()) for it in matches)
        figures[name] = (right.mean() if len(right) else 0, right.sum() / labels)
    return figures


def reported(report):
    return {row["class"]: (row["box"]["precision"], row["box"]["recall"]) for row in report["classes"]}


@pytest.mark.parametrize(
    "options",
    [{}, {"conf": 0.5}, {"conf": 0.9337}, {"iou": 0.97}, {"merge": True}, {"class_conf": {"nut": 0.95, "bolt": 1}}],
    ids=str,
)
def test_they_are_those_of_predict_at_the_stated_confidence(bundled, own, options):
    """With crowds, and with labels so close together that a detection's best one may be taken already."""
    content = with_crowds(json.loads((own / "coco.json").read_text()))
    twins = [
        it | {"id": 999 + it["id"], "bbox": [it["bbox"][0] + 3, *it["bbox"][1:]]} for it in content["annotations"][:60]
    ]
    (own / "coco.json").write_text(json.dumps(content | {"annotations": content["annotations"] + twins}))
    report = foveate.evaluate(bundled, own / "coco.json", **options).to_dict()
    conf = report["box"]["conf"]
    assert conf >= options.get("conf", 0.001)
    expected = counted(bundled, own, max_det=100, **options | {"conf": conf})
    assert reported(report) == {name: pytest.approx(pair) for name, pair in expected.items()}
    assert [report["box"]["precision"], report["box"]["recall"]] == pytest.approx(np.mean([*expected.values()], axis=0))


def test_with_tiles_too(parts):
    model = foveate.load(MODEL, tile=256)
    report = foveate.evaluate(model, parts / "coco.json").to_dict()
    expected = counted(model, parts, conf=report["box"]["conf"])
    assert reported(report) == {name: pytest.approx(pair) for name, pair in expected.items()}


def test_no_other_confidence_gives_a_better_mean_f1(bundled, parts):
    def mean_f1(conf):
        return np.mean([2 * p * r / (p + r or 1) for p, r in counted(bundled, parts, conf=conf).values()])

    best = foveate.evaluate(bundled, parts / "coco.json")["box"]["conf"]
    assert mean_f1(best) >= max(map(mean_f1, [0.01, 0.3, 0.6, 0.8, best - 0.01, best + 0.01, 0.95]))


@pytest.mark.parametrize("method", ["coco", "yolo"])
def test_finding_nothing_is_no_precision(bundled, parts, method):
    box = foveate.evaluate(bundled, parts, method=method, conf=1)["box"]
    assert (box["precision"], box["recall"], box["conf"]) == (0, 0, 1)


@pytest.mark.parametrize("method", ["coco", "yolo"])
def test_the_terminal_the_json_and_the_page_give_one_confidence_that_was_measured(run, parts, tmp_path, method):
    printed = run("val", MODEL, parts, "--method", method, "--conf", 0.9, "--json", "r.json", "--report", "page").stdout
    box = json.loads((tmp_path / "r.json").read_text())["box"]
    page = (tmp_path / "page/index.html").read_text()
    assert box["conf"] >= 0.9
    assert f"at conf {box['conf']:g}, where" in printed
    assert f"<b>{100 * box['recall']:.1f}</b><span>recall at conf {box['conf']:g}</span>" in page
    assert f"at a confidence of {box['conf']:g}</text>" in page
