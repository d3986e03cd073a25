"""The table of tasks, and tasks that are added to it from outside the runtime."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import foveate
from foveate import ModelError, ModelSpec, Preprocessing
from foveate.agreement.conversion import answer, differences
from foveate.agreement.results import Agreement
from foveate.graph.attach import attach_spec
from foveate.loading import read_plan
from foveate.ops.tiles import tiling
from foveate.tasks import TASKS
from foveate.triton import wire
from support import toy_tasks
from support.clips import write_clip
from support.servers import PATIENCE
from support.serving import Server
from support.toy_tasks import JOINT_COLOUR, PRELUDE, save_shade_model, shade_case
from support.watching import EVERYWHERE, Watch, write_config

pytestmark = pytest.mark.filterwarnings("ignore")  # from the tracer


@pytest.fixture
def toys(monkeypatch):
    toy_tasks.register(monkeypatch.setitem)


@pytest.fixture(scope="module")
def pose_file(untrained, tmp_path_factory):
    from support.oracles import stock_export

    return Path(stock_export(untrained("yolov8n-pose"), tmp_path_factory.mktemp("pose"), imgsz=160))


@pytest.fixture
def shade_file(toys, tmp_path):
    return save_shade_model(tmp_path / "shade.onnx")


@pytest.fixture
def pose(toys, pose_file):
    return foveate.load(pose_file, device="cpu", max_det=5)


@pytest.fixture
def picture():
    """A picture in which the untrained pose model finds objects."""
    from support.untrained import PICTURES

    return PICTURES[0]


def saved(path, image):
    assert cv2.imwrite(str(path), image)
    return path


def joints_in(record):
    return np.array([detection["joints"] for detection in record["detections"]])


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


def test_predict_writes_and_draws_a_new_kind_of_result(shade_file, tmp_path, run):
    image, expected = shade_case()
    run("predict", shade_file, saved(tmp_path / "a.png", image), "--json", "out.jsonl", "--save", "drawn")
    np.testing.assert_allclose(json.loads(Path("out.jsonl").read_text())["shade"], expected, atol=1e-5)
    drawn = cv2.imread("drawn/a.png")
    np.testing.assert_array_equal(drawn[..., :2], image[..., :2])
    np.testing.assert_allclose(drawn[..., 2], 255 * expected, atol=0.51)


def test_predict_sums_up_a_new_kind_of_result(shade_file, tmp_path, run):
    image, expected = shade_case()
    saved(tmp_path / "a.png", image)
    write_clip(tmp_path / "b.mp4", [image] * 3)
    shown = run("predict", shade_file, "a.png", "b.mp4").output
    assert f"a.png: mean shade {expected.mean():.2f}" in shown
    assert "b.mp4: 3 ShadeMap (the total for 3 frames)" in shown


def test_predict_refuses_label_files_for_a_result_that_has_none(shade_file, tmp_path, run):
    refused = run("predict", shade_file, saved(tmp_path / "a.png", shade_case()[0]), "--save-txt", "labels", status=2)
    assert "A label file can't hold this model's ShadeMap. Use --json or --save." in refused.output
    assert not list(tmp_path.rglob("*.txt"))


def test_predict_writes_and_draws_a_new_column(pose, pose_file, picture, tmp_path, run):
    outputs = "--json", "out.jsonl", "--save", "drawn", "--save-txt", "labels", "--save-conf"
    run("predict", pose_file, saved(tmp_path / "a.png", picture), "--max-det", 5, *outputs)
    found = pose(picture)
    np.testing.assert_allclose(joints_in(json.loads(Path("out.jsonl").read_text())), found.joints, atol=0.01)

    height, width, _ = picture.shape
    lines = np.loadtxt("labels/a.txt")
    assert lines.shape == (5, 1 + 4 + 17 * 3 + 1)
    np.testing.assert_allclose(lines[:, 1:5] * (width, height, width, height), found.xywh, atol=0.01)
    np.testing.assert_allclose(lines[:, 5:-1].reshape(5, 17, 3) * (width, height, 1), found.joints, atol=0.01)
    np.testing.assert_allclose(lines[:, -1], found.scores, atol=1e-4)

    dots = np.argwhere((cv2.imread("drawn/a.png") == JOINT_COLOUR).all(axis=2))[:, ::-1]
    distances = np.linalg.norm(dots[:, None] - found.joints[..., :2].reshape(-1, 2), axis=2)
    assert len(dots) > 17
    assert distances.min(axis=1).max() < 4


def test_a_new_kind_of_result_is_streamed(shade_file):
    images, expected = zip(*map(shade_case, range(3)), strict=True)
    maps = [result.values for _, result in foveate.load(shade_file).stream(iter(images))]
    np.testing.assert_allclose(maps, expected, atol=1e-5)


def test_a_new_kind_of_result_is_moved_to_a_frame_s_stored_pixels(shade_file, tmp_path):
    image = np.zeros((64, 96, 3), np.uint8)
    image[:, 48:] = 255
    write_clip(tmp_path / "wide.mp4", [image] * 2, pixel_aspect=2)
    (frame, result), _ = foveate.load(shade_file).stream(tmp_path / "wide.mp4")
    assert frame.pixel_aspect == 2
    np.testing.assert_allclose(result.values, image[..., 0] / 255, atol=0.05)


def test_a_new_kind_of_result_keeps_its_picture_s_bit_depth(shade_file):
    image, _ = shade_case()
    deep = image.astype(np.uint16) << 4
    result = foveate.load(shade_file)(deep, bit_depth=12)
    np.testing.assert_allclose(result.plot(deep)[..., :2], image[..., :2], atol=1)


def test_a_new_column_is_streamed_and_tracked(pose, picture):
    found = pose(picture)
    [(_, streamed)] = pose.stream(iter([picture]))
    np.testing.assert_allclose(streamed.joints, found.joints, atol=0.01)

    *_, (_, tracked) = pose.track(iter([picture] * 4))
    assert len(set(tracked.track_ids.tolist())) == len(tracked) > 0
    same = np.abs(tracked.xyxy[:, None] - found.xyxy).sum(axis=2).argmin(axis=1)
    np.testing.assert_allclose(tracked.joints, found.joints[same], atol=0.01)


def test_a_new_column_is_tiled(pose, pose_file, picture):
    side = min(picture.shape[:2]) * 2 // 3
    found = foveate.load(pose_file, device="cpu", tile=side, max_det=5)(picture, max_det=50)
    windows = tiling(picture.shape[:2], side).windows
    views = [np.add(pose(picture[y1:y2, x1:x2], max_det=50).joints, (x1, y1, 0)) for x1, y1, x2, y2 in windows]
    sources = np.repeat(np.arange(len(views)), [len(view) for view in views])
    gaps = np.abs(found.joints[:, None] - np.concatenate(views)).max(axis=(2, 3))
    assert gaps.min(axis=1).max() < 0.05  # each object has the joints that one view gives alone
    assert any(windows[source][:2] != (0, 0) for source in sources[gaps.argmin(axis=1)])


def test_new_tasks_go_over_the_wire(shade_file, pose, picture):
    declared = runpy.run_path(wire.__file__)["OUTPUTS"]  # as it is when the tasks are there from the start
    assert declared == wire.OUTPUTS | {"shade": ("FP32", [-1, -1]), "joints": ("FP32", [-1, 17, 3])}
    for model, name in (foveate.load(shade_file), "shade"), (pose, "joints"):
        sent = model(picture)
        tensors = wire.write_result(sent)
        assert tensors.keys() <= declared.keys()
        assert (tensors[name].dtype, tensors[name].ndim) == (np.float32, len(declared[name][1]))
        assert wire.read_result(tensors, model.spec, picture.shape[:2]).to_dict() == sent.to_dict()


def test_serve_answers_for_new_tasks_and_its_page_shows_them(shade_file, pose, pose_file, picture, tmp_path):
    from playwright.sync_api import expect

    from support.browser import browser_page

    image, expected = shade_case()
    with Server(tmp_path, shade_file, pose_file, prelude=PRELUDE) as server:
        listed = server.client.get("/models").json()
        assert [(it["task"], it["finds_objects"]) for it in listed] == [("shade", False), ("pose", True)]
        answer = server.client.post("/predict/shade", content=saved(tmp_path / "a.png", image).read_bytes())
        np.testing.assert_allclose(answer.json()["shade"], expected, atol=1e-5)
        body = saved(tmp_path / "b.png", picture).read_bytes()
        answer = server.client.post(f"/predict/{pose_file.stem}?max_det=5", content=body)
        np.testing.assert_allclose(joints_in(answer.json()), pose(picture).joints, atol=0.01)

        with browser_page(tmp_path) as page:
            page.goto(server.address)
            expect(page.locator("#device")).to_contain_text("shade on cpu")
            page.set_input_files("#file", tmp_path / "a.png")
            expect(page.locator("#summary")).to_have_text("shade")
            expect(page.locator("#threshold")).to_be_hidden()
            page.select_option("#model", pose_file.stem)
            expect(page.locator("#summary")).to_contain_text("object")
            expect(page.locator("#threshold")).to_be_visible()


def test_watch_tracks_and_counts_with_a_new_column(pose, pose_file, picture, tmp_path):
    write_clip(tmp_path / "still.mp4", [cv2.resize(picture, (160, 128))] * 8)
    cameras = {"door": {"source": "still.mp4", "zones": EVERYWHERE}}
    write_config(tmp_path, cameras, model={"path": str(pose_file), "device": "cpu", "max_det": 5})
    with Watch(tmp_path, prelude=PRELUDE).start() as watch:
        assert watch.process.wait(PATIENCE) == 0
    last = watch.frames()[-1]
    track_ids = {detection["track_id"] for detection in last["detections"]}
    assert track_ids
    assert track_ids <= {event["track_id"] for event in watch.events() if event["event"] == "enter"}
    *_, (_, found) = pose.stream(tmp_path / "still.mp4")
    gaps = np.abs(joints_in(last)[:, None] - found.joints).max(axis=(2, 3))
    assert gaps.min(axis=1).max() < 0.05
