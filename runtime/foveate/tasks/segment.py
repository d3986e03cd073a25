"""Instance segmentation: detection, with a mask for each object.

A second output holds prototypes, (batch, prototypes, height, width). An object's extras are its coefficients, and its
mask is the sum of the prototypes weighted by them.
"""

import numpy as np

from foveate.heads import Heads
from foveate.heads.decoded import extra_count
from foveate.heads.maps import BOXES, COEFFICIENTS, PREDICTIONS, PROTOTYPES, SCORES
from foveate.ops.fitting import Fit
from foveate.ops.masks import Masks
from foveate.ops.prototypes import MaskGrid
from foveate.ops.yolov5_masks import Yolov5MaskGrid
from foveate.options import Options
from foveate.results import Detections
from foveate.spec import ModelSpec
from foveate.tasks.detect import DETECT, Detect, Survivors, survivors
from foveate.tasks.task import Lap, Shapes, no_lap


class Segment(Detect):
    def fits(self, layout: str, classes: int, shapes: Shapes) -> bool:
        return extra_count(layout, classes, shapes[0]) == shapes[1][1]

    def finish(self, heads: Heads, fit: Fit, spec: ModelSpec, options: Options, lap: Lap = no_lap) -> Detections:
        kept = survivors(heads, spec, options, lap)
        masks = masks_of(kept, heads, fit, options, lap)
        found = Detections(fit.to_source(kept.boxes), kept.scores, kept.class_ids, masks=masks, names=spec.names)
        if not spec.keep_empty_masks:
            found = found[np.array([bitmap.any() for bitmap in masks.bitmaps], bool)]
        lap("masks")
        return found


SEGMENT = Segment(
    name="segment",
    noun="segmenter",
    result=Detections,
    layouts=DETECT.layouts,
    resizes=("letterbox",),
    finds_objects=True,
    camera_shaped=True,
    default_size=(640, 640),
    outputs={PREDICTIONS: 3, PROTOTYPES: 4},
    roles=(BOXES, SCORES, COEFFICIENTS),
    columns=("masks",),
)


def masks_of(kept: Survivors, heads: Heads, fit: Fit, options: Options, lap: Lap = no_lap) -> Masks:
    """Return the survivors' masks, for which the prototypes are read only round their boxes."""
    assert heads.prototypes
    coefficients = heads.extras(kept.cells)
    lap("coefficients")
    grid: MaskGrid | Yolov5MaskGrid
    if options.mask_recipe == "yolov5":
        grid = Yolov5MaskGrid(kept.boxes, fit, heads.prototypes.size)
        coefficients = coefficients * heads.objectness(kept.cells)[:, None]  # YOLOv5's NMS does this in passing
    else:
        grid = MaskGrid(fit.to_source(kept.boxes), fit, heads.prototypes.size)
    patches = heads.prototypes.windows(grid.windows)
    lap("prototypes")
    return grid.masks(patches, coefficients)
