"""Mask overlaps on the prototype grid, as the training code scores them."""

import cv2
import hotcoco
import numpy as np

from foveate.arrays import Array, Bitmap, Size
from foveate.datasets.samples import Labels, Shape
from foveate.evaluation.training_code import TrainingCode
from foveate.heads import Heads
from foveate.ops.fitting import Fit
from foveate.ops.overlap import box_iou, ratio
from foveate.tasks.detect import Survivors


def grid_overlaps(
    kept: Survivors, heads: Heads, labels: Labels, fit: Fit, comparable: Bitmap, code: TrainingCode
) -> Array:
    """(detections, labels) IoU. Only the masks that could touch a `comparable` label are worked out."""
    assert heads.prototypes
    grid, overlaps = heads.prototypes.size, np.zeros(comparable.shape, np.float32)
    if not comparable.any():
        return overlaps
    owners, extents = _owners(labels, fit, grid, code)
    scale = np.tile(np.divide(grid, fit.network)[::-1], 2).astype(np.float32)
    windows = np.ceil(kept.boxes * scale).clip(0, grid[::-1] * 2).astype(np.int64)
    rows = np.flatnonzero(((box_iou(windows, extents) > 0) & comparable).any(axis=1))
    label_areas = np.bincount(owners.ravel(), minlength=len(labels) + 1)[1:]
    jobs = zip(rows, heads.prototypes.windows(windows[rows]), heads.coefficients(kept.cells[rows]), strict=True)
    for row, patch, weights in jobs:
        x1, y1, x2, y2 = windows[row].tolist()
        counts = np.bincount(owners[y1:y2, x1:x2][patch @ weights > 0], minlength=len(labels) + 1)
        overlaps[row] = ratio(counts[1:], counts.sum() + label_areas - counts[1:])
    return overlaps * comparable


def _owners(labels: Labels, fit: Fit, grid: Size, code: TrainingCode) -> tuple[Array, Array]:
    """For each cell, 0 or the number of the smallest label that covers it; and the cells round each label."""
    masks = [_on_grid(shape, fit, grid, code) for shape in labels.shapes if shape is not None]
    owners = np.zeros(grid, np.int32)
    for index in np.argsort([-cv2.countNonZero(mask) for mask in masks], kind="stable").tolist():
        owners[masks[index] > 0] = index + 1
    rectangles = np.array([cv2.boundingRect(mask) for mask in masks])
    return owners, np.column_stack([rectangles[:, :2], rectangles[:, :2] + rectangles[:, 2:]])


def _on_grid(shape: Shape, fit: Fit, grid: Size, code: TrainingCode) -> Array:
    canvas = np.zeros(fit.network, np.uint8)
    if isinstance(shape, dict):
        (left, top), (height, width) = fit.offset, fit.scaled
        canvas[top : top + height, left : left + width] = cv2.resize(hotcoco.mask.decode(shape), (width, height))
    for ring in shape if isinstance(shape, list) else ():
        points = ring * fit.gain + np.subtract(fit.network, fit.scaled)[::-1] / 2
        cv2.fillPoly(canvas, [(_resampled(points) if code.resamples_outlines else points).astype(np.int32)], (1,))
    return cv2.resize(canvas, grid[::-1])


def _resampled(ring: Array) -> Array:
    """The ring as 1000 points. Once their fractions are dropped, slanted edges have moved."""
    closed, steps = np.concatenate([ring, ring[:1]]), np.linspace(0, len(ring), 1000)
    return np.column_stack([np.interp(steps, np.arange(len(closed)), axis) for axis in closed.T])
