"""Each parser, with good inputs to start from. Whatever it is given, it may raise only our own errors."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from foveate.datasets import open_data
from foveate.engines.file import Header, Platform, pack, unpack
from foveate.errors import FoveateError
from foveate.graph.describe import describe, stated_size
from foveate.graph.specialise import specialise
from foveate.options import Options
from foveate.spec import HeadLayout, ModelSpec
from foveate.triton import wire
from foveate.watch.config_file import read_config

SPEC = ModelSpec("segment", ("nut", "bolt"), (64, 64), "yolov8")
SHAPES = [(1, 10, 84), (1, 4, 16, 16)]
HEADER = Header(SPEC, HeadLayout((8, 16, 32), 2, 4, 16), "fp16", Platform("TensorRT 10", "Orin", "sm_87", 8, "Linux"))

CONFIG = b"""\
model: {path: "seg.onnx", imgsz: 640x384, classes: [nut], class_conf: {nut: 0.5}}
reset_at: 22:30
defaults: {fps: 5}
cameras:
  gate: &gate
    source: rtsp://me:secret@[::1]:554/live?a=b
    zones: {bay: {points: [[0, 0], [1, 0], [.5, 1]], classes: nut}}
    lines: {door: {start: [0, 0], end: [1, 1]}}
  usb: {<<: *gate, source: 0}
outputs:
  json: ~/results.jsonl
  mqtt: {url: "mqtt://broker:1883", topic: a/b}
  webhook: {url: "https://example.org/a", headers: {Key: "${HOME}"}}
"""
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 4, "height": 3}],
    "categories": [{"id": 1, "name": "nut"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [0, 0, 2.5, 2], "area": 4, "iscrowd": 0, "segmentation": shape}
        for shape in ([[0, 0, 2, 0, 2, 2]], {"size": [3, 4], "counts": [2, 4, 6]}, {"size": [3, 4], "counts": "246"})
    ],
}


class Target(NamedTuple):
    parse: Callable  # is given the bytes, and a folder to write in
    seeds: list[bytes]


def attempt(target, data, folder):
    with suppress(FoveateError):
        target.parse(data, folder)


def small_classifier():
    """Of 8x8 pictures, in two classes."""
    nodes = [
        helper.make_node("Conv", ["images", "weights"], ["maps"], pads=[1, 1, 1, 1]),
        helper.make_node("GlobalAveragePool", ["maps"], ["means"]),
        helper.make_node("Flatten", ["means"], ["logits"]),
    ]
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 8, 8])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)
    weights = numpy_helper.from_array(np.ones((2, 3, 1, 1), np.float32), "weights")
    graph = helper.make_graph(nodes, "small", [images], [logits], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"names": "['a', 'b']"})
    return model


def _spec(data, _):
    spec = ModelSpec.from_json(data.decode(errors="replace"))
    assert ModelSpec.from_json(spec.to_json()) == spec
    Options.of(spec), "".join(spec.names).encode()


def _stock_metadata(data, _):
    metadata = dict(line.partition("=")[::2] for line in data.decode(errors="replace").split("\n"))
    describe(metadata, SHAPES, stated_size(metadata))


def _engine(data, _):
    """The length is put right, or nearly every change would be refused for that alone."""
    unpack(data)
    unpack(len(data[4:-4]).to_bytes(4, "little") + data[4:])


def _data_file(name):
    def parse(data, folder):
        (pictures := folder / "set").mkdir(exist_ok=True)
        for file, content in {"a.png": b"", "a.txt": b"", name: data}.items():
            (pictures / file).write_bytes(content)
        found = open_data(pictures if name.endswith(".txt") else pictures / name, SPEC)
        found.fingerprint()
        if found.bad:
            raise found.bad[0]

    return parse


def _config(data, folder):
    (folder / "cameras.yaml").write_bytes(data)
    read_config(folder / "cameras.yaml")


def _triton_request(data, _):
    with suppress(*wire.UNREADABLE):
        wire.read_options(wire.read_header(np.array([data], object))["options"], Options.of(SPEC), SPEC)


TARGETS = {
    "spec": Target(_spec, [SPEC.to_json().encode()]),
    "metadata": Target(
        _stock_metadata, [b"names={0: 'a', 1: 'b'}\ntask=segment\nstride=32\nimgsz=[64, 64]\nend2end=0"]
    ),
    "onnx": Target(lambda data, _: specialise(data), [small_classifier().SerializeToString()]),
    "engine": Target(_engine, [pack(HEADER, b"plan"), pack(HEADER, b"plan").replace(b"header_crc32", b"header_crc__")]),
    "labels": Target(_data_file("a.txt"), [b"0 0.5 0.5 0.2 1e-1\r\n1 0 0 1 0 1 1 # a polygon\n"]),
    "classes.txt": Target(_data_file("classes.txt"), [b"nut\r\nbolt\n"]),
    "data.yaml": Target(_data_file("data.yaml"), [b'path: "."\nval: [., ../set]\nnc: 2\nnames: {0: &a nut, 1: *a}\n']),
    "coco": Target(_data_file("coco.json"), [json.dumps(COCO).encode()]),
    "config": Target(_config, [CONFIG]),
    "triton": Target(_triton_request, [b'{"version": 1, "options": {"classes": [1], "class_conf": [[0, 0.5]]}}']),
}
