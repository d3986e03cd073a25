"""`foveate.VideoWriter` and `foveate.save_labels`."""

import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import foveate
from foveate import OptionError, OutputError
from foveate.demo.bundled import bundled_model
from support.clips import read_clip

GREY = np.full((48, 64, 3), 100, np.uint8)


def times_in(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


@pytest.mark.parametrize("fps", [10, 12.5, 30000 / 1001, Fraction(30000, 1001), np.float32(15), None])
def test_pictures_come_back_in_order_at_the_rate_given(tmp_path, fps):
    with foveate.VideoWriter(path := str(tmp_path / "new" / "clip.mp4"), fps=fps) as video:
        for shade in range(0, 200, 20):
            video.write(np.full((49, 65, 3), shade, np.uint8))
    images = read_clip(path)
    assert {image.shape for image in images} == {(48, 64, 3)}
    assert [image.mean() for image in images] == pytest.approx(range(0, 200, 20), abs=4)
    assert times_in(path) == pytest.approx(np.arange(10) / float(fps or 25), abs=1e-3)


@pytest.mark.parametrize("start", [0, 60, 1.8e9])
def test_a_frame_s_own_time_is_counted_from_the_first(tmp_path, start):
    with foveate.VideoWriter(path := tmp_path / "clip.mp4", 10) as video:
        for seconds in 0, 0.5, 3:
            video.write(GREY, start + seconds)
        video.write(GREY)
    assert times_in(path) == pytest.approx([0, 0.5, 3, 3.1], abs=1e-3)


def test_any_picture_is_taken_and_scaled_to_the_first(tmp_path):
    frozen = GREY.copy()
    frozen.flags.writeable = False
    with foveate.VideoWriter(path := tmp_path / "clip.mp4") as video:
        for picture in frozen, GREY[..., ::-1], GREY[..., 0], GREY[::2, ::2], cv2.cvtColor(GREY, cv2.COLOR_BGR2BGRA):
            video.write(picture)
    np.testing.assert_allclose(read_clip(path), [GREY] * 5, atol=4)


def test_a_video_with_no_pictures_closes_quietly(tmp_path):
    with foveate.VideoWriter(path := tmp_path / "clip.mp4") as video:
        video.close()
    assert read_clip(path) == []


def test_a_bad_write_is_explained_and_leaves_the_video_whole(tmp_path):
    with foveate.VideoWriter(path := tmp_path / "clip.mp4") as video:
        video.write(GREY)
        with pytest.raises(foveate.InputError, match="Pass a BGR array"):
            video.write(None)
        with pytest.raises(OptionError, match="time is a number of seconds"):
            video.write(GREY, float("nan"))
    with pytest.raises(OutputError, match="it is closed"):
        video.write(GREY)
    assert len(read_clip(path)) == 1


def test_a_video_that_is_refused_replaces_nothing(tmp_path):
    for name, options, message in [
        ("clip.avi", {}, r"end the name in \.mp4"),
        ("clip.mp4", {"fps": 0}, "fps must be a number above 0"),
        ("clip.mp4", {"pixel_aspect": "wide"}, "pixel_aspect must be a number above 0"),
    ]:
        (tmp_path / name).write_text("mine")
        with pytest.raises(OptionError, match=message):
            foveate.VideoWriter(tmp_path / name, **options)
        assert (tmp_path / name).read_text() == "mine"
    with pytest.raises(OutputError, match="Can't write"):
        foveate.VideoWriter(tmp_path / "clip.avi" / "clip.mp4")


def test_boxes_are_saved_as_shares_of_the_picture(tmp_path):
    found = foveate.Detections([[20, 10, 60, 90]], [0.75], [3])
    foveate.save_labels(path := tmp_path / "labels" / "a.txt", found, (100, 200))
    assert path.read_text() == "3 0.2 0.5 0.2 0.8\n"
    foveate.save_labels(str(path), found, (100, 200), with_scores=True)
    assert path.read_text() == "3 0.2 0.5 0.2 0.8 0.75\n"
    foveate.save_labels(path, found[:0], (100, 200))
    assert path.read_text() == ""


def test_masks_are_saved_as_the_command_saves_them(bundled, belt, run, tmp_path):
    cv2.imwrite("belt.png", belt)
    run("predict", bundled_model(), "belt.png", "--save-txt", "labels", "--polygons", "largest", "--simplify", "2")
    found = bundled(belt)
    foveate.save_labels(path := tmp_path / "ours.txt", found, belt.shape[:2], strategy="largest", tolerance=2)
    assert path.read_text() == (tmp_path / "labels" / "belt.txt").read_text() != ""
    foveate.save_labels(path, found, belt.shape[:2], masks=False)
    np.testing.assert_allclose(np.loadtxt(path)[:, 1:] * [960, 540, 960, 540], found.xywh, atol=0.01)


def test_labels_that_would_be_wrong_are_refused(bundled, belt, tmp_path):
    found = bundled(belt)
    for result, size, message in [
        (found, (960, 540), "not from a picture of 540x960"),
        (found.replace(masks=None), (960, 540), "not from a picture of 540x960"),
        (found, belt.shape, r"\(height, width\)"),
        (foveate.Classification(np.ones(1)), (540, 960), "not Classification"),
    ]:
        with pytest.raises(OptionError, match=message):
            foveate.save_labels(tmp_path / "a.txt", result, size)
    assert not list(tmp_path.iterdir())


def test_importing_foveate_loads_no_writer():
    code = "import foveate, sys; assert not {'av', 'foveate.sinks', 'foveate.results.trails'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
