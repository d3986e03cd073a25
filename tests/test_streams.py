"""`model.track`, strides, and frames whose pixels are converted late."""

import dataclasses
import json
import pickle
import threading
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

import foveate
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import clip
from foveate.scheduling import Scheduler
from foveate.sources.conversion import VideoImage
from foveate.sources.frame import StillImage
from foveate.tracking import weak_thresholds
from support.clips import read_clip, write_clip


@pytest.fixture(scope="module")
def model():
    return foveate.load(bundled_model(), threads=2, imgsz=384)


@pytest.fixture(scope="module")
def scenes():
    return list(clip(2, 40, (216, 384)))[::2]


@pytest.fixture(scope="module")
def video(scenes, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("video") / "belt.mp4", [scene.image for scene in scenes])


def ids_of(pairs):
    return [found.track_ids.tolist() for _, found in pairs]


def test_it_equals_the_loop_that_a_user_would_write(model, video):
    options = model.options.updated({"conf": 0.9}, model.spec)
    tracker = foveate.Tracker.for_options(options)
    frames = model.stream(video, **weak_thresholds(options))
    expected = [tracker.update(found, frame.time, frame.size).to_dict() for frame, found in frames]
    assert [found.to_dict() for _, found in model.track(video, conf=0.9)] == expected


def test_each_video_starts_afresh_and_an_unreadable_one_spoils_nothing(model, video, tmp_path):
    (tmp_path / "bad.mp4").write_text("spoilt")
    errors = []
    twice = model.track([video, tmp_path / "bad.mp4", video], on_error=errors.append)
    assert ids_of(twice) == ids_of(model.track(video)) * 2
    assert len(errors) == 1


def test_arrays_and_image_files_are_tracked_as_one_video(model, scenes, tmp_path):
    images = [scene.image for scene in scenes[:6]]
    for number, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"{number}.png"), image)
    pairs = list(model.track(iter(images)))
    assert [frame.time for frame, _ in pairs] == [number / 25 for number in range(6)]
    assert len(set(pairs[0][1].track_ids) & set(pairs[-1][1].track_ids)) >= 8
    assert ids_of(model.track(tmp_path)) == ids_of(pairs)
    own = [foveate.Frame(image, "cam", time=number / 2) for number, image in enumerate(images)]
    assert [frame.time for frame, _ in model.track(own)] == [frame.time for frame in own]


def test_a_classifier_is_refused_at_once(model, video):
    spec = foveate.ModelSpec("classify", ("cat", "dog"), (32, 32), "logits")
    classifier = foveate.Model(spec, Scheduler(model.pipeline), model.target, model.options)
    with pytest.raises(foveate.OptionError, match="needs a detector"):
        classifier.track(video)


@pytest.fixture
def conversions(monkeypatch):
    """The thread on which each lazy image was converted."""
    threads = []
    for kind in (VideoImage, StillImage):

        def bgr(self, real=kind.bgr):
            threads.append(threading.get_ident())
            return real(self)

        monkeypatch.setattr(kind, "bgr", bgr)
    return threads


def test_a_stride_runs_and_converts_only_every_nth_frame(model, video, conversions):
    frames = [frame for frame, _ in model.stream(video, stride=3)]
    assert [(frame.index, frame.time) for frame in frames] == [(at, pytest.approx(at / 10)) for at in range(0, 20, 3)]
    for frame, expected in zip(frames, read_clip(video)[::3], strict=True):
        assert cv2.norm(frame.image, expected, cv2.NORM_INF) <= 2
    assert len(conversions) == 7
    assert [frame.index for frame, _ in model.stream([frames[0].image] * 5, stride=2)] == [0, 2, 4]
    with pytest.raises(foveate.OptionError, match="stride must be"):
        model.stream(video, stride=0)


def test_predict_takes_a_stride(run, video):
    lines = run("predict", bundled_model(), video, "--stride", 8, "--track", "--json", "-").stdout.splitlines()
    assert [json.loads(line)["frame"] for line in lines] == [0, 8, 16]


def test_files_are_decoded_on_the_workers(model, scenes, tmp_path, conversions):
    for number, scene in enumerate(scenes):
        cv2.imwrite(str(tmp_path / f"{number}.jpg"), scene.image)
    assert len(list(model.stream(tmp_path))) == len(conversions) == 20
    assert len(set(conversions) - {threading.get_ident()}) == 2


def test_a_frame_from_a_stream_is_plain_data(model, video):
    with closing(model.stream(video)) as pairs:
        [(frame, _)] = islice(pairs, 3, 4)
    for copy in (
        pickle.loads(pickle.dumps(frame)),
        dataclasses.replace(frame),
        foveate.Frame(**dataclasses.asdict(frame)),
    ):
        assert (copy.source, copy.index, copy.size) == (str(video), 3, (216, 384))
        np.testing.assert_array_equal(copy.image, frame.image)


def test_frames_that_have_a_rate_but_no_index_are_one_video(model, scenes):
    def frames(**more):
        return [foveate.Frame(scene.image, "cam", time=number / 10, **more) for number, scene in enumerate(scenes)]

    assert ids_of(model.track(frames(rate=10))) == ids_of(model.track(frames()))


def test_a_file_that_the_caller_rewrites_is_read_before_the_next_is_asked_for(model, tmp_path):
    def snapshots():
        for level in range(40):
            cv2.imwrite(str(tmp_path / "snap.png"), np.full((32, 32, 3), level, np.uint8))
            yield tmp_path / "snap.png"

    assert [frame.image.max() for frame, _ in model.stream(snapshots(), parallel=True)] == list(range(40))


def test_a_long_folder_goes_to_the_workers_however_large_their_batches(model, tmp_path, conversions, monkeypatch):
    for number in range(40):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.zeros((32, 32, 3), np.uint8))
    monkeypatch.setattr(Scheduler, "batch_size", 32)
    as_on_a_gpu = foveate.Model(model.spec, Scheduler(model.pipeline, capacity=4), model.target, model.options)
    assert len(list(as_on_a_gpu.stream(tmp_path))) == 40
    assert len(set(conversions)) > 1


@pytest.mark.parametrize("parallel", [False, True])
def test_a_failure_closes_the_video(model, video, monkeypatch, parallel):
    monkeypatch.setattr(type(model.pipeline), "run", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError) as kept_as_a_notebook_would:
        next(model.stream(video, parallel=parallel))
    assert video not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    assert kept_as_a_notebook_would.traceback


def test_a_frame_that_cannot_be_converted_costs_the_saved_video_only_that_frame(run, video, monkeypatch, tmp_path):
    def bgr(self, real=VideoImage.bgr):
        if round(self.planes.time * 10) == 15:
            raise foveate.InputError(self.source, "it is spoilt.")
        return real(self)

    monkeypatch.setattr(VideoImage, "bgr", bgr)
    run("predict", bundled_model(), video, "--imgsz", 160, "--save", "out", status=1)
    assert len(read_clip(tmp_path / "out" / "belt.mp4")) == 19


def test_names_are_the_specs(model):
    assert model.names == ("nut", "washer", "bolt")
