"""The numbers of the training code's own `val`: its resizing and padding, its matching, and masks on the grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from foveate.arrays import Array, Image, Size, size_text
from foveate.datasets.classes import UNSCORED, ClassMap
from foveate.datasets.samples import Sample
from foveate.errors import OptionError
from foveate.evaluation.curves import Ranking
from foveate.evaluation.grid_masks import grid_overlaps
from foveate.evaluation.matching import Judged, box_overlaps, same_class, scored_labels, yolo_hits
from foveate.evaluation.scorers import Scores
from foveate.evaluation.training_code import TrainingCode
from foveate.evaluation.training_curves import average_precision, interpolated_curves
from foveate.heads import Heads
from foveate.ops.fitting import Fit
from foveate.options import Options
from foveate.pipelines import Pipeline, batches, size_of
from foveate.pipelines.host import HostPipeline
from foveate.results import Detections
from foveate.spec import ModelSpec
from foveate.tasks.detect import Survivors, survivors
from foveate.tasks.segment import masks_of


def rect_shapes(sizes: Mapping[str, Size], side: int, stride: int, batch: int) -> dict[str, Size]:
    """The input size for each picture: neighbours in shape share one, with half a stride of padding to spare."""
    by_name = sorted(sizes)
    # numpy's default sort is not stable. The training code uses it, and it settles which batch an equal shape joins.
    paths = [by_name[at] for at in np.argsort([sizes[path][0] / sizes[path][1] for path in by_name])]
    shapes: dict[str, Size] = {}
    for start in range(0, len(paths), batch):
        group = paths[start : start + batch]
        widest, tallest = (sizes[path][0] / sizes[path][1] for path in (group[0], group[-1]))
        shares = min(tallest, 1), min(1 / widest, 1)
        height, width = (math.ceil(share * side / stride + 0.5) * stride for share in shares)
        shapes |= dict.fromkeys(group, (height, width))
    return shapes


class YoloMethod:
    """`shapes` has each picture's input size for rectangular batches. Without it, all are padded to `imgsz`."""

    def __init__(
        self,
        spec: ModelSpec,
        code: TrainingCode,
        options: Options,
        classes: ClassMap,
        imgsz: Size,
        shapes: Mapping[str, Size] | None,
        masks: bool,
        whole_masks: bool,
    ) -> None:
        self._spec = spec
        self._code = code
        self._options = options
        self._classes = classes
        self._shapes = shapes
        self._imgsz = imgsz if shapes is None else (max(imgsz), max(imgsz))
        self._masks = masks
        self._whole_masks = whole_masks

    def judge(self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]) -> list[Judged]:
        resized = [self._resized(image) for image in images]
        fits = [
            self._fit(sample, size_of(image), size_of(smaller))
            for sample, image, smaller in zip(samples, images, resized, strict=True)
        ]
        padded = [fit.apply(image) for fit, image in zip(fits, resized, strict=True)]
        runner, judged = self._unresizing(pipeline, [fit.network for fit in fits]), {}
        for batch in batches(runner, padded):
            for at, outputs in zip(batch, runner.infer([padded[at] for at in batch]), strict=True):
                judged[at] = self._judge(samples[at], fits[at], runner.heads(outputs))
        return [judged[at] for at in range(len(samples))]

    def add(self, judged: Judged) -> None:
        """The rankings hold all that this method needs."""

    def finish(self, rankings: dict[str, list[Ranking]]) -> dict[str, Scores]:
        return {
            kind: Scores(np.array([*map(average_precision, found)]), interpolated_curves(found, self._options.conf))
            for kind, found in rankings.items()
        }

    def _resized(self, image: Image) -> Image:
        """The picture as the training code loads it, with its long side at `imgsz`."""
        size = size_of(image)
        gain = min(self._imgsz[0] / size[0], self._imgsz[1] / size[1])
        sides = [max(self._code.rounding(side * gain), 1) for side in size]
        height, width = map(min, sides, self._imgsz) if self._code.caps_sides else sides
        interpolation = self._code.shrinking if gain < 1 else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)

    def _fit(self, sample: Sample, source: Size, resized: Size) -> Fit:
        """Where the resized picture lies in the input. One that is a pixel too large for it is resized once more."""
        network = self._imgsz if self._shapes is None else self._shapes[sample.path]
        has_room = resized[0] <= network[0] and resized[1] <= network[1]
        return Fit(source, resized if has_room else Fit.of(resized, network).scaled, network)

    def _unresizing(self, pipeline: Pipeline, shapes: Sequence[Size]) -> Pipeline:
        """One that takes padded pictures as they are."""
        side = max(map(max, shapes))
        if self._shapes is not None and isinstance(pipeline, HostPipeline):
            pipeline = pipeline.at_size((side, side))
        for shape in shapes:
            if pipeline.input_size(shape) != shape:
                raise OptionError(
                    f"This method pads a picture to {size_text(shape)}, and this model can't run at that size. Leave "
                    f"--rect out, or use a file that takes any size, or an engine built with --imgsz {side}."
                )
        return pipeline

    def _judge(self, sample: Sample, fit: Fit, heads: Heads) -> Judged:
        kept, labels = survivors(heads, self._spec, self._options), scored_labels(sample, fit.source, self._classes)
        kept = kept._replace(class_ids=self._classes.of_model[kept.class_ids])
        kept, labels = Survivors(*(column[kept.class_ids != UNSCORED] for column in kept)), labels[~labels.crowd]
        found = Detections(fit.to_source(kept.boxes), kept.scores, kept.class_ids, names=self._classes.names)
        right = {"box": yolo_hits(box_overlaps(found, replace(labels, xyxy=_as_trained(labels.xyxy, fit))))}
        if self._masks:
            comparable = same_class(found, labels)
            right["mask"] = yolo_hits(grid_overlaps(kept, heads, labels, fit, comparable, self._code))
        if self._whole_masks:
            found.masks = masks_of(kept, heads, fit, self._options)
        return Judged(sample, fit.source, found, labels, right)


def _as_trained(xyxy: Array, fit: Fit) -> Array:
    """The training code moves labels by half the padding and pictures by whole pixels. Its numbers include that."""
    half_pad = np.subtract(fit.network, fit.scaled)[::-1] / 2
    return fit.to_source(xyxy * np.tile(fit.gain, 2) + np.tile(half_pad, 2))
