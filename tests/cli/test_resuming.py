"""`--resume` adds only to the results of the same model and options."""

import shutil
from pathlib import Path

import cv2
import pytest

from foveate.demo.bundled import bundled_model

JOB = "in", "--imgsz", 96, "--json", "found.jsonl"


@pytest.fixture
def begun(run, belt):
    """The JSON file of a job that has one more photo to do."""
    Path("in").mkdir()
    cv2.imwrite("in/a.jpg", belt)
    run("predict", bundled_model(), *JOB)
    cv2.imwrite("in/b.jpg", belt)
    return Path("found.jsonl")


@pytest.mark.parametrize("change", ["--conf 0.6", "--classes nut", "--imgsz 128", "--tile 600", "--track"])
def test_other_options_are_refused_until_the_job_is_begun_again(run, begun, change):
    before = begun.read_bytes()
    command = "predict", bundled_model(), *JOB, *change.split()
    assert f" {change.split()[0]}. Resume with the same" in run(*command, "--resume", status=2).stderr
    assert begun.read_bytes() == before
    run(*command)
    assert "nothing left to do" in run(*command, "--resume").stderr


def test_another_model_is_refused(run, begun, renamed):
    assert "another model." in run("predict", renamed('"bolt"', '"screw"'), *JOB, "--resume", status=2).stderr


def test_a_copy_of_the_model_on_other_threads_carries_on(run, begun, bundled):
    copy = shutil.copy(bundled_model(), "copy.onnx")
    run("predict", copy, *JOB, "--resume", "--threads", 1, "--conf", bundled.options.conf)
    assert begun.read_text().count("\n") == 2
