"""The table of metrics: what a new task gets from one entry, and what one without an entry is told."""

import json
from functools import partial

import cv2
import pytest

import foveate
from foveate.datasets import open_data
from foveate.demo.bundled import bundled_model
from foveate.evaluation.metrics import METRICS, Metric
from foveate.evaluation.report import Column, Findings
from foveate.evaluation.settings import plain_settings

MODEL = bundled_model()


class BrightnessScorer:
    """A metric that has nothing to do with objects or classes, and whose answer is known without a model."""

    def __init__(self, setup):
        self._means = []

    def judge(self, pipeline, samples, images):
        return [image.mean() / 255 for image in images]

    def add(self, outcome):
        self._means.append(outcome)

    def finish(self, scored):
        totals = {"light": {"mean": sum(self._means) / len(self._means)}}
        return Findings(totals, [], {"labels": len(scored.samples)}, ())


def test_one_entry_and_one_scorer_give_the_table_the_json_the_page_and_the_gate(run, parts, tmp_path, monkeypatch):
    columns = (Column("brightness", ("light", "mean"), decisive=True),)
    monkeypatch.setitem(
        METRICS, "segment", Metric(open_data, partial(plain_settings, "mean"), BrightnessScorer, columns)
    )
    expected = sum(cv2.imread(str(file)).mean() for file in parts.glob("images/val/*")) / 12 / 255

    printed = run("val", MODEL, parts, "--json", "before.json", "--report", "page").stdout
    report = json.loads((tmp_path / "before.json").read_text())
    page = (tmp_path / "page/index.html").read_text()
    assert (report["light"]["mean"], report["settings"]["method"]) == (pytest.approx(expected), "mean")
    assert printed.split()[:6] == ["class", "images", "brightness", "all", "12", f"{100 * expected:.1f}"]
    assert f"<b>{100 * expected:.1f}</b><span>brightness</span>" in page
    assert "Confusion" not in page

    run("val", MODEL, parts, "--baseline", "before.json", "--max-drop", 0)
    (tmp_path / "before.json").write_text(json.dumps(report | {"light": {"mean": expected + 0.05}}))
    assert "brightness fell by 5.00 points" in run("val", MODEL, parts, "--baseline", "before.json", status=3).stderr


def test_a_task_without_a_metric_is_refused_by_name(run, parts, monkeypatch):
    monkeypatch.delitem(METRICS, "segment")
    message = "foveate has a metric for classify, detect, and none for segment"
    assert message in run("val", MODEL, parts, status=2).stderr
    assert message in run("quantize", MODEL, "--calib", parts / "images", "--data", parts, status=2).stderr


def test_a_misspelt_keyword_is_refused(bundled, parts, tmp_path):
    with pytest.raises(foveate.OptionError, match="no option 'skipbad'"):
        foveate.evaluate(bundled, parts, skipbad=True)
    with pytest.raises(foveate.OptionError, match="no option 'method'"):
        foveate.quantize(MODEL, tmp_path / "int8.onnx", parts / "images", data=parts, method="yolo")
