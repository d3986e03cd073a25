"""What the client and the backend say to each other: a JSON header and named tensors, as docs/triton.md lists them.

Tensors are without their batch axis here. What can't be read raises one of `UNREADABLE`.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, TypeAlias

import numpy as np

from foveate.arrays import Array, Size
from foveate.errors import ModelError, OptionError
from foveate.options import Options
from foveate.results import Classification, Detections, Result
from foveate.results.columns import COLUMNS
from foveate.results.detections import columns_of
from foveate.spec import ModelSpec, frozen
from foveate.tasks import task_of

VERSION = 1
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

Header: TypeAlias = dict[str, Any]
Tensors: TypeAlias = dict[str, Array]

# By name: KServe's type, and the shape.
INPUTS = {"request": ("BYTES", [1]), "image": ("UINT8", [-1, -1, 3])}
OUTPUTS = {
    "reply": ("BYTES", [1]),
    "probs": ("FP32", [-1]),
    "xyxy": ("FP32", [-1, 4]),
    "scores": ("FP32", [-1]),
    "class_ids": ("INT64", [-1]),
    **{name: layout for column in COLUMNS.values() for name, layout in column.tensors.items()},
}


def write_header(header: Header) -> Array:
    return np.array([json.dumps({"version": VERSION, **header}).encode()], object)


def read_header(tensor: Array) -> Header:
    header: Header = json.loads(tensor.item())
    if header["version"] != VERSION:
        raise ModelError(
            f"A message has format {header['version']!r}, and the foveate that got it reads format {VERSION}. "
            "Install the same version on the server and on its clients."
        )
    return header


def meaning(spec: ModelSpec) -> str:
    """Return a hash of how a model's results are read. Models that share it can stand in for each other."""
    return hashlib.sha256(json.dumps([spec.task, spec.names]).encode()).hexdigest()[:16]


def checksum(tensors: Tensors) -> int:
    """Return the CRC-32 of the tensors, in the order of their names."""
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].tobytes(), total)
    return total


def read_options(fields: Mapping[str, Any], defaults: Options, spec: ModelSpec) -> Options:
    """Read any of the fields of `asdict(options)`, and check them as a call's are.

    class_conf comes in pairs, since JSON's keys are text.
    """
    if not isinstance(fields, dict):
        raise OptionError(f'options must be like {{"conf": 0.5}}, not {fields!r}.')
    known = asdict(defaults)
    changes = {name: value for name, value in frozen(fields).items() if name not in known or value != known[name]}
    if isinstance(changes.get("class_conf"), tuple):
        changes["class_conf"] = dict(changes["class_conf"])
    overrides: Any = changes
    return (replace(defaults, classes=None) if "classes" in changes else defaults).updated(overrides, spec)


def write_result(result: Result) -> Tensors:
    """Return the tensors that carry a result."""
    if isinstance(result, Classification):
        return {"probs": np.asarray(result.probs, np.float32)}
    tensors: Tensors = {"xyxy": result.xyxy, "scores": result.scores, "class_ids": result.class_ids}
    for column, values in columns_of(result):
        tensors |= column.to_tensors(values)
    return tensors


def read_result(tensors: Tensors, spec: ModelSpec, size: Size) -> Result:
    """Undo `write_result`, for a picture of `size`."""
    task = task_of(spec)
    if task.result is Classification:
        return Classification(tensors["probs"].reshape(len(spec.names)), spec.names)
    columns = {name: COLUMNS[name].from_tensors(tensors, size) for name in task.columns}
    found = Detections(tensors["xyxy"], tensors["scores"], tensors["class_ids"], names=spec.names, **columns)
    if ((found.class_ids < 0) | (found.class_ids >= len(spec.names))).any():
        raise ValueError("a class id is out of range")
    return found
