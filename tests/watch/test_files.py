"""The command on video files, which need no server."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import cv2
import pytest

from foveate import ModelError, OutputError
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import NAMES
from foveate.pipelines.host import HostPipeline
from foveate.watch.outputs.pictures import Videos
from support.clips import read_clip, write_clip
from support.servers import free_port
from support.watching import read_lines, write_config


def test_f21_a_file_loses_no_frame_even_to_a_slow_output(run, stream, monkeypatch):
    write = Videos.write
    monkeypatch.setattr(Videos, "write", lambda clips, views: (time.sleep(0.5), write(clips, views)))
    watched = run("watch", bundled_model(), stream, "--track", "--fps", 1, "--json", "-", "--save", "video").stdout
    predicted = run("predict", bundled_model(), stream, "--track", "--threads", 1, "--json", "-").stdout
    for ours, theirs in zip(
        map(json.loads, watched.splitlines()), map(json.loads, predicted.splitlines()), strict=True
    ):
        assert ours.keys() - theirs.keys() == {"camera", "model"}
        assert (ours["source"], ours["frame"], ours["time"]) == (theirs["source"], theirs["frame"], theirs["time"])
        assert [it["track_id"] for it in ours["detections"]] == [it["track_id"] for it in theirs["detections"]]
    [video] = Path("video").iterdir()
    assert len(read_clip(video)) == 30


def test_a_job_over_files_keeps_all_that_it_and_earlier_jobs_wrote(run, tmp_path, stream):
    tiny = {"max_mb": 0.001, "max_days": 1e-9}
    outputs = {"json": tiny | {"path": "out.jsonl"}, "video": tiny | {"folder": "video"}}
    config = write_config(tmp_path, {"a": str(stream)}, outputs)
    for jobs in (1, 2):
        run("watch", "--config", config, "--imgsz", 96)
        assert [record["frame"] for record in read_lines(tmp_path / "out.jsonl")] == [*range(30)] * jobs
        assert [len(read_clip(video)) for video in (tmp_path / "video").iterdir()] == [30] * jobs


def test_a_job_that_has_ended_waits_for_its_slow_outputs(run, tmp_path, stream, monkeypatch):
    close = Videos.close
    monkeypatch.setattr("foveate.watch.watcher._STOP_WITHIN", 0)
    monkeypatch.setattr(Videos, "close", lambda clips: (time.sleep(0.3), close(clips), closed.append(time.time())))
    closed = []
    run("watch", "--config", write_config(tmp_path, {"a": str(stream)}, {"video": "video"}), "--imgsz", 96)
    assert closed[0] <= read_lines(tmp_path / "status.json")[0]["time"] + 0.001


def test_each_camera_has_its_own_settings(run, tmp_path, stream):
    left_half = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
    cameras = {"plain": {}, "tracked": {"track": True}, "masked": {"ignore": [left_half]}}
    run(
        "watch",
        "--config",
        write_config(tmp_path, {name: it | {"source": str(stream)} for name, it in cameras.items()}),
    )
    found = {name: [] for name in cameras}
    for record in read_lines(tmp_path / "out.jsonl"):
        found[record["camera"]] += record["detections"]
    assert min(it["score"] for it in found["plain"]) > 0.25  # though the tracker is given weaker ones
    assert ("track_id" in found["tracked"][0], "track_id" in found["plain"][0]) == (True, False)
    assert found["masked"] == [it for it in found["plain"] if it["box"][0] + it["box"][2] > 320] != []


def test_totals_are_true_and_outlast_a_restart(run, tmp_path, stream, scenes):
    first, last = (
        {part: box[::2].mean() for part, box in zip(it.part_ids, it.xyxy, strict=True)} for it in scenes[::29]
    )
    classes = dict(zip(scenes[0].part_ids, scenes[0].class_ids, strict=True))
    truth = Counter(
        NAMES[classes[part]] for part in first.keys() & last.keys() if first[part] < 0.34 * 320 < last[part]
    )
    lines = {"gate": {"start": [0.34, 1], "end": [0.34, 0]}}
    cameras = {"../belt": {"source": str(stream), "anchor": "centre", "lines": lines}}
    config = write_config(tmp_path, cameras, {"snapshots": "pictures"})
    for _ in range(2):
        assert f"gate: {truth.total()} forward" in run("watch", "--config", config).stderr
        assert read_lines(tmp_path / "status.json")[0]["cameras"]["../belt"]["totals"]["counts"] == {
            "gate": {"forward": truth, "backward": {}}
        }
    events = [record for record in read_lines(tmp_path / "out.jsonl") if "event" in record]
    assert len({event["id"] for event in events}) == len(events) == truth.total() > 0
    for event in events:
        assert Path(event["snapshot"]).parent == tmp_path / "pictures"
        assert cv2.imread(event["snapshot"]).shape == (180, 320, 3)


def test_skip_still_reuses_results_and_says_so(run, scenes):
    write_clip("still.mp4", [scenes[0].image] * 25 + [scenes[20].image] * 5)
    output = run("watch", bundled_model(), "still.mp4", "--skip-still", "--json", "-")
    records = [json.loads(line) for line in output.stdout.splitlines()]
    assert [record["frame"] for record in records if not record.get("reused")] == [0, 20, 25]  # 20 is the refresh
    assert records[19]["detections"] == records[0]["detections"] != records[25]["detections"]
    assert "30 frames, 27 reused" in output.stderr


def test_one_bad_source_touches_no_other(run, stream, scenes, monkeypatch):
    Path("broken.mp4").write_bytes(stream.read_bytes()[:300])
    write_clip("odd.mp4", [scene.image[:100] for scene in scenes[:5]])
    real = HostPipeline.run

    def fussy(pipeline, frames, options):
        if frames[0].shape[0] == 100:
            raise ModelError("It gave NaN.")
        return real(pipeline, frames, options)

    monkeypatch.setattr(HostPipeline, "run", fussy)
    output = run("watch", bundled_model(), "broken.mp4", "odd.mp4", stream, "--json", "-", status=1)
    assert [json.loads(line)["frame"] for line in output.stdout.splitlines()] == list(range(30))
    for message in ("Can't read broken.mp4", "It gave NaN.", "0 frames, 5 failed", "2 files could not be done"):
        assert message in output.stderr


def test_it_ends_when_its_only_reader_does(stream):
    never_ends = f"rtsp://127.0.0.1:{free_port()}/"
    command = [sys.executable, "-m", "foveate", "watch", bundled_model(), stream, never_ends, "--json", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, pipesize=4096) as watch:
        assert json.loads(watch.stdout.readline())["frame"] == 0
        watch.stdout.close()
        assert b"Traceback" not in watch.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "Give a MODEL and at least one SOURCE"),
        (["absent.mp4"], 2, "absent.mp4 is not a video file"),
        (["me:hunter2@127.0.0.1/live"], 2, "It is not a video file, a URL"),
        (["0", "--json", "clip.mp4"], 2, "Give it a .jsonl name"),
        (["0", "--json", bundled_model()], 2, "is also an input"),
        (["0", "--json", "."], 1, "it is a folder"),
        (["0", "--classes", "nutt"], 2, "Did you mean 'nut'?"),
        (["rtsp://me:hunter2@camera.invalid/", "--check"], 0, "All is in order: camera1 with conveyor-seg.onnx"),
    ],
)
def test_the_command_line(run, arguments, status, message):
    output = run("watch", bundled_model(), *arguments, status=status).output
    assert (message in output, "hunter2" in output) == (True, False)


def test_a_camera_in_the_models_place_shows_no_password(run):
    output = run("watch", "rtsp://me:hunter2@camera.invalid/a", "0", "--check", status=2).output
    assert ("comes before the cameras" in output, "hunter2" in output) == (True, False)


def test_no_file_of_the_users_is_replaced_or_aged_out(run, tmp_path, stream):
    (tmp_path / "video").mkdir()
    mine, recording = tmp_path / "mine.jsonl", tmp_path / "video" / "gate-20200101T000000.000000Z.mp4"
    mine.write_text('{"mine": 1}\n')
    recording.write_bytes(stream.read_bytes())
    for path in (mine, recording):
        os.utime(path, (0, 0))
    assert "holds something else" in run("watch", bundled_model(), stream, "--json", mine, status=1).stderr
    assert "holds an input" in run("watch", bundled_model(), recording, "--save", "video", status=2).stderr
    run("watch", bundled_model(), stream, "--save", "video")  # as camera1, which is not the gate
    for status in ("cameras.yaml", "out.jsonl"):
        run("watch", "--config", write_config(tmp_path, {"a": str(stream)}, {"status": status}), status=2)
    assert (mine.read_text(), recording.exists()) == ('{"mine": 1}\n', True)
    config = write_config(tmp_path, {"a": str(stream)}, {"status": "mine.jsonl"})
    assert "not an earlier result" in run("watch", "--config", config, status=2).stderr


def test_the_last_status_tells_how_the_outputs_ended(run, tmp_path, stream, monkeypatch):
    def fail(clips):
        time.sleep(0.2)
        raise OutputError("The disk is full.")

    monkeypatch.setattr(Videos, "write", lambda clips, views: None)
    monkeypatch.setattr(Videos, "close", fail)
    run("watch", "--config", write_config(tmp_path, {"a": str(stream)}, {"video": "video"}), "--imgsz", 96)
    [status] = read_lines(tmp_path / "status.json")
    assert status["outputs"]["video"] == {"error": "The disk is full.", "waiting": 0, "dropped": 0}
