"""The numbers of the training code's own `val`: its resizing and padding, its matching, and masks on the grid."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from foveate.arrays import Array, Image, Size, size_text
from foveate.datasets.classes import UNSCORED
from foveate.datasets.samples import Sample
from foveate.datasets.sizes import upright_size
from foveate.errors import OptionError
from foveate.evaluation.curves import Ranking, interpolated_ap, interpolated_curves
from foveate.evaluation.grid_masks import grid_overlaps
from foveate.evaluation.matching import Judged, box_overlaps, same_class, scored_labels, yolo_hits
from foveate.evaluation.scorers import Block, ObjectScorer, Setup
from foveate.evaluation.training_code import half_padding
from foveate.heads import Heads
from foveate.ops.fitting import Fit
from foveate.pipelines import Pipeline, batches, size_of
from foveate.pipelines.host import HostPipeline
from foveate.results import Detections
from foveate.tasks.detect import Survivors, survivors
from foveate.tasks.segment import masks_of


class YoloScorer(ObjectScorer):
    """Scores a model as the code that trained it does."""

    _PRECISION_IS = "interpolated as in training,"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings = setup.settings
        assert settings.training_code
        self._code = settings.training_code
        self._saves_masks = setup.saves_results and self._gives_masks
        self._imgsz = settings.imgsz
        self._rect_shapes: dict[str, Size] = {}  # each picture's input size. Without these, all are padded to `imgsz`
        if settings.rect_batch:
            side = max(settings.imgsz)
            self._imgsz = side, side
            self._rect_shapes = _rect_shapes(setup.data.samples, side, self._spec.stride, settings.rect_batch)

    def judge(self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]) -> list[Judged]:
        resized = [self._resized(image) for image in images]
        fits = list(map(self._fit, samples, map(size_of, images), map(size_of, resized)))
        padded = [fit.apply(image) for fit, image in zip(fits, resized, strict=True)]
        runner = self._without_resizing(pipeline, [fit.network for fit in fits])
        judged = {}
        for batch in batches(runner, padded):
            for at, outputs in zip(batch, runner.infer([padded[at] for at in batch]), strict=True):
                judged[at] = self._judge(samples[at], fits[at], runner.heads(outputs))
        return [judged[at] for at in range(len(samples))]

    def _blocks(self, rankings: dict[str, list[Ranking]]) -> dict[str, Block]:
        return {
            kind: Block(np.array([*map(interpolated_ap, ranked)]), interpolated_curves(ranked, self._options.conf))
            for kind, ranked in rankings.items()
        }

    def _resized(self, image: Image) -> Image:
        """Return the picture as the training code loads it, with its long side at `imgsz`."""
        size = size_of(image)
        gain = min(self._imgsz[0] / size[0], self._imgsz[1] / size[1])
        sides = [max(self._code.rounding(side * gain), 1) for side in size]
        height, width = map(min, sides, self._imgsz) if self._code.caps_sides else sides
        interpolation = self._code.shrinking if gain < 1 else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)

    def _fit(self, sample: Sample, source: Size, resized: Size) -> Fit:
        """Return where the resized picture lies in the input. One that is a pixel too large is resized once more."""
        network = self._rect_shapes.get(sample.path, self._imgsz)
        has_room = resized[0] <= network[0] and resized[1] <= network[1]
        return Fit(source, resized if has_room else Fit.of(resized, network).scaled, network)

    def _without_resizing(self, pipeline: Pipeline, shapes: Sequence[Size]) -> Pipeline:
        """Return a pipeline that takes padded pictures as they are."""
        side = max(map(max, shapes))
        if self._rect_shapes and isinstance(pipeline, HostPipeline):
            pipeline = pipeline.at_size((side, side))
        for shape in shapes:
            if pipeline.input_size(shape) != shape:
                raise OptionError(
                    f"This method pads a picture to {size_text(shape)}, and this model can't run at that size. Leave "
                    f"--rect out, or use a file that takes any size, or an engine built with --imgsz {side}."
                )
        return pipeline

    def _judge(self, sample: Sample, fit: Fit, heads: Heads) -> Judged:
        """Find one picture's objects, and match them with its labels."""
        kept = survivors(heads, self._spec, self._options)
        kept = kept._replace(class_ids=self._classes.of_model[kept.class_ids])
        kept = Survivors(*(column[kept.class_ids != UNSCORED] for column in kept))
        labels = scored_labels(sample, fit.source, self._classes)
        labels = labels[~labels.crowd]
        found = Detections(fit.to_source(kept.boxes), kept.scores, kept.class_ids, names=self._classes.names)
        hits = {"box": yolo_hits(box_overlaps(found, replace(labels, xyxy=_as_trained(labels.xyxy, fit))))}
        if self._scores_masks:
            hits["mask"] = yolo_hits(grid_overlaps(kept, heads, labels, fit, same_class(found, labels), self._code))
        if self._saves_masks:
            found = found.replace(masks=masks_of(kept, heads, fit, self._options))
        return Judged(sample, fit.source, found, labels, hits)


def _rect_shapes(samples: Sequence[Sample], side: int, stride: int, batch: int) -> dict[str, Size]:
    """Return the input size for each picture. Neighbours in shape share one, with half a stride of padding to spare."""
    paths = sorted({sample.path for sample in samples})
    tallness = np.array([height / width for height, width in map(upright_size, paths)])
    # numpy's default sort is not stable. The training code uses it, and it settles which batch an equal shape joins.
    order = np.argsort(tallness)
    shapes: dict[str, Size] = {}
    for start in range(0, len(paths), batch):
        group = order[start : start + batch]
        shares_of_side = min(tallness[group[-1]], 1), min(1 / tallness[group[0]], 1)
        height, width = (math.ceil(share * side / stride + 0.5) * stride for share in shares_of_side)
        shapes |= {paths[at]: (height, width) for at in group}
    return shapes


def _as_trained(xyxy: Array, fit: Fit) -> Array:
    """Return the labels' boxes with the fraction of a pixel by which the training code moves them off the picture."""
    return fit.to_source(xyxy * np.tile(fit.gain, 2) + np.tile(half_padding(fit), 2))
