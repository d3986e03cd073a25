"""The deployed pipeline, scored as COCO does it. hotcoco matches each picture as it comes, and keeps no masks."""

from collections.abc import Sequence
from typing import Any, cast

import hotcoco
import numpy as np

from foveate.arrays import Array, Image, Size
from foveate.datasets.classes import UNSCORED
from foveate.datasets.samples import Labels, Sample, Shape
from foveate.evaluation.curves import Ranking, counted_curves
from foveate.evaluation.matching import Judged, coco_partners, same_class, scored_labels
from foveate.evaluation.scorers import Block, ObjectScorer, Setup
from foveate.evaluation.settings import COCO_MAX_DET
from foveate.ops.overlap import box_iou
from foveate.pipelines import Pipeline, size_of
from foveate.results import Detections

_IOU_TYPES = {"box": "bbox", "mask": "segm"}  # COCO's name for each block
_BY_AREA = ("map_small", "map_medium", "map_large")


class CocoScorer(ObjectScorer):
    """Scores what `predict` gives."""

    _PRECISION_IS = "those of predict"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._image_id = 0  # of the latest picture
        self._matchers = {kind: self._matcher(kind) for kind in (["box", "mask"] if self._scores_masks else ["box"])}

    def judge(self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]) -> list[Judged]:
        judged = []
        for sample, image, result in zip(samples, images, pipeline.run(images, self._options), strict=True):
            found = cast(Detections, result)
            class_ids = self._classes.of_model[found.class_ids]
            found = found.replace(class_ids=class_ids, names=self._classes.names)[class_ids != UNSCORED]
            labels = scored_labels(sample, size_of(image), self._classes)
            right = coco_partners(found, labels) >= 0
            judged.append(Judged(sample, size_of(image), found, labels, {"box": right[:, None]}))
        return judged

    def add(self, judged: Judged) -> None:
        super().add(judged)
        self._image_id += 1
        found = judged.found
        images = [{"id": self._image_id, "height": judged.size[0], "width": judged.size[1]}]
        annotations = self._annotations(judged.labels)
        rows = np.column_stack([np.full(len(found), self._image_id), _xywh(found.xyxy), found.scores, found.class_ids])
        self._matchers["box"].update(images, annotations, rows)
        if self._scores_masks:
            self._matchers["mask"].update(images, annotations, rows, segmentation=_run_lengths(judged))

    def _blocks(self, rankings: dict[str, list[Ranking]]) -> dict[str, Block]:
        labelled = [ranking.class_id for ranking in rankings["box"]]
        curves = counted_curves(rankings["box"], self._options.conf, self._classes.scored(self._options.class_conf))
        blocks = {}
        for kind, matcher in self._matchers.items():
            evaluator = matcher.finalize()
            evaluator.accumulate()
            tables = evaluator.eval
            assert tables
            precision = np.asarray(tables["precision"])[..., -1]  # by level, recall, class and area
            recall = np.asarray(tables["recall"])[..., -1]  # by level, class and area
            ap = precision.mean(axis=1).transpose(2, 1, 0)  # by area, class and level; -1 without labels
            further = dict(zip(_BY_AREA, map(_mean, ap[1:]), strict=True)) | {"mar": _mean(recall[..., 0])}
            blocks[kind] = Block(ap[0, labelled], curves if kind == "box" else None, further)
        return blocks

    def _matcher(self, kind: str) -> hotcoco.StreamingEval:
        categories = [{"id": class_id, "name": name} for class_id, name in enumerate(self._classes.names)]
        rules = hotcoco.Params(_IOU_TYPES[kind])
        rules.max_dets = [max(self._options.max_det, COCO_MAX_DET)]  # COCO's own limit would cut off a dense scene
        return hotcoco.StreamingEval(categories, _IOU_TYPES[kind], params=rules)

    def _annotations(self, labels: Labels) -> list[dict[str, Any]]:
        """Return the latest picture's labels as a COCO file has them."""
        return [
            {
                "id": index + 1,
                "image_id": self._image_id,
                "category_id": int(labels.class_ids[index]),
                **(_segmentation(labels.shapes[index]) if self._scores_masks else {}),
                "bbox": box,
                "area": box[2] * box[3] if labels.areas is None else float(labels.areas[index]),
                "iscrowd": int(labels.crowd[index]),
            }
            for index, box in enumerate(_xywh(labels.xyxy).tolist())
        ]


def _segmentation(shape: Shape | None) -> dict[str, Any]:
    return {"segmentation": [ring.ravel().tolist() for ring in shape] if isinstance(shape, list) else shape}


def _run_lengths(judged: Judged) -> list[Any]:
    """Encode the masks. One that is far from every label of its class is wrong whatever its shape, so it is empty."""
    found = judged.found
    assert found.masks is not None
    extents = np.array([_extent(shape, judged.size) for shape in judged.labels.shapes]).reshape(-1, 4)
    near = np.flatnonzero(((box_iou(found.xyxy, extents) > 0) & same_class(found, judged.labels)).any(axis=1))
    empty = {"size": list(judged.size), "counts": [judged.size[0] * judged.size[1]]}
    masks: list[Any] = [empty] * len(found)
    for index, mask in zip(near.tolist(), found.masks[near].rle(), strict=True):
        masks[index] = mask
    return masks


def _extent(shape: Shape | None, size: Size) -> Array:
    """Return a box that surely holds a label's mask, which its stated box need not."""
    points = np.concatenate(shape) if isinstance(shape, list) else np.array([(0, 0), size[::-1]])
    return np.concatenate([points.min(axis=0) - 2, points.max(axis=0) + 2])


def _xywh(xyxy: Array) -> Array:
    corners = xyxy.astype(float)
    return np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _mean(values: Array) -> float | None:
    """Return the mean of what was measured. COCO gives -1 where there are no labels."""
    return float(values[values >= 0].mean()) if (values >= 0).any() else None
