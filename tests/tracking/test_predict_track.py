import json
from collections import defaultdict

import cv2
import numpy as np
import pytest

from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import clip
from support.clips import write_clip


@pytest.fixture(scope="module")
def scenes():
    return list(clip(2, 48, (216, 384)))[::4]


def predicted(run, *arguments):
    output = run("predict", bundled_model(), *arguments, "--json", "-", "--threads", "1").stdout
    return [json.loads(line)["detections"] for line in output.splitlines()]


def test_each_part_keeps_one_id_and_each_video_starts_afresh(run, tmp_path, scenes):
    videos = [write_clip(tmp_path / name, [scene.image for scene in scenes]) for name in ("a.mp4", "b.mp4")]
    frames = predicted(run, *videos, "--track")
    assert frames[: len(scenes)] == frames[len(scenes) :]
    ids = defaultdict(set)
    for scene, detections in zip(scenes, frames, strict=False):
        for found in detections:
            gaps = np.abs(scene.xyxy - found["box"]).max(axis=1)
            if gaps.min() < 4 and "mask" in found:
                ids[scene.part_ids[gaps.argmin()]].add(found["track_id"])
    assert len(ids) >= 15
    assert sum(map(len, ids.values())) == len(set.union(*ids.values())) == len(ids)


def test_a_track_goes_on_below_the_threshold(run, tmp_path, scenes):
    video = write_clip(tmp_path / "a.mp4", [scene.image for scene in scenes])
    frames = predicted(run, video, "--track", "--conf", "0.95")
    assert min(found["score"] for found in frames[0]) > 0.95
    assert min(found["score"] for detections in frames for found in detections) < 0.9


def test_stills_are_as_without_tracking(run, scenes):
    cv2.imwrite("a.png", scenes[0].image)
    assert predicted(run, "a.png", "--track", "--conf", "0.95") == predicted(run, "a.png", "--conf", "0.95")
