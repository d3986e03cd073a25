"""The deployed pipeline, scored as COCO does it. hotcoco matches each picture as it comes, and keeps no masks."""

from collections.abc import Sequence
from typing import Any, cast

import hotcoco
import numpy as np

from foveate.arrays import Array, Image
from foveate.datasets.classes import UNSCORED, ClassMap
from foveate.datasets.samples import Labels, Sample
from foveate.evaluation.curves import Ranking, counted_curves
from foveate.evaluation.matching import Judged, coco_partners, same_class, scored_labels
from foveate.evaluation.scorers import Scores
from foveate.ops.overlap import box_iou
from foveate.options import Options
from foveate.pipelines import Pipeline, size_of
from foveate.results import Detections

_KINDS = {"box": "bbox", "mask": "segm"}
_BY_AREA = ("map_small", "map_medium", "map_large")


class CocoMethod:
    def __init__(self, options: Options, classes: ClassMap, masks: bool) -> None:
        self._options = options
        self._classes = classes
        self._pictures = 0
        categories = [{"id": class_id, "name": name} for class_id, name in enumerate(classes.names)]
        self._scorers = {}
        for kind in list(_KINDS)[: 1 + masks]:
            rules = hotcoco.Params(_KINDS[kind])
            rules.max_dets = [max(options.max_det, 100)]  # COCO's own 100 would cut off a dense scene
            self._scorers[kind] = hotcoco.StreamingEval(categories, _KINDS[kind], params=rules)

    def judge(self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]) -> list[Judged]:
        judged, classes = [], self._classes
        for sample, image, result in zip(samples, images, pipeline.run(images, self._options), strict=True):
            found = cast(Detections, result)
            class_ids = classes.of_model[found.class_ids]
            found = found.replace(class_ids=class_ids, names=classes.names)[class_ids != UNSCORED]
            labels = scored_labels(sample, size_of(image), classes)
            right = coco_partners(found, labels) >= 0
            judged.append(Judged(sample, size_of(image), found, labels, {"box": right[:, None]}))
        return judged

    def add(self, judged: Judged) -> None:
        self._pictures += 1
        found, (height, width), number = judged.found, judged.size, self._pictures
        images, labels = [{"id": number, "height": height, "width": width}], self._annotations(judged)
        rows = np.column_stack([np.full(len(found), number), _xywh(found.xyxy), found.scores, found.class_ids])
        self._scorers["box"].update(images, labels, rows)
        if "mask" in self._scorers:
            self._scorers["mask"].update(images, labels, rows, segmentation=_run_lengths(judged))

    def finish(self, rankings: dict[str, list[Ranking]]) -> dict[str, Scores]:
        labelled = [ranking.class_id for ranking in rankings["box"]]
        curves = counted_curves(rankings["box"], self._options.conf, self._classes.scored(self._options.class_conf))
        scores = {}
        for kind, scorer in self._scorers.items():
            evaluator = scorer.finalize()
            evaluator.accumulate()
            tables = evaluator.eval
            assert tables
            precision, recall = (np.asarray(tables[name])[..., -1] for name in ("precision", "recall"))
            ap = precision.mean(axis=1).transpose(2, 1, 0)  # by area, class and level; -1 without labels
            further = dict(zip(_BY_AREA, map(_mean, ap[1:]), strict=True)) | {"mar": _mean(recall[..., 0])}
            scores[kind] = Scores(ap[0, labelled], curves if kind == "box" else None, further)
        return scores

    def _annotations(self, judged: Judged) -> list[dict[str, Any]]:
        labels, entries = judged.labels, []
        for index, box in enumerate(_xywh(labels.xyxy).tolist()):
            entry = {"id": index + 1, "image_id": self._pictures, "category_id": int(labels.class_ids[index])}
            shape = _segmentation(labels, index) if "mask" in self._scorers else {}
            area = box[2] * box[3] if labels.areas is None else float(labels.areas[index])
            entries.append({**entry, **shape, "bbox": box, "area": area, "iscrowd": int(labels.crowd[index])})
        return entries


def _segmentation(labels: Labels, index: int) -> dict[str, Any]:
    shape = labels.shapes[index]
    return {"segmentation": [ring.ravel().tolist() for ring in shape] if isinstance(shape, list) else shape}


def _run_lengths(judged: Judged) -> list[Any]:
    """A mask that is nowhere near a label of its class is wrong whatever its shape, so it is passed as empty."""
    found, labels = judged.found, judged.labels
    assert found.masks is not None
    reach = np.array([_extent(labels, index, judged) for index in range(len(labels))]).reshape(-1, 4)
    near = np.flatnonzero(((box_iou(found.xyxy, reach) > 0) & same_class(found, labels)).any(axis=1))
    masks: list[Any] = [{"size": list(judged.size), "counts": [judged.size[0] * judged.size[1]]}] * len(found)
    for index, mask in zip(near.tolist(), found.masks[near].rle(), strict=True):
        masks[index] = mask
    return masks


def _extent(labels: Labels, index: int, judged: Judged) -> Array:
    """A box that surely holds the label's mask, which its stated box need not."""
    shape = labels.shapes[index]
    points = np.concatenate(shape) if isinstance(shape, list) else np.array([(0, 0), judged.size[::-1]])
    return np.concatenate([points.min(axis=0) - 2, points.max(axis=0) + 2])


def _xywh(xyxy: Array) -> Array:
    corners = xyxy.astype(float)
    return np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _mean(values: Array) -> float | None:
    return float(values[values >= 0].mean()) if (values >= 0).any() else None
