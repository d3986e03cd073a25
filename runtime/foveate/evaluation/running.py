"""Running a model over a data set, and scoring it."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foveate.arrays import Image, Size
from foveate.datasets import open_data
from foveate.datasets.classes import ClassMap, match_classes, one_class
from foveate.datasets.samples import DataSet, Sample
from foveate.datasets.sizes import upright_size
from foveate.engines import is_engine_file
from foveate.errors import DataError, InputError, OptionError
from foveate.evaluation.coco_method import CocoMethod
from foveate.evaluation.result import Evaluation, Figures
from foveate.evaluation.saving import saving
from foveate.evaluation.scorers import ClassScorer, ObjectScorer, Scorer
from foveate.evaluation.settings import MethodName, Settings
from foveate.evaluation.yolo_method import YoloMethod, rect_shapes
from foveate.loading import AnyPath, is_remote, load, read_plan
from foveate.masking import refuse_addresses
from foveate.model import Model
from foveate.options import Overrides, network_size
from foveate.pipelines import Pipeline, size_of
from foveate.sources.images import read_image

if TYPE_CHECKING:
    from typing_extensions import Unpack

Progress = Callable[[int, int], None]  # told how many pictures are done, and of how many

_PROBLEMS_SHOWN = 20

log = logging.getLogger(__name__)


def evaluate(
    model: Model | AnyPath,
    data: AnyPath,
    *,
    method: MethodName = "coco",
    split: str | None = None,
    images: AnyPath | None = None,
    names: Sequence[str] | None = None,
    by_id: bool = False,
    skip_bad: bool = False,
    single_cls: bool = False,
    rect: bool = False,
    rect_batch: int | None = None,
    imgsz: int | Size | None = None,
    save_json: AnyPath | None = None,
    save_txt: AnyPath | None = None,
    save_conf: bool = False,
    progress: Progress | None = None,
    **options: "Unpack[Overrides]",
) -> Evaluation:
    """Measure mAP or top-1 on a data.yaml, a YOLO data set's folder, a COCO JSON file or a folder of class folders.

    "coco" scores what `predict` gives with COCO's own rules, and "yolo" gives the training code's numbers. Classes are
    matched by name: `names` stands in for the model's, and `by_id` goes by position. A bad label or picture is an
    error, unless `skip_bad`. Options such as `conf` and `iou` replace the method's own.
    """
    refuse_addresses(data=data, images=images, save_json=save_json, save_txt=save_txt)
    if isinstance(model, Model):
        loaded, size = model, model.spec.imgsz if imgsz is None else network_size(imgsz, model.spec.stride)
    else:
        loaded, size = load_for(os.fspath(model), rect, imgsz=imgsz)
    dataset = open_data(Path(data), loaded.spec, split, _path(images))
    settings = Settings.of(loaded, size, dataset.most_objects, options, method, rect, rect_batch, single_cls)
    evaluator = Evaluator(dataset, settings, tuple(names or ()), by_id, skip_bad)
    name = "" if isinstance(model, Model) else os.fspath(model)
    return evaluator.run(loaded, name, progress, _path(save_json), _path(save_txt), save_conf)


def load_for(path: str, rect: bool, **settings: Any) -> tuple[Model, Size]:
    """The model, and the size that pictures are fitted into. Rectangular batches need a stride of room beyond that."""
    if not rect or is_remote(path):
        model = load(path, **settings)
        return model, model.spec.imgsz
    imgsz = settings.pop("imgsz")
    if is_engine_file(path):
        model = load(path, **settings)
        room, stride = max(model.spec.imgsz), model.spec.stride
        return model, network_size(imgsz or max(room - stride, stride), stride)
    plan = read_plan(path)
    size = plan.input_size(imgsz)
    return load(path, imgsz=plan.size or max(size) + plan.spec.stride, **settings), size


@dataclass(frozen=True)
class Evaluator:
    """The data and the settings, which several models can be put through."""

    data: DataSet
    settings: Settings
    names: tuple[str, ...] = ()
    by_id: bool = False
    skip_bad: bool = False
    told: set[str] = field(default_factory=set)  # the notes that have been logged

    def run(
        self,
        model: Model,
        name: str = "",
        progress: Progress | None = None,
        save_json: Path | None = None,
        save_txt: Path | None = None,
        save_conf: bool = False,
    ) -> Evaluation:
        """Measure the model, which the result calls `name`."""
        result = self._measure(model, name, progress, save_json, save_txt, save_conf)
        settings = self.settings
        if settings.method != "coco" or not (settings.tile or settings.options.merge) or not result.curves:
            return result
        # Tiles and merging let faint detections reshape sure ones, so only a run at that threshold shows what it gives.
        options = replace(settings.options, conf=result["box"]["conf"])
        again = replace(self, settings=replace(settings, options=options))._measure(model, name, progress)
        return result.with_precision_of(again)

    def _measure(
        self,
        model: Model,
        name: str,
        progress: Progress | None,
        save_json: Path | None = None,
        save_txt: Path | None = None,
        save_conf: bool = False,
    ) -> Evaluation:
        data = self.data
        spec = model.spec
        start = time.perf_counter()
        if spec.task == "classify" and (save_json or save_txt):
            raise OptionError("--save-json and --save-txt keep detections. For a classifier, use `foveate predict`.")
        if self.settings.imgsz != spec.imgsz and not self.settings.rect_batch:
            raise OptionError("This model was loaded at another size. Give imgsz to `load`, or pass its path.")
        skipped = self._tolerated(data.bad)
        classes = self._classes(model)
        scorer = self._scorer(model, classes, whole_masks=bool(save_json or save_txt))
        step = model.scheduler.batch_size
        scored: list[Sample] = []

        def work(pipeline: Pipeline, samples: list[Sample]) -> tuple[list[Sample], Sequence[Any], list[InputError]]:
            read = [_read(sample, model.bit_depth) for sample in samples]
            good = {at: image for at, image in enumerate(read) if not isinstance(image, InputError)}
            samples = [samples[at] for at in good]
            outcomes = scorer.judge(pipeline, samples, list(good.values())) if good else []
            return samples, outcomes, [error for error in read if isinstance(error, InputError)]

        jobs = (data.samples[at : at + step] for at in range(0, len(data.samples), step))
        with saving(data, save_json, save_txt, save_conf) as keep, closing(model.scheduler.map(work, jobs)) as results:
            for samples, outcomes, errors in results:
                skipped += self._tolerated(errors)
                scored += samples
                for outcome in outcomes:
                    scorer.add(outcome)
                    keep(outcome)
                if progress:
                    progress(len(scored) + len(skipped) - len(data.bad), len(data.samples))
            if not scored:
                raise DataError("\n  ".join([f"{data.source} has no images that can be scored.", *_listed(skipped)]))

        measured = replace(data, samples=scored)
        notes = [*data.notes, *classes.notes]
        if crowds := measured.crowds:
            notes.append(f"Crowd regions are not scored ({crowds}). If one is a single object, set its iscrowd to 0.")
        if skipped:
            notes.append("\n  ".join([f"Left out as bad ({len(skipped)}):", *_listed(skipped)]))
        about: Figures = {"model": name, "task": spec.task, "device": str(model.target), "data": data.source}
        about |= {"folder": str(data.folder), "lacking": classes.lacking, "bit_depth": model.bit_depth}
        about |= {"images": len(scored), "seconds": round(time.perf_counter() - start, 2), "notes": notes}
        about["skipped"] = [{"source": error.source, "error": error.reason} for error in skipped]
        if spec.task != "classify":
            about["crowds"] = crowds
        result = scorer.finish({**self.settings.describe(spec), "data": measured.fingerprint()}, about)
        for note in [note for note in notes if note not in self.told]:
            self.told.add(note)
            log.warning("%s", note)
        return result

    def _tolerated(self, errors: list[InputError]) -> list[InputError]:
        if errors and not self.skip_bad:
            head = f"{self.data.source} has bad labels or images. Correct them, or pass --skip-bad to leave them out."
            raise DataError("\n  ".join([head, *_listed(errors)]))
        return list(errors)

    def _classes(self, model: Model) -> ClassMap:
        names, wanted = self.names or model.spec.names, self.settings.options.classes
        if len(names) != len(model.spec.names):
            raise OptionError(f"The model has {len(model.spec.names)} classes, and {len(names)} names were given.")
        if self.settings.single_cls and wanted is None:
            return one_class(names, self.data)
        classes = match_classes(names, self.data, self.by_id)
        classes = classes if wanted is None else classes.only(wanted)
        return classes.as_one() if self.settings.single_cls else classes

    def _scorer(self, model: Model, classes: ClassMap, whole_masks: bool) -> Scorer:
        spec = model.spec
        settings = self.settings
        if spec.task == "classify":
            return ClassScorer(settings.options, classes)
        masks = spec.task == "segment" and self.data.has_masks
        if settings.training_code is None:
            coco = CocoMethod(settings.options, classes, masks)
            return ObjectScorer(coco, spec, classes, settings.options, model.options)
        shapes = None
        if settings.rect_batch:
            sizes = {sample.path: upright_size(sample.path) for sample in self.data.samples}
            shapes = rect_shapes(sizes, max(settings.imgsz), spec.stride, settings.rect_batch)
        whole_masks &= spec.task == "segment"
        yolo = YoloMethod(
            spec, settings.training_code, settings.options, classes, settings.imgsz, shapes, masks, whole_masks
        )
        return ObjectScorer(yolo, spec, classes, settings.options, model.options)


def _read(sample: Sample, bit_depth: int | None) -> Image | InputError:
    try:
        image = read_image(sample.path, bit_depth)
        sample.require_size(size_of(image))
    except InputError as error:
        return error
    return image


def _listed(errors: Sequence[InputError]) -> list[str]:
    more = [f"... and {len(errors) - _PROBLEMS_SHOWN} more."] * (len(errors) > _PROBLEMS_SHOWN)
    return [*map(str, errors[:_PROBLEMS_SHOWN]), *more]


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)
