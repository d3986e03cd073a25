"""The table of tasks, and tasks that are added to it from outside the runtime."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import foveate
from foveate import ModelError, ModelSpec, Preprocessing
from foveate.agreement.conversion import answer, differences
from foveate.agreement.results import Agreement
from foveate.graph.attach import attach_spec
from foveate.loading import read_plan
from foveate.tasks import TASKS
from support import toy_tasks
from support.toy_tasks import save_shade_model, shade_case

pytestmark = pytest.mark.filterwarnings("ignore")  # from the tracer


@pytest.fixture
def toys(monkeypatch):
    toy_tasks.register(monkeypatch)


@pytest.fixture(scope="module")
def pose_file(untrained, tmp_path_factory):
    from support.oracles import stock_export

    return Path(stock_export(untrained("yolov8n-pose"), tmp_path_factory.mktemp("pose"), imgsz=160))


@pytest.mark.parametrize(
    ("task", "layout", "recipe", "problem"),
    [
        ("shade", "map", Preprocessing(), "task must be one of detect, segment, classify, not 'shade'"),
        ("detect", "map", Preprocessing(), "layout must be one of yolov5, yolov8, nms-free, probabilities, logits"),
        ("detect", "logits", Preprocessing(), "a detect model can't give logits"),
        ("classify", "yolov8", Preprocessing(), "a classify model can't give yolov8"),
        ("segment", "yolov8", Preprocessing("stretch"), "a segment model's resize must be letterbox"),
        ("detect", "yolov8", Preprocessing("stretch", 0.9), "a detect model can't crop"),
    ],
)
def test_a_spec_that_its_task_does_not_allow_is_refused(task, layout, recipe, problem):
    with pytest.raises(ModelError, match=problem):
        ModelSpec(task, ("a",), (64, 64), layout, preprocessing=recipe)


def test_the_tasks_are_known_to_a_program_that_imports_only_the_spec():
    program = "from foveate.spec import ModelSpec; assert ModelSpec('segment', ('a',), (8, 8), 'yolov8').finds_objects"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_task_finds_objects_exactly_if_it_gives_detections(task):
    assert task.finds_objects == (task.result is foveate.Detections)


def test_a_new_task_for_whole_pictures_runs(toys, tmp_path):
    model = foveate.load(save_shade_model(tmp_path / "shade.onnx"), device="cpu")
    image, expected = shade_case()
    assert not model.spec.finds_objects
    np.testing.assert_allclose(model(image).values, expected, atol=1e-5)
    assert model(np.zeros((100, 70, 3), np.uint8)).values.shape == (100, 70)


def test_attach_and_info_know_a_new_task(toys, tmp_path, run):
    bare = save_shade_model(tmp_path / "bare.onnx", with_spec=False)
    path = tmp_path / "shade.onnx"
    path.write_bytes(attach_spec(bare.read_bytes(), ["light"], {"resize": "stretch"}))
    shown = " ".join(run("info", str(path)).output.split())
    assert "task shade" in shown
    assert "output layout map" in shown
    assert "defaults" not in shown


def test_two_runs_of_a_new_task_are_compared(toys, tmp_path):
    model = foveate.load(save_shade_model(tmp_path / "shade.onnx"), device="cpu")
    (image, expected), (other, unexpected) = shade_case(0), shade_case(1)
    gaps = np.abs(expected - unexpected)
    raw = answer(model.pipeline, model.spec, image)
    assert differences(raw, model.pipeline, model.spec, image)["score"] == 0
    assert differences(raw, model.pipeline, model.spec, other)["score"] == pytest.approx(gaps.max(), abs=1e-5)
    assert Agreement.of(model(image), model(other)).differences()["score gap"] == pytest.approx(gaps.mean(), abs=1e-5)


def test_a_new_task_for_objects_gets_a_lazy_tower_and_gives_its_training_codes_answers(toys, pose_file):
    from support.oracles import ultralytics_model
    from support.untrained import PICTURES

    plan = read_plan(pose_file)
    assert "joints0" in plan.branches, plan.why_whole
    ours = foveate.load(pose_file, device="cpu")
    theirs = ultralytics_model(pose_file, task="pose")
    for image in PICTURES:
        found = ours(image, max_det=5)
        [expected] = theirs(image, imgsz=160, max_det=5, verbose=False)
        assert len(found) == 5
        np.testing.assert_allclose(found.xyxy, expected.boxes.xyxy, atol=0.05)
        height, width, _ = image.shape
        joints = found.joints.clip(0, (width, height, 1))  # as Ultralytics does
        np.testing.assert_allclose(joints, expected.keypoints.data, atol=0.05)
        np.testing.assert_array_equal(found[1:].joints, found.joints[1:])


def test_a_wrong_decoder_of_extras_is_caught(toys, pose_file, monkeypatch):
    from foveate.graph.specialise import specialise
    from support.untrained import PICTURES

    model = foveate.load(pose_file, device="cpu")
    expected = answer(model.pipeline, model.spec, PICTURES[0])
    assert differences(expected, model.pipeline, model.spec, PICTURES[0])["box px"] == 0

    right = toy_tasks.Joints.decode_extras
    monkeypatch.setattr(toy_tasks.Joints, "decode_extras", lambda *arguments: right(*arguments) + 3)
    assert differences(expected, model.pipeline, model.spec, PICTURES[0])["box px"] == pytest.approx(3, abs=1e-3)
    assert "decodes its heads in a way" in specialise(pose_file.read_bytes()).why_whole
