"""Two tasks that the runtime doesn't have, written as a new file in `foveate/tasks` would write them."""

from dataclasses import dataclass

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from foveate import Detections, ModelSpec, Preprocessing
from foveate.heads.decoded import extra_count
from foveate.heads.maps import BOXES, PREDICTIONS, SCORES
from foveate.ops.decoding import sigmoid
from foveate.results.columns import COLUMNS, Column
from foveate.spec import SPEC_KEY
from foveate.tasks import TASKS
from foveate.tasks.detect import Detect, survivors
from foveate.tasks.task import Task, no_lap

SHADE_SIZE = 32, 48
SHADE_CELL = 4


@dataclass(frozen=True)
class ShadeMap:
    values: np.ndarray

    def __array__(self, dtype=None, copy=None):
        return self.values


class Shade(Task):
    """A map of the whole picture at its own size, as depth is."""

    def fits(self, layout, classes, shapes):
        return shapes[0][1] == 1

    def read(self, spec, head, outputs, lazy):
        return outputs[PREDICTIONS][0]

    def finish(self, values, fit, spec, options, lap=no_lap):
        return ShadeMap(cv2.resize(values, fit.source[::-1], interpolation=cv2.INTER_NEAREST))


SHADE = Shade(
    name="shade",
    noun="light meter",
    result=ShadeMap,
    layouts=("map",),
    resizes=("stretch",),
    default_size=SHADE_SIZE,
    outputs={PREDICTIONS: 4},
)


class Joints(Detect):
    """Objects with points of x, y and score, as Ultralytics' pose models give."""

    stock_layouts = Task.stock_layouts

    def fits(self, layout, classes, shapes):
        return extra_count(layout, classes, shapes[0]) == 17 * 3

    def decode_extras(self, raw, rows, columns, stride):
        points = raw.reshape(len(raw), -1, 3)
        places = (2 * points[..., :2] + np.stack([columns, rows], axis=1)[:, None]) * stride
        return np.concatenate([places, sigmoid(points[..., 2:])], axis=2).reshape(raw.shape)

    def finish(self, heads, fit, spec, options, lap=no_lap):
        kept = survivors(heads, spec, options, lap)
        joints = heads.extras(kept.cells).reshape(-1, 17, 3)
        joints[..., :2] = (joints[..., :2] - fit.offset) / fit.gain
        return Detections(fit.to_source(kept.boxes), kept.scores, kept.class_ids, names=spec.names, joints=joints)


JOINTS = Joints(
    name="pose",
    noun="pose model",
    result=Detections,
    layouts=("yolov8",),
    resizes=("letterbox",),
    finds_objects=True,
    camera_shaped=True,
    default_size=(640, 640),
    outputs={PREDICTIONS: 3},
    roles=(BOXES, SCORES, "joints"),
    columns=("joints",),
)


class JointColumn(Column):
    name = "joints"


def register(monkeypatch):
    """Put both tasks and the column in their tables, until the test ends."""
    for task in (SHADE, JOINTS):
        monkeypatch.setitem(TASKS, task.name, task)
    monkeypatch.setitem(COLUMNS, JointColumn.name, JointColumn())


def save_shade_model(path, with_spec=True):
    """Write a network that gives the mean of each square of pixels, from 0 to 1."""
    weights = np.full((1, 3, SHADE_CELL, SHADE_CELL), 1 / (3 * SHADE_CELL**2), np.float32)
    graph = helper.make_graph(
        [helper.make_node("Conv", ["input", "weights"], ["output"], strides=[SHADE_CELL] * 2)],
        "shade",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, *SHADE_SIZE])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", 1, "rows", "columns"])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    if with_spec:
        spec = ModelSpec("shade", ("light",), SHADE_SIZE, "map", 1, Preprocessing("stretch"))
        helper.set_model_props(model, {SPEC_KEY: spec.to_json()})
    onnx.save(model, path)
    return path


def shade_case(seed=0):
    """Return a picture of the network's size, and the map that it should give."""
    image = np.random.default_rng(seed).integers(0, 256, (*SHADE_SIZE, 3), np.uint8)
    means = image.reshape(-1, SHADE_CELL, SHADE_SIZE[1] // SHADE_CELL, SHADE_CELL, 3).mean(axis=(1, 3, 4)) / 255
    return image, np.kron(means, np.ones((SHADE_CELL, SHADE_CELL)))
