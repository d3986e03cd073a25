import gc
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import cv2
import numpy as np
import pytest

import foveate
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene
from support.compare import assert_same, mask_iou


@pytest.fixture(scope="module")
def pictures():
    return [scene(seed, size).image for seed, size in enumerate([(360, 640), (501, 333), (360, 640), (400, 400)] * 2)]


def test_the_bundled_model_finds_the_parts_that_were_drawn(bundled):
    best_ious = []
    for truth in (scene(seed, (360, 640)) for seed in range(300, 310)):
        found = bundled(truth.image)
        for mask, class_id in zip(truth.masks, truth.class_ids, strict=True):
            candidates = found[found.class_ids == class_id].masks.dense()
            best_ious.append(max((mask_iou(mask, other) for other in candidates), default=0))
        assert len(found) <= len(truth.masks) + 2
    assert np.mean(np.array(best_ious) > 0.75) > 0.9
    assert bundled_model().stat().st_size < 3e6


def test_arrays_paths_and_bytes_give_the_same_result(bundled, belt, tmp_path):
    path = tmp_path / "皮带 [1].png"
    path.write_bytes(cv2.imencode(".png", belt)[1])
    views = np.asfortranarray(belt), belt[..., ::-1].copy()[..., ::-1], cv2.cvtColor(belt, cv2.COLOR_BGR2BGRA)
    for picture in (path, str(path), path.read_bytes(), *views):
        assert_same(bundled(picture), bundled(belt))


def test_a_list_of_mixed_sizes_equals_each_alone(bundled, pictures):
    assert bundled([]) == []
    for found, image in zip(bundled(pictures), pictures, strict=True):
        assert_same(found, bundled(image))


def test_f10_the_last_of_a_crowded_batch_gets_what_it_gets_alone():
    model = foveate.load(bundled_model(), imgsz=1280, conf=0)  # 32,000 cells, and every one is a candidate
    images = [scene(seed, (320, 320)).image for seed in range(3)]
    last = model(images)[-1]
    assert len(last) > 100
    assert_same(last, model(images[-1]))


def test_f19_eight_threads_get_the_results_of_serial_calls(bundled, pictures):
    expected = bundled(pictures)
    with ThreadPoolExecutor(8) as pool:
        for index, found in enumerate(pool.map(bundled, pictures * 8)):
            assert_same(found, expected[index % len(pictures)])


def test_the_callers_array_is_neither_changed_nor_held(bundled, belt):
    image = belt.copy()
    found, alive = bundled(image), weakref.ref(image)
    found.plot(image)
    np.testing.assert_array_equal(image, belt)
    del image
    gc.collect()
    assert alive() is None


