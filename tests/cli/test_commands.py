import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import foveate
from foveate.cli import doctor
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import NAMES, clip
from support.clips import read_clip
from support.datasets import write_data_set


def test_export_prints_the_differences_and_writes_the_file(run, untrained):
    output = run("export", untrained("yolo26n"), "--head", "nms-free", "--imgsz", "192x128").stdout
    assert re.search(r"wide +192x128 +\d\.\de-\d\d", output)
    spec = foveate.load("yolo26n.onnx").spec
    assert (spec.layout, spec.imgsz) == ("nms-free", (128, 192))


def test_info_describes_the_model_and_its_path(run):
    output = run("info", bundled_model()).stdout
    assert all(fact in output for fact in ("segment", "384x384", "lazy boxes, coefficients, prototypes", "1 washer"))


def test_bench_stages_add_up(run):
    output = run("bench", bundled_model(), "--runs", "3").stdout
    means = {stage: float(mean) for stage, mean in re.findall(r"(?m)^(\w+) +([\d.]+) +[\d.]+ +[\d.]+ +[\d.]+$", output)}
    assert means["network"] > 0
    assert means.pop("total") == pytest.approx(sum(means.values()), rel=0.2)


def test_doctor_runs_a_model(run):
    assert re.search(r"finds 1\d parts", run("doctor").stdout)


def test_doctor_gives_the_fix_for_a_clash(run, monkeypatch):
    monkeypatch.setattr(doctor, "_installed", lambda *names: [name for name in names if "onnxruntime" in name])
    assert "pip uninstall -y onnxruntime-gpu onnxruntime" in run("doctor", status=1).stdout


def test_demo_says_where_its_output_is_and_how_fast_it_ran(run):
    result = run("demo", "--frames", "5")
    assert re.search(r"5 frames in [\d.]+ s", result.stderr)
    assert len(read_clip(re.search(r"Annotated video: (.*)", result.stdout)[1])) == 5
    assert all(json.loads(line)["detections"] for line in Path("out/demo/conveyor.jsonl").read_text().splitlines())


def test_demo_counts_no_part_that_is_still_on_the_line(run):
    assert re.search(r"(?m)^all +0 +0 to 1$", run("demo", "--frames", "9").stdout)  # one's centre is just past it


def test_demo_prints_the_true_count_beside_its_own(run):
    rows = re.findall(r"(?m)^(\w+) +(\d+) +(\d+)$", run("demo", "--frames", "40").stdout)
    first = next(clip(1, 1))
    centres = first.xyxy[:, [0, 2]].mean(axis=1)
    passing = first.class_ids[(centres < 480) & (centres + 39 * 6 >= 480)].tolist()  # the belt moves 6 px a frame
    expected = {name: passing.count(class_id) for class_id, name in enumerate(NAMES)} | {"all": len(passing)}
    assert passing
    assert rows == [(name, str(count), str(count)) for name, count in expected.items()]


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["predict", "absent.onnx", "."], 1, "Can't read the model absent.onnx"),
        (["predict", bundled_model(), ".", "--conf", "25"], 2, "between 0 and 1"),
        (["predict", bundled_model(), ".", "--imgsz", "big"], 2, "not a size"),
        (["predict", bundled_model()], 2, "Missing argument"),
        (["export", "absent.pt"], 1, "No such file"),
    ],
)
def test_exit_statuses(run, arguments, status, reason):
    assert reason in run(*arguments, status=status).stderr


def test_f5_without_torch_models_run_and_exporting_names_the_extra(tmp_path):
    program = """
import sys
sys.modules["torch"] = None
import foveate.serve.service
from foveate.cli.main import main
main(["demo", "--frames", "2"], standalone_mode=False)
main(["val", sys.argv[1], "data", "--imgsz", "96"], standalone_mode=False)
main(["export", "model.pt"])
"""
    write_data_set(tmp_path / "data", 2)
    command = sys.executable, "-c", program, bundled_model()
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "2 images in" in done.stdout) == (1, True), done.stderr
    assert "pip install '.[yolo]'" in done.stderr
