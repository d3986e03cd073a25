"""Telling the kernels where a picture lies, and how the network's outputs are laid out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from foveate.arrays import Array
from foveate.backends.engine import Tensor
from foveate.cuda.job import MAX_LEVELS, Axis, BoxForm, Job, Level, Map
from foveate.errors import ModelError
from foveate.heads.decoded import row_length
from foveate.heads.maps import BOXES, COEFFICIENTS, PREDICTIONS, PROTOTYPES, SCORES
from foveate.ops.crops import antialiased_layout, centre_square
from foveate.ops.fitting import Fit
from foveate.ops.prototypes import Sampling
from foveate.sources.device_images import DeviceImage
from foveate.spec import HeadLayout, ModelSpec, Preprocessing


@dataclass(frozen=True)
class Output:
    """One picture's share of an output, on the GPU."""

    address: int
    tensor: Tensor  # without the batch axis

    def map(self, first_channel: int = 0, channels_last: bool = False) -> Map:
        shape, size = self.tensor.shape, self.tensor.dtype.itemsize
        cell_stride, channel_stride = (shape[-1], 1) if channels_last else (1, prod(shape[1:]))
        return Map(self.address + first_channel * channel_stride * size, cell_stride, channel_stride, size == 2)


def normalised_levels(recipe: Preprocessing) -> Array:
    """(3, 256): what each plane of the input holds for each grey level."""
    mean, std = (np.broadcast_to(np.array(values, np.float32), 3)[:, None] for values in (recipe.mean, recipe.std))
    return (np.arange(256, dtype=np.float32) / 255 - mean) / std


def describe_picture(job: Job, frame: DeviceImage, fit: Fit, recipe: Preprocessing, prototypes: Output | None) -> int:
    """Fill in all about a picture but its address, and return how many bytes past that the kernels start to read."""
    source = fit.source
    scaled = fit.scaled
    left, top = fit.offset
    skipped = 0
    if recipe.resize == "crop-resize":
        side, first_row, first_column = centre_square(source)
        source = side, side
        scaled = fit.network
        left = top = 0
        skipped = first_row * frame.strides[0] + first_column * frame.strides[1]
    elif recipe.antialiased:
        scaled, first_row, first_column = antialiased_layout(source, fit.network, recipe)
        left, top = -first_column, -first_row
    grid_x = grid_y = ()
    if prototypes:
        _, rows, columns = prototypes.tensor.shape
        grid_x, grid_y = zip((columns, rows), *Sampling.of(fit, (rows, columns)), strict=True)
    job.x = Axis(source[1], frame.strides[1], scaled[1], left, fit.network[1], fit.gain[0], *grid_x)
    job.y = Axis(source[0], frame.strides[0], scaled[0], top, fit.network[0], fit.gain[1], *grid_y)
    job.channel_stride = frame.strides[2] if frame.shape[2:] > (1,) else 0
    job.bicubic = recipe.filter == "bicubic"
    job.rgb = recipe.channels == "rgb"
    job.grey = recipe.channels == "grey"
    return skipped


def describe_heads(job: Job, spec: ModelSpec, head: HeadLayout | None, outputs: Mapping[str, Output]) -> None:
    job.classes, job.objectness, job.suppress = len(spec.names), spec.layout == "yolov5", spec.layout != "nms-free"
    if PROTOTYPES in outputs:
        job.prototypes, job.masks = outputs[PROTOTYPES].map(), outputs[PROTOTYPES].tensor.shape[0]
    if head is None:
        job.box_form = BoxForm.CENTRES if job.suppress else BoxForm.CORNERS
        levels = [_decoded_level(spec, outputs[PREDICTIONS])]
    else:
        job.box_form, job.dfl_bins = BoxForm.ANCHORED if head.objectness else BoxForm.DISTANCES, head.dfl_bins
        levels = list(_raw_levels(head, outputs))
    cells = sum(count for _, count in levels)
    if len(levels) > MAX_LEVELS or cells * (5 + job.classes + job.masks) >= 2**31:
        raise ModelError(f"{len(levels)} levels of {cells} cells are too many for the GPU kernels. Lower imgsz.")
    job.level_count, job.cells = len(levels), 0
    for number, (level, count) in enumerate(levels):
        level.first_cell, job.cells = job.cells, job.cells + count
        job.levels[number] = level


def _decoded_level(spec: ModelSpec, output: Output) -> tuple[Level, int]:
    rows = spec.layout != "yolov8"
    channels = 5 if spec.layout == "yolov5" else 4, 0, row_length(spec.layout, len(spec.names))
    return Level(*(output.map(first, rows) for first in channels), columns=1), output.tensor.shape[0 if rows else 1]


def _raw_levels(head: HeadLayout, outputs: Mapping[str, Output]) -> Iterator[tuple[Level, int]]:
    for number, stride in enumerate(head.strides):
        scores = outputs[f"{SCORES}{number}"]
        _, rows, columns = scores.tensor.shape
        if not head.objectness:
            coefficients = outputs[f"{COEFFICIENTS}{number}"].map() if head.masks else Map()
            yield (
                Level(scores.map(), outputs[f"{BOXES}{number}"].map(), coefficients, 0, columns, stride),
                rows * columns,
            )
            continue
        for position, anchor in enumerate(head.anchors[number]):
            start = position * (5 + head.classes + head.masks)
            maps = (scores.map(start + first) for first in (5, 0, 5 + head.classes))
            yield Level(*maps, 0, columns, stride, anchor), rows * columns
