"""Telling the kernels where a picture lies, and how the network's outputs are laid out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from foveate.arrays import Array
from foveate.backends.engine import Tensor
from foveate.cuda.job import MAX_LEVELS, Axis, BoxForm, Level, Map
from foveate.errors import ModelError
from foveate.heads.decoded import row_length
from foveate.heads.maps import BOXES, COEFFICIENTS, PREDICTIONS, PROTOTYPES, SCORES
from foveate.ops.crops import antialiased_layout, centre_square
from foveate.ops.fitting import Fit
from foveate.ops.prototypes import Sampling
from foveate.sources.device_images import DeviceImage
from foveate.spec import HeadLayout, ModelSpec, Preprocessing


@dataclass(frozen=True)
class DeviceOutput:
    """One picture's share of an output, on the GPU."""

    address: int
    tensor: Tensor  # without the batch axis

    def map(self, first_channel: int = 0, channels_last: bool = False) -> Map:
        """Return the kernels' view of the channels from `first_channel` on."""
        shape = self.tensor.shape
        itemsize = self.tensor.dtype.itemsize
        cell_stride, channel_stride = (shape[-1], 1) if channels_last else (1, prod(shape[1:]))
        return Map(self.address + first_channel * channel_stride * itemsize, cell_stride, channel_stride, itemsize == 2)


def normalised_levels(recipe: Preprocessing) -> Array:
    """Return a (3, 256) table of what each plane of the input holds for each grey level."""
    mean, std = (np.broadcast_to(np.array(values, np.float32), 3)[:, None] for values in (recipe.mean, recipe.std))
    return (np.arange(256, dtype=np.float32) / 255 - mean) / std


def describe_picture(
    frame: DeviceImage, fit: Fit, recipe: Preprocessing, prototypes: DeviceOutput | None
) -> dict[str, Any]:
    """Return the fields of a `Job` that describe a picture, as if it lay at address 0."""
    left, top = fit.offset
    skipped = 0  # bytes before the first pixel that is read
    source = fit.source
    scaled = fit.scaled
    if recipe.resize == "crop-resize":  # this and the antialiased resizes have a fit with no padding
        side, first_row, first_column = centre_square(source)
        source = side, side
        skipped = first_row * frame.strides[0] + first_column * frame.strides[1]
    elif recipe.antialiased:
        scaled, first_row, first_column = antialiased_layout(source, fit.network, recipe)
        left, top = -first_column, -first_row
    grids: list[tuple[float, ...]] = [(), ()]  # the prototype grid, along x and y
    if prototypes:
        _, rows, columns = prototypes.tensor.shape
        grids = list(zip((columns, rows), *Sampling.of(fit, (rows, columns)), strict=True))
    return {
        "pixels": skipped,
        "x": Axis(source[1], frame.strides[1], scaled[1], left, fit.network[1], fit.gain[0], *grids[0]),
        "y": Axis(source[0], frame.strides[0], scaled[0], top, fit.network[0], fit.gain[1], *grids[1]),
        "channel_stride": frame.strides[2] if frame.shape[2:] > (1,) else 0,
        "bicubic": recipe.filter == "bicubic",
        "rgb": recipe.channels == "rgb",
        "grey": recipe.channels == "grey",
    }


def describe_heads(spec: ModelSpec, head: HeadLayout | None, outputs: Mapping[str, DeviceOutput]) -> dict[str, Any]:
    """Return the fields of a `Job` that describe the outputs of a network that finds objects."""
    if head is None:
        box_form = BoxForm.CORNERS if spec.layout == "nms-free" else BoxForm.CENTRES
        levels, cells = _decoded_levels(spec, outputs[PREDICTIONS])
    else:
        box_form = BoxForm.ANCHORED if head.objectness else BoxForm.DISTANCES
        levels, cells = _raw_levels(head, outputs)
    prototypes = outputs.get(PROTOTYPES)
    masks = prototypes.tensor.shape[0] if prototypes else 0
    if len(levels) > MAX_LEVELS or cells * (5 + len(spec.names) + masks) >= 2**31:
        raise ModelError(f"{len(levels)} levels of {cells} cells are too many for the GPU kernels. Lower imgsz.")
    return {
        "levels": tuple(levels),
        "level_count": len(levels),
        "cells": cells,
        "classes": len(spec.names),
        "masks": masks,
        "box_form": box_form,
        "dfl_bins": head.dfl_bins if head else 0,
        "objectness": spec.layout == "yolov5",
        "suppress": spec.layout != "nms-free",
        "prototypes": prototypes.map() if prototypes else Map(),
    }


def _decoded_levels(spec: ModelSpec, output: DeviceOutput) -> tuple[list[Level], int]:
    """Return the single level of a graph that ran whole, and its number of cells."""
    channels_last = spec.layout != "yolov8"
    level = Level(
        scores=output.map(5 if spec.layout == "yolov5" else 4, channels_last),
        boxes=output.map(0, channels_last),
        coefficients=output.map(row_length(spec.layout, len(spec.names)), channels_last),
        columns=1,
    )
    return [level], output.tensor.shape[0 if channels_last else 1]


def _raw_levels(head: HeadLayout, outputs: Mapping[str, DeviceOutput]) -> tuple[list[Level], int]:
    """Return a level for each stride and anchor, and the number of cells in them all."""
    levels = []
    cells = 0
    for number, stride in enumerate(head.strides):
        _, rows, columns = outputs[f"{SCORES}{number}"].tensor.shape
        for scores, boxes, coefficients, anchor in _maps_by_anchor(head, outputs, number):
            levels.append(Level(scores, boxes, coefficients, cells, columns, stride, anchor))
            cells += rows * columns
    return levels, cells


def _maps_by_anchor(
    head: HeadLayout, outputs: Mapping[str, DeviceOutput], number: int
) -> Iterator[tuple[Map, Map, Map, tuple[float, ...]]]:
    """Yield the scores, boxes, coefficients and size of each anchor at one stride. An anchor-free head has one."""
    scores = outputs[f"{SCORES}{number}"]
    if head.objectness:
        for position, anchor in enumerate(head.anchors[number]):
            start = position * (5 + head.classes + head.masks)
            yield scores.map(start + 5), scores.map(start), scores.map(start + 5 + head.classes), anchor
    else:
        coefficients = outputs[f"{COEFFICIENTS}{number}"].map() if head.masks else Map()
        yield scores.map(), outputs[f"{BOXES}{number}"].map(), coefficients, ()
