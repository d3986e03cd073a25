"""What the YOLO families share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch import nn

from foveate.arrays import Size
from foveate.errors import ExportError
from foveate.ops.preparing import as_grey
from foveate.options import network_size
from foveate_export.source import Source

_SETTINGS = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLOv5_AUTOINSTALL": "false"}


@contextmanager
def guest_imports() -> Iterator[None]:
    """Import training code offline, with its installer off, and undo its changes to OpenCV and numpy."""
    os.environ.update(_SETTINGS)
    threads = cv2.getNumThreads()
    try:
        with np.printoptions():
            yield
    finally:
        cv2.setNumThreads(threads)


def class_names(names: Mapping[int, Any] | Sequence[Any]) -> tuple[str, ...]:
    """Return the names in the order of their ids, from a list or from a mapping by id."""
    return tuple(str(names[key]) for key in sorted(names)) if isinstance(names, Mapping) else tuple(map(str, names))


def unsupported_head(path: Path, head: nn.Module) -> ExportError:
    """Return the error for a checkpoint whose last layer is of a kind that foveate doesn't run."""
    kind = type(head).__name__
    article = "an" if kind[0] in "AEIOU" else "a"
    return ExportError(f"{path} has {article} {kind} head; foveate runs detect, segment and classify models.")


def stride_and_size(head: Any, imgsz: int | Size | None) -> tuple[int, Size]:
    """Return a detector's largest stride, and its input size in multiples of that."""
    stride = max(int(head.stride.max()), 32)
    return stride, network_size(imgsz or 640, stride)


def split_in_one_node(model: nn.Module) -> None:
    """Make blocks use `forward_split`, which traces to one Split. Their usual `chunk` gives arithmetic on shapes."""
    for layer in model.modules():
        if hasattr(layer, "forward_split"):
            vars(layer)["forward"] = layer.forward_split


def for_its_channels(source: Source, path: Path) -> Source:
    """Return the source as it is if its network takes colour, or turning pictures grey if it takes one channel."""
    name, first = next((name, layer) for name, layer in source.original.named_modules() if isinstance(layer, nn.Conv2d))
    block = source.original.get_submodule(name.removesuffix(".conv.conv"))
    channels = first.in_channels // (4 if type(block).__name__ == "Focus" else 1)  # that layer stacks four pixels
    if channels == 3:
        return source
    if channels != 1:
        raise ExportError(f"{path} takes {channels}-channel pictures, and foveate runs colour and one-channel models.")
    spec = replace(source.spec, preprocessing=source.spec.preprocessing.in_grey())
    return replace(source, spec=spec, prepare=lambda image: source.prepare(np.dstack([as_grey(image)] * 3))[:1])
