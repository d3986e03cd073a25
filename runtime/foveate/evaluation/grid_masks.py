"""Mask overlaps on the prototype grid, as the training code scores them."""

import cv2
import hotcoco
import numpy as np

from foveate.arrays import Array, Bitmap, Size
from foveate.datasets.samples import Labels, Shape
from foveate.evaluation.training_code import TrainingCode, half_padding
from foveate.heads import Heads
from foveate.ops.fitting import Fit
from foveate.ops.overlap import box_iou, ratio
from foveate.tasks.detect import Survivors


def grid_overlaps(
    kept: Survivors, heads: Heads, labels: Labels, fit: Fit, comparable: Bitmap, code: TrainingCode
) -> Array:
    """Return the (detections, labels) IoU. Only the masks that could touch a `comparable` label are worked out."""
    assert heads.prototypes
    grid = heads.prototypes.size
    overlaps = np.zeros(comparable.shape, np.float32)
    if not comparable.any():
        return overlaps
    owners, extents = _owners(labels, fit, grid, code)
    scale = np.tile(np.divide(grid, fit.network)[::-1], 2).astype(np.float32)
    windows = np.ceil(kept.boxes * scale).clip(0, grid[::-1] * 2).astype(np.int64)
    rows = np.flatnonzero(((box_iou(windows, extents) > 0) & comparable).any(axis=1))
    label_areas = np.bincount(owners.ravel(), minlength=len(labels) + 1)[1:]
    patches = heads.prototypes.windows(windows[rows])
    for row, patch, coefficients in zip(rows, patches, heads.extras(kept.cells[rows]), strict=True):
        x1, y1, x2, y2 = windows[row].tolist()
        # The cells of the mask by their owner: first those of no label, and then those of each.
        counts = np.bincount(owners[y1:y2, x1:x2][patch @ coefficients > 0], minlength=len(labels) + 1)
        overlaps[row] = ratio(counts[1:], counts.sum() + label_areas - counts[1:])
    return overlaps * comparable


def _owners(labels: Labels, fit: Fit, grid: Size, code: TrainingCode) -> tuple[Array, Array]:
    """Return for each cell 0, or the number of the smallest label that covers it; and for each label its box."""
    masks = [_on_grid(shape, fit, grid, code) for shape in labels.shapes if shape is not None]
    owners = np.zeros(grid, np.int32)
    for index in np.argsort([-cv2.countNonZero(mask) for mask in masks], kind="stable").tolist():
        owners[masks[index] > 0] = index + 1
    rectangles = np.array([cv2.boundingRect(mask) for mask in masks])
    return owners, np.column_stack([rectangles[:, :2], rectangles[:, :2] + rectangles[:, 2:]])


def _on_grid(shape: Shape, fit: Fit, grid: Size, code: TrainingCode) -> Array:
    """Draw a label's mask at the size of the network's input, and shrink it to the grid."""
    canvas = np.zeros(fit.network, np.uint8)
    if isinstance(shape, dict):
        left, top = fit.offset
        height, width = fit.scaled
        canvas[top : top + height, left : left + width] = cv2.resize(hotcoco.mask.decode(shape), (width, height))
    else:
        for ring in shape:
            points = ring * fit.gain + half_padding(fit)
            cv2.fillPoly(canvas, [(_resampled(points) if code.resamples_outlines else points).astype(np.int32)], (1,))
    return cv2.resize(canvas, grid[::-1])


def _resampled(ring: Array) -> Array:
    """Return the ring as 1000 points. Once their fractions are dropped, slanted edges have moved."""
    closed = np.concatenate([ring, ring[:1]])
    steps = np.linspace(0, len(ring), 1000)
    return np.column_stack([np.interp(steps, np.arange(len(closed)), axis) for axis in closed.T])
