"""A column that only this file knows of goes wherever masks and track ids go."""

import json
import pickle
import runpy
from dataclasses import replace
from fractions import Fraction
from typing import ClassVar

import cv2
import numpy as np
import pytest

import foveate.tasks
from foveate import Detections, Frame, ModelSpec, OptionError
from foveate.options import Options
from foveate.pipelines.tiled import TiledPipeline
from foveate.pipelines.true_shape import as_stored
from foveate.results import ClassScore
from foveate.results.columns import COLUMNS, Column
from foveate.triton import wire

WHITE = (255, 255, 255)


class Tips(Column):
    """The x and y of each object's rightmost pixel."""

    name = "tips"
    tensors: ClassVar = {"tips": ("FP32", [-1, 2])}

    def convert(self, values):
        return np.asarray(values, np.float32).reshape(-1, 2)

    def shift(self, values, offsets, size):
        return values + offsets

    def rescale(self, values, old, new):
        return values * np.divide(new, old)[::-1]

    def join(self, values, groups):
        return [max(values[group].tolist()) for group in groups]

    def draw(self, values, canvas, colours):
        for x, y in values.astype(int).tolist():
            cv2.circle(canvas.image, (x, y), 3, WHITE, cv2.FILLED)

    def caption(self, values, captions):
        return [f"{caption} to {x:.0f}" for caption, (x, _) in zip(captions, values, strict=True)]


@pytest.fixture
def found(monkeypatch):
    monkeypatch.setitem(COLUMNS, "tips", Tips())
    return Detections([[10, 40, 50, 80], [160, 40, 200, 80]], [0.5, 0.25], [0, 1], tips=[[30, 60], [180, 70]])


def test_it_is_checked_sliced_replaced_and_pickled(found):
    assert found[[1, 0]].tips.tolist() == [[180, 70], [30, 60]]
    assert found[found.scores > 0.3].tips.tolist() == [[30, 60]]
    assert pickle.loads(pickle.dumps(found.replace(track_ids=[4, 5]))).tips.tolist() == [[30, 60], [180, 70]]
    with pytest.raises(OptionError, match="2 tips, not 1"):
        found.replace(tips=[[1, 2]])


def test_it_is_written_as_json(found):
    rows = json.loads(json.dumps(found.to_dict()))["detections"]
    assert [row["tips"] for row in rows] == [[30, 60], [180, 70]]
    assert "tips" not in found.replace(tips=None).to_dict()["detections"][0]


class TipFinder:
    """A perfect model of painted pictures, in which each shade is an object. It sees nothing in a large picture."""

    batch_size = 1
    pins_frames = False

    def stage(self, frame):
        return frame

    def run(self, frames, options, lap):
        return [self.find(frame * (max(frame.shape) <= 200)) for frame in frames]

    def find(self, image):
        shades = np.setdiff1d(image, [0])
        pixels = [np.argwhere(image == shade)[:, ::-1] for shade in shades]
        boxes = [[*points.min(axis=0), *points.max(axis=0) + 1] for points in pixels]
        return Detections(boxes, 1 / shades, np.zeros(len(shades)), tips=[max(points.tolist()) for points in pixels])


@pytest.mark.usefixtures("found")
def test_it_is_moved_out_of_its_tile_and_joined_across_a_seam():
    image = np.zeros((360, 520), np.uint8)
    image[50:90, 100:260] = 1
    image[300:320, 450:470] = 2
    [found] = TiledPipeline(TipFinder(), 200).run([image], Options(0.25, 0.7, 300))
    assert found.xyxy.tolist() == [[100, 50, 260, 90], [450, 300, 470, 320]]
    assert found.tips.tolist() == [[259, 89], [469, 319]]


def test_it_is_moved_to_a_frame_s_stored_pixels(found):
    frame = Frame(np.zeros((100, 120, 3), np.uint8), "", pixel_aspect=Fraction(2))
    assert as_stored(frame, found).tips.tolist() == [[15, 60], [90, 70]]


def test_it_is_sent_over_the_wire(found, monkeypatch):
    spec = ModelSpec("detect", ("nut", "bolt"), (32, 32), "yolov8")
    task = replace(foveate.tasks.task_of(spec), columns=("tips",))
    monkeypatch.setattr(wire, "task_of", lambda _: task)
    declared = runpy.run_path(wire.__file__)["OUTPUTS"]  # as it is when the column is there from the start
    assert declared == wire.OUTPUTS | {"tips": ("FP32", [-1, 2])}
    tensors = wire.write_result(found)
    assert set(tensors) == {"xyxy", "scores", "class_ids", "tips"}
    assert wire.read_result(tensors, spec, (100, 240)).tips.tolist() == [[30, 60], [180, 70]]


def test_it_is_drawn_and_captioned(found):
    image = np.zeros((100, 340, 3), np.uint8)
    expected = found.replace(tips=None).plot(image, captions=["0 0.50 to 30", "1 0.25 to 180"])
    for centre in (30, 60), (180, 70):
        cv2.circle(expected, centre, 3, WHITE, cv2.FILLED)
    np.testing.assert_array_equal(found.plot(image), expected)


def test_the_wire_s_outputs_stay_as_clients_know_them():
    assert list(wire.OUTPUTS.items()) == [
        ("reply", ("BYTES", [1])),
        ("probs", ("FP32", [-1])),
        ("xyxy", ("FP32", [-1, 4])),
        ("scores", ("FP32", [-1])),
        ("class_ids", ("INT64", [-1])),
        ("mask_boxes", ("INT64", [-1, 4])),
        ("mask_bits", ("UINT8", [-1])),
        ("tracing_boxes", ("FP64", [-1, 5])),
        ("tracing_bits", ("UINT8", [-1])),
    ]


@pytest.mark.parametrize("recipe", [{}, {"mask_recipe": "yolov5"}])
def test_masks_come_off_the_wire_as_they_went_on(bundled, belt, recipe):
    sent = bundled(belt, **recipe)
    got = wire.read_result(wire.write_result(sent), bundled.spec, belt.shape[:2])
    assert got.to_dict() == sent.to_dict()
    assert [ring.tolist() for ring in got.masks.outlines()] == [ring.tolist() for ring in sent.masks.outlines()]


def test_the_constructor_takes_its_arguments_by_position():
    top = [[ClassScore(1, "red", 0.5)]]
    found = Detections([[0, 0, 1, 1]], [0.5], [0], None, ("car",), top, [7], 12, frozenset({3}))[:1]
    assert (found.masks, found.names, found.top) == (None, ("car",), top)
    assert (found.track_ids.tolist(), found.bit_depth, found.hidden_ids) == ([7], 12, {3})
    assert list(found.to_dict()["detections"][0]) == ["box", "score", "class_id", "class", "track_id", "top"]


def test_a_misspelt_field_is_refused():
    with pytest.raises(TypeError, match="no field 'mask'"):
        Detections([], [], []).replace(mask=None)
