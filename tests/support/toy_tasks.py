"""Two tasks that the runtime doesn't have, written as a new file in `foveate/tasks` would write them."""

import operator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from foveate import Detections, ModelSpec, Preprocessing
from foveate.heads.decoded import extra_count
from foveate.heads.maps import BOXES, PREDICTIONS, SCORES
from foveate.ops.decoding import sigmoid
from foveate.results import Result
from foveate.results.columns import COLUMNS, Column
from foveate.sources.images import read_image
from foveate.spec import SPEC_KEY
from foveate.tasks import TASKS
from foveate.tasks.detect import Detect, survivors
from foveate.tasks.task import Task, no_lap

SHADE_SIZE = 32, 48
SHADE_CELL = 4
JOINT_COLOUR = 255, 0, 255

# Registers the tasks in another process, as the prelude of a `Server` or a `Watch`.
PRELUDE = f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
from support.toy_tasks import register
register()
"""


@dataclass(frozen=True, eq=False, repr=False)
class ShadeMap(Result):
    tensors: ClassVar = {"shade": ("FP32", [-1, -1])}

    values: np.ndarray
    bit_depth: int | None = None

    def __array__(self, dtype=None, copy=None):
        return self.values

    def summary(self):
        return f"mean shade {self.values.mean():.2f}"

    def to_dict(self):
        return {"shade": self.values.tolist()}

    def plot(self, image):
        picture = read_image(image, self.bit_depth).copy()
        picture[..., 2] = np.rint(255 * self.values)
        return picture

    def to_tensors(self):
        return {"shade": self.values}

    @classmethod
    def from_tensors(cls, tensors, names, size, columns):
        return cls(tensors["shade"].reshape(size))

    def rescaled(self, old, new):
        return self.replace(values=cv2.resize(self.values, new[::-1], interpolation=cv2.INTER_NEAREST))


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
    tensors: ClassVar = {"joints": ("FP32", [-1, 17, 3])}

    def shift(self, values, offsets, size):
        return values + np.pad(offsets, [(0, 0), (0, 1)])[:, None].astype(np.float32)

    def rescale(self, values, old, new):
        return values * np.float32([new[1] / old[1], new[0] / old[0], 1])

    def to_label(self, values, shapes, size, style):
        return [np.append(box, joints / (size[1], size[0], 1)) for box, joints in zip(shapes, values, strict=True)]

    def draw(self, values, canvas, colours):
        for x, y, _ in values.reshape(-1, 3).astype(int).tolist():
            cv2.circle(canvas.image, (x, y), 2, JOINT_COLOUR, cv2.FILLED)


def register(setitem=operator.setitem):
    """Put both tasks and the column in their tables. With `monkeypatch.setitem`, that lasts until the test ends."""
    for task in (SHADE, JOINTS):
        setitem(TASKS, task.name, task)
    setitem(COLUMNS, JointColumn.name, JointColumn())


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
