"""Detection: a box, a score and a class for each object. Every task that finds objects builds on this one.

`heads/decoded.py` describes the layouts.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from foveate.arrays import Floats, Ints
from foveate.errors import ModelError
from foveate.heads import Heads, Outputs
from foveate.heads.decoded import DecodedHeads, extra_count
from foveate.heads.maps import BOXES, PREDICTIONS, PROTOTYPES, SCORES, FeatureMap
from foveate.heads.raw import RawHeads
from foveate.ops.decoding import select_candidates
from foveate.ops.fitting import Fit
from foveate.ops.suppression import merge_boxes, nms
from foveate.options import Options, lowest_conf, thresholds
from foveate.results import Detections
from foveate.spec import HeadLayout, ModelSpec
from foveate.tasks.task import Lap, Shapes, Stock, Task, no_lap, require_finite

_MERGED = range(2, 3000)  # YOLOv5 merges only when it has this many candidates


class Detect(Task[Heads]):
    """A subclass that gives more for each object names one more role, and reads its values with `Heads.extras`."""

    def fits(self, layout: str, classes: int, shapes: Shapes) -> bool:
        return extra_count(layout, classes, shapes[0]) == 0

    def stock_layouts(self, stock: Stock) -> tuple[str, ...]:
        if stock.task is None:
            return "yolov5", "yolov8"
        return ("nms-free",) if stock.end_to_end else ("yolov8", "nms-free")

    def check_attached(self, spec: ModelSpec, predictions: Floats, last_op: str, given: Collection[str]) -> None:
        """Refuse other detectors, which have these shapes but give logits, or boxes that aren't in pixels."""
        heads = DecodedHeads(spec, predictions, None)
        cells, scores = heads.scores(-np.inf)
        if not len(cells):  # NMS is built in, and found nothing in a blank picture
            return
        boxes = heads.boxes(cells)
        if spec.layout == "nms-free":
            plausible = np.isin(predictions[:, 5], range(len(spec.names))).all() and not 0 < np.abs(boxes).max() < 2
        else:  # there are cells all over the picture, so some box has its centre past the middle
            plausible = (boxes[:, :2] + boxes[:, 2:]).max() / 2 > max(spec.imgsz) / 2
        if not plausible or scores.min() < -1e-3 or scores.max() > 1 + 1e-3:
            raise ModelError(
                f"its output has the shape of the {spec.layout} layout, but not its values: boxes in pixels, "
                f"and scores from 0 to 1 for {len(spec.names)} classes."
            )

    def read(self, spec: ModelSpec, head: HeadLayout | None, outputs: Outputs, lazy: Mapping[str, FeatureMap]) -> Heads:
        if head is None:
            return DecodedHeads(spec, outputs[PREDICTIONS], outputs.get(PROTOTYPES))
        return RawHeads(head, outputs, lazy, self.roles[-1], self.decode_extras)

    def decode_extras(self, raw: Floats, rows: Ints, columns: Ints, stride: int) -> Floats:
        """Return what the whole graph would make of the last role's (N, extras) values, at N cells of one level."""
        return raw

    def finish(self, heads: Heads, fit: Fit, spec: ModelSpec, options: Options, lap: Lap = no_lap) -> Detections:
        kept = survivors(heads, spec, options, lap)
        return Detections(fit.to_source(kept.boxes), kept.scores, kept.class_ids, names=spec.names)


DETECT = Detect(
    name="detect",
    noun="detector",
    result=Detections,
    layouts=("yolov5", "yolov8", "nms-free"),
    resizes=("letterbox", "stretch", "short-edge"),
    finds_objects=True,
    camera_shaped=True,
    default_size=(640, 640),
    outputs={PREDICTIONS: 3},
    roles=(BOXES, SCORES),
)


class Survivors(NamedTuple):
    """The candidates that passed the thresholds and NMS, best first."""

    cells: Ints
    boxes: Floats  # in network pixels
    scores: Floats
    class_ids: Ints


def survivors(heads: Heads, spec: ModelSpec, options: Options, lap: Lap = no_lap) -> Survivors:
    """Return one picture's objects. Each step asks the heads only about the cells that survived the step before."""
    suppress = spec.layout != "nms-free"
    cells, class_scores = heads.scores(lowest_conf(options))
    limit = options.max_nms if suppress else options.max_det
    floors = thresholds(options, len(spec.names))
    rows, class_ids = select_candidates(class_scores, floors, limit, options.every_class(spec))
    cells = cells[rows]
    scores = class_scores[rows, class_ids]
    lap("candidates")
    boxes = heads.boxes(cells)
    require_finite(class_scores, boxes)
    lap("boxes")
    kept, boxes = _suppress(boxes, scores, class_ids, options) if suppress else (np.arange(len(cells)), boxes)
    lap("nms")
    return Survivors(cells[kept], boxes, scores[kept], class_ids[kept])


def _suppress(boxes: Floats, scores: Floats, class_ids: Ints, options: Options) -> tuple[Ints, Floats]:
    """Return the positions of the candidates that survive NMS, and their boxes."""
    groups = None if options.agnostic else class_ids
    kept = nms(boxes, scores, groups, options.iou, options.max_det)
    if not options.merge or len(boxes) not in _MERGED:
        return kept, boxes[kept]
    merged, others = merge_boxes(boxes, scores, groups, kept, options.iou)
    return (kept[others > 0], merged[others > 0]) if options.redundant else (kept, merged)
