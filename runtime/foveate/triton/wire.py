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
from foveate.results import Result
from foveate.results.columns import COLUMNS
from foveate.results.result import Tensors as Tensors
from foveate.spec import ModelSpec, frozen
from foveate.tasks import TASKS, task_of

VERSION = 1
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

Header: TypeAlias = dict[str, Any]

_TASKS = sorted(TASKS.values(), key=lambda task: task.finds_objects)  # so that objects' tensors stand by their columns'

# By name: KServe's type, and the shape.
INPUTS = {"request": ("BYTES", [1]), "image": ("UINT8", [-1, -1, 3])}
OUTPUTS = {
    "reply": ("BYTES", [1]),
    **{name: layout for task in _TASKS for name, layout in task.result.tensors.items()},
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
    return result.to_tensors()


def read_result(tensors: Tensors, spec: ModelSpec, size: Size) -> Result:
    """Undo `write_result`, for a picture of `size`."""
    task = task_of(spec)
    return task.result.from_tensors(tensors, spec.names, size, task.columns)
