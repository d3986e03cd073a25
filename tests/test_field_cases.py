"""Field cases that run from an input file to an output file."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from foveate.demo.bundled import bundled_model
from support.clips import read_clip, write_clip

PREDICT = "predict", bundled_model(), "--imgsz", "160", "--threads", "1"


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_f27_sizes_labels_and_copies_of_a_turned_video_are_of_the_upright_frame(run, belt, degrees):
    upright = belt[:240, :400].copy()
    write_clip("upright.mp4", [upright])
    write_clip("turned.mp4", [np.rot90(upright, -degrees // 90).copy()], rotation=degrees)
    outputs = "--json", "-", "--save", "copies", "--save-txt", "labels", "--max-det", 1
    expected, turned = map(json.loads, run(*PREDICT, "upright.mp4", "turned.mp4", *outputs).stdout.splitlines())
    box = expected["detections"][0]["box"]
    assert (turned["width"], turned["height"]) == (400, 240)
    assert read_clip("copies/turned.mp4")[0].shape == upright.shape
    np.testing.assert_allclose(turned["detections"][0]["box"], box, atol=1)
    ring = np.loadtxt("labels/turned.mp4/000000.txt")[1:].reshape(-1, 2) * (400, 240)
    np.testing.assert_allclose([*ring.min(axis=0), *ring.max(axis=0)], box, atol=5)


def test_f28_awkward_names_are_read_and_written_and_never_taken_as_patterns(run, belt):
    image = belt[:240, :400].copy()
    for folder in map(Path, ("皮带 [12]", "皮带 1")):  # as a pattern, the first would match the second
        folder.mkdir()
        (folder / "零件 [a].png").write_bytes(cv2.imencode(".png", image)[1])
    write_clip("clip.mp4", [image])
    Path("clip.mp4").rename("皮带 [12]/录像 %d [a].mp4")
    run(*PREDICT, "皮带 [12]", "--json", "结果 [1].jsonl", "--save", "图 [1]", "--save-txt", "标签 [1]")
    records = [json.loads(line) for line in Path("结果 [1].jsonl").read_text().splitlines()]
    assert [record["source"] for record in records] == ["皮带 [12]/录像 %d [a].mp4", "皮带 [12]/零件 [a].png"]
    assert cv2.imdecode(np.fromfile("图 [1]/零件 [a].png", np.uint8), cv2.IMREAD_COLOR).shape == image.shape
    assert len(read_clip(Path("图 [1]/录像 %d [a].mp4").rename("copy.mp4"))) == 1
    assert Path("标签 [1]/零件 [a].txt").read_text().count("\n") == len(records[1]["detections"]) > 0
