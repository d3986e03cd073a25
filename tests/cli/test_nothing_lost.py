"""No output takes the place of an input or of another output, and a run that ends badly leaves whole files."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pytest

import foveate
from foveate import files
from foveate.demo.bundled import bundled_model
from foveate.sinks import video
from support.clips import read_clip, write_clip
from support.datasets import write_data_set
from support.needs import needs_torch

SMALL = "--imgsz", "96", "--threads", "1"


@pytest.fixture(scope="module")
def originals(tmp_path_factory, belt):
    folder = tmp_path_factory.mktemp("originals")
    write_data_set(folder / "data", 2)
    shutil.copy(bundled_model(), folder / "model.onnx")
    write_clip(folder / "conveyor.mp4", [np.roll(belt, 8 * step, axis=1)[:96, :96].copy() for step in range(30)])
    (folder / "names.txt").write_text("nut\nwasher\nbolt\n")
    return folder


@pytest.fixture
def here(run, originals, tmp_path):
    """A model, a data set and a video in the working folder, and other names for them."""
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    os.link("data/images/val/0001.png", "hard.jsonl")
    os.link("model.onnx", "hard.json")
    Path("soft.jsonl").symlink_to("data/images/val/0001.png")
    Path("soft.pt").symlink_to("model.onnx")
    Path("data/labels").rename("store")
    Path("data/labels").symlink_to("../store")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def disk_full_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with patch("sys.dont_write_bytecode", True):  # or a module first imported now would be cached cut short
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict model.onnx data --json hard.jsonl", "not an earlier result"),
        ("predict model.onnx data --json soft.jsonl", "not an earlier result"),
        ("predict model.onnx data --json data/coco.json", "not an earlier result"),
        ("predict model.onnx data --json data/../hard.json", "also an input"),
        ("predict model.onnx data --json out/0001.txt --save-txt ./out", "replaced by a label file"),
        ("predict model.onnx data --save out --save-crops data/../out", "a crop could replace"),
        ("predict model.onnx data/images/val --save-txt data/labels/val", "data set's own labels"),
        ("predict model.onnx data/images --save-txt store", "data set's own labels"),
        ("predict model.onnx data/images --save-txt store --json new.jsonl --resume", "data set's own labels"),
        ("val model.onnx data --save-txt store/val", "also an input"),
        ("val model.onnx data --json hard.json", "also an input"),
        ("val model.onnx data --json soft.jsonl", "not an earlier result"),
        ("val model.onnx data --names names.txt --json names.txt", "part of a data set"),
        ("val model.onnx data --json out/index.html --report out", "name the same file"),
        ("val model.onnx data --json a.json --save-json ./a.json", "name the same file"),
        ("compare model.onnx model.onnx data --json hard.jsonl", "not an earlier result"),
        ("quantize soft.pt --calib data -o model.onnx", "would replace the float model"),
        ("demo --save .", "not from an earlier demo"),
    ],
)
def test_no_output_replaces_an_input_or_another_output(run, here, command, message):
    before = contents(here)
    assert message in run(*command.split(), *SMALL, status=2).stderr
    assert contents(here) == before


def test_evaluate_does_not_save_over_its_model(here):
    with pytest.raises(foveate.OptionError, match="not an earlier result"):
        foveate.evaluate("model.onnx", "data", imgsz=96, save_json="model.onnx")


def test_export_does_not_save_over_its_checkpoint(run, here):
    needs_torch()
    assert "also an input" in run("export", "soft.pt", "-o", "model.onnx", status=2).stderr


def test_a_video_and_its_labels_can_share_a_folder(run, here):
    for _ in range(2):
        run("predict", "model.onnx", "conveyor.mp4", "--save", "out", "--save-txt", "out", *SMALL)
    assert len(read_clip("out/conveyor.mp4")) == len(list(Path("out/conveyor-2.mp4").glob("*.txt"))) == 30


def test_a_video_is_not_written_through_a_link(run, here):
    Path("out").mkdir()
    os.link("names.txt", "out/conveyor.mp4")
    run("predict", "model.onnx", "conveyor.mp4", "--save", "out", *SMALL)
    assert Path("names.txt").read_text() == "nut\nwasher\nbolt\n"


def test_a_pipe_is_written_to_and_not_replaced(run, here):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        run("val", "model.onnx", "data", "--json", "pipe", *SMALL)
        assert Path("pipe").is_fifo()
        assert "box" in json.loads(reader.read())


@pytest.mark.parametrize(
    "command",
    [
        "triton model.onnx -o repository",
        "val model.onnx data --json earlier.json",
        "val model.onnx data --save-json earlier.json",
        "compare model.onnx model.onnx data --json earlier.json",
    ],
)
def test_a_full_disk_leaves_what_was_there(run, here, command):
    Path("earlier.json").write_text('{\n "version": 1\n}\n')
    before = contents(here)
    with disk_full_at(600):
        assert "File too large" in run(*command.split(), *SMALL, status=1).stderr
    assert contents(here) == before
    assert not Path("repository/model").exists()  # with no version in it, Triton would not start


def test_a_full_disk_leaves_only_whole_json_lines(run, here):
    with disk_full_at(1000):
        run("predict", "model.onnx", "conveyor.mp4", "--json", "found.jsonl", *SMALL, status=1)
    frames = [json.loads(line)["frame"] for line in Path("found.jsonl").read_text().splitlines()]
    assert frames == list(range(len(frames))) != []


def write_video(path):
    with video.VideoWriter(path, fps=5) as writer:
        for index in range(20):
            writer.write(np.full((48, 64, 3), 4 * index, np.uint8), index / 5)


def test_a_video_plays_wherever_the_disk_filled(tmp_path):
    write_video(path := tmp_path / "clip.mp4")
    whole, counts = path.stat().st_size, []
    for size in range(2000, whole + 50, 50):
        with disk_full_at(size), suppress(foveate.OutputError):
            write_video(path)
        with av.open(str(path)) as container:
            counts.append(len(list(container.decode(video=0))))
    assert counts == sorted(counts)
    assert 0 < counts[0] < counts[-2] < counts[-1] == 20


def test_ctrl_c_while_ffmpeg_writes_is_not_lost(tmp_path, monkeypatch):
    write, calls = video._StagedFile.write, iter(range(1000))

    def interrupted(file, data):
        if next(calls) == 4:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return write(file, data)

    monkeypatch.setattr(video._StagedFile, "write", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "clip.mp4")
    signal.signal(signal.SIGINT, before)
    assert 0 < len(read_clip(tmp_path / "clip.mp4")) < 20


def test_after_kill_9_the_video_lacks_less_than_a_second(here):
    write_clip("long.mp4", read_clip("conveyor.mp4") * 30)
    command = [sys.executable, "-m", "foveate", "predict", "model.onnx", "long.mp4", "--save", "out", "--json", "-"]
    with subprocess.Popen([*command, *SMALL], stdout=subprocess.PIPE, pipesize=4096) as process:
        lines = [process.stdout.readline() for _ in range(15)]
        process.kill()
        lines += process.stdout.readlines()
    assert process.returncode == -9
    assert len(read_clip("out/long.mp4")) >= len(lines) - 6


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("--help >/dev/full", 1),
        ("predict model.onnx conveyor.mp4 --imgsz 96 --json - >/dev/full", 1),
        ("predict model.onnx conveyor.mp4 --imgsz 96 --json found.jsonl >&-", 0),
    ],
)
def test_standard_output_that_fails_gives_no_traceback(here, monkeypatch, command, status):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = subprocess.run(["sh", "-c", f'"$0" -m foveate {command}', sys.executable], stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("No space left"), "Traceback" in done.stderr) == (status, status, False)


def test_a_model_is_on_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, path.exists())))
    files.save(path := tmp_path / "model.onnx", b"weights")
    assert synced == [(7, False)]


def test_only_old_drafts_of_ours_are_cleared_away(tmp_path):
    old, recent, theirs = files.draft_in(tmp_path), files.draft_in(tmp_path), tmp_path / ".download.part"
    for path in (old, recent, theirs):
        path.touch()
        os.utime(path, None if path == recent else (0, 0))
    files.save(tmp_path / "model.onnx", b"weights")
    assert set(tmp_path.iterdir()) == {recent, theirs, tmp_path / "model.onnx"}