def test_options_apply_to_one_call(bundled, belt):
    everything = bundled(belt)
    middle = float(np.median(everything.scores)) + 1e-6
    near = {"px": 1e-3, "iou": 0.999}
    assert_same(bundled(belt, conf=middle), everything[everything.scores > middle], **near)
    assert_same(bundled(belt, classes=["nut", 2]), everything[everything.class_ids != 1], **near)
    assert_same(bundled(belt, max_det=3), everything[:3], **near)
    assert len(bundled(belt, iou=1)) > 2 * len(everything)
    assert_same(bundled(belt), everything)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"conf": 25}, "between 0 and 1"),
        ({"iou": float("nan")}, "between 0 and 1"),
        ({"max_det": 0}, "at least 1"),
        ({"classes": ["Nuts"]}, "Did you mean 'nut'"),
        ({"classes": [3]}, "ids are 0 to 2"),
        ({"confidence": 0.5}, "no option 'confidence'"),
        ({"imgsz": 100_000}, "at most 8192"),
        ({"device": "gpu"}, "auto, cpu, cuda"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_bad_options_are_explained(options, reason):
    with pytest.raises(foveate.OptionError, match=reason):
        foveate.load(bundled_model(), **options)


@pytest.mark.parametrize("choice", [{"device": "cuda:63"}, {"device": "cpu", "precision": "fp16"}])
def test_a_choice_that_cannot_be_met_is_an_error(choice):
    with pytest.raises(foveate.DeviceError):
        foveate.load(bundled_model(), **choice)


@pytest.mark.parametrize(
    ("picture", "reason"),
    [
        (np.zeros((9, 9, 3), np.float32), r"float32 array of shape \(9, 9, 3\)"),
        (np.zeros((3, 9, 9), np.uint8), r"\(3, 9, 9\)"),
        (np.zeros((0, 9, 3), np.uint8), r"\(0, 9, 3\)"),
        (None, "not a picture"),
        (b"", "empty"),
        (b"not an image", "damaged"),
        ("absent.jpg", "absent.jpg: No such file"),
    ],
)
def test_bad_pictures_are_explained(bundled, picture, reason):
    with pytest.raises(foveate.InputError, match=reason):
        bundled(picture)


@pytest.mark.parametrize("size", [(1, 1), (1, 3000), (3000, 2)])
def test_tiny_pictures_run(bundled, size):
    assert bundled(np.zeros((*size, 3), np.uint8), conf=0).masks.size == size


def test_a_stream_is_in_order_even_if_the_caller_reuses_one_buffer(bundled, belt):
    shifted = [np.roll(belt, 40 * step, axis=1) for step in range(6)]

    def capture(buffer):
        for image in shifted:
            buffer[:] = image
            yield buffer

    results = list(bundled.stream(capture(np.empty_like(belt))))
    assert [frame.index for frame, _ in results] == list(range(6))
    for (frame, found), image in zip(results, shifted, strict=True):
        np.testing.assert_array_equal(frame.image, image)
        assert_same(found, bundled(image))


def test_a_stream_reports_a_bad_input_in_its_turn(bundled, belt):
    source, errors = [belt, b"junk", belt], []
    assert [frame.index for frame, _ in bundled.stream(source, on_error=errors.append)] == [0, 2]
    assert len(errors) == 1
    stream = bundled.stream(source)
    next(stream)
    with pytest.raises(foveate.InputError):
        next(stream)


def test_leaving_an_endless_stream_stops_its_reader(bundled, belt):
    before = threading.active_count()
    for frame, _ in bundled.stream(repeat(belt)):
        if frame.index == 2:
            break
    assert threading.active_count() == before


F9_PROGRAM = """
import re, sys, cv2, foveate
from pathlib import Path
from foveate.sinks.records import JsonLines

def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) / 1000

model = foveate.load(sys.argv[1], imgsz=1920)
before = peak()
[(frame, found)] = model.stream("photo.jpg")
cv2.imwrite("drawn.jpg", found.plot(frame.image))
JsonLines("found.jsonl").write(frame, found)
found.masks.polygons()
print(len(found), peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_f9_three_hundred_masks_in_a_12_megapixel_photo(tmp_path):
    tiles = [scene(seed, (600, 800)).image for seed in range(5)]
    cv2.imwrite(str(tmp_path / "photo.jpg"), np.vstack([np.hstack(tiles)] * 5))
    output = subprocess.check_output([sys.executable, "-c", F9_PROGRAM, bundled_model()], cwd=tmp_path, text=True)
    count, megabytes = map(float, output.split())
    assert count == 300
    assert megabytes < 500


def test_f19_a_forked_worker_predicts_and_exits():
    program = f"""
import os, signal, foveate
from foveate.demo.conveyor import scene
model, belt = foveate.load({str(bundled_model())!r}, threads=2), scene(1, (540, 960)).image
expected = model(belt).summary()
if os.fork():
    assert os.wait()[1] == 0
else:
    signal.alarm(60)
    assert model(belt).summary() == expected
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_long_stream_of_files_runs_side_by_side_with_the_same_results_in_order(belt, tmp_path):
    model, seen = foveate.load(bundled_model(), threads=3, imgsz=160), []
    for number in range(40):
        cv2.imwrite(str(tmp_path / f"{number:02}.png"), np.roll(belt[::3, ::3], 9 * number, axis=1))
    (tmp_path / "30.png").write_text("spoilt")
    before = threading.active_count()
    for frame, found in model.stream(tmp_path, on_error=lambda error: seen.append(error.source)):
        assert_same(found, model(frame.image))
        seen.append(frame.source)
        workers = sum(thread.name.startswith("foveate-worker") for thread in threading.enumerate())
    assert seen == sorted(map(str, tmp_path.glob("*.png")))
    assert 1 < workers <= 3
    assert threading.active_count() == before


def test_f20_the_environment_can_insist_on_a_gpu(monkeypatch):
    monkeypatch.setenv("FOVEATE_DEVICE", "cuda")
    with pytest.raises(foveate.DeviceError):
        foveate.load(bundled_model())
    assert foveate.load(bundled_model(), device="cpu").target.device == "cpu"
