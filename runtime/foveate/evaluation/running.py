"""Running a model over a data set, and scoring it."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from foveate.arrays import Image, Size
from foveate.datasets.classes import ClassMap, match_classes, one_class
from foveate.datasets.samples import DataSet, Sample
from foveate.engines import is_engine_file
from foveate.errors import DataError, InputError, OptionError
from foveate.evaluation.metrics import metric_of
from foveate.evaluation.result import Evaluation
from foveate.evaluation.saving import saving
from foveate.evaluation.scorers import Scorer, Setup
from foveate.evaluation.settings import DEFAULT_METHOD, Keywords, MethodName, Settings
from foveate.loading import AnyPath, is_remote, load, read_plan
from foveate.masking import refuse_addresses
from foveate.model import Model
from foveate.options import network_size, one_of
from foveate.pipelines import Pipeline, size_of
from foveate.sources.images import read_image
from foveate.tasks import task_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Progress = Callable[[int, int], None]  # told how many pictures are done, and of how many

_PROBLEMS_SHOWN = 20

log = logging.getLogger(__name__)


def evaluate(
    model: Model | AnyPath,
    data: AnyPath,
    *,
    imgsz: int | Size | None = None,
    progress: Progress | None = None,
    **keywords: "Unpack[Keywords]",
) -> Evaluation:
    """Measure mAP or top-1 on a data.yaml, a YOLO data set's folder, a COCO JSON file or a folder of class folders.

    The keywords are the options of `foveate val`. `method="coco"`, the default, scores what `predict` gives by COCO's
    own rules, and "yolo" gives the training code's numbers. Classes are matched by name: `names` stands in for the
    model's, and `by_id` goes by position. A bad label or picture is an error, unless `skip_bad`. Options such as
    `conf` and `iou` replace the method's own.
    """
    refuse_addresses(data=data, **{name: keywords.get(name) for name in ("images", "save_json", "save_txt")})
    if isinstance(model, Model):
        name = ""
        size = model.spec.imgsz if imgsz is None else network_size(imgsz, model.spec.stride)
    else:
        name = os.fspath(model)
        model, size = load_for(name, keywords.get("rect", False), imgsz=imgsz)
    return Evaluator.open(Path(data), model, size, keywords).run(model, name, progress, outputs=keywords)


def load_for(path: str, rect: bool, **settings: Any) -> tuple[Model, Size]:
    """Load a model, and return it with the size that pictures are fitted into.

    Rectangular batches need a stride of room beyond that size, so for them the model is loaded larger.
    """
    if not rect or is_remote(path):
        model = load(path, **settings)
        return model, model.spec.imgsz
    imgsz = settings.pop("imgsz")
    if is_engine_file(path):
        model = load(path, **settings)
        stride = model.spec.stride
        return model, network_size(imgsz or max(max(model.spec.imgsz) - stride, stride), stride)
    plan = read_plan(path)
    size = plan.input_size(imgsz)
    return load(path, imgsz=plan.size or max(size) + plan.spec.stride, **settings), size


@dataclass(frozen=True)
class Evaluator:
    """The data and the settings, which several models can be put through."""

    data: DataSet
    settings: Settings
    keywords: Keywords
    _logged: set[str] = field(default_factory=set)  # notes, which are not repeated for the next model

    @classmethod
    def open(cls, path: Path, model: Model, imgsz: Size, keywords: Keywords) -> "Evaluator":
        """Read the labels that the model's task needs, and settle how it is measured."""
        metric = metric_of(model.spec)
        one_of("method", keywords.get("method", DEFAULT_METHOD), get_args(MethodName))
        data = metric.open_data(path, model.spec, keywords.get("split"), keywords.get("images"))
        return cls(data, metric.settings(model, imgsz, data, keywords), keywords)

    def run(
        self, model: Model, name: str = "", progress: Progress | None = None, outputs: Keywords | None = None
    ) -> Evaluation:
        """Measure the model, which the result calls `name`. `outputs` may hold the keywords that save its results."""
        settings = self.settings
        result = self._measure(model, name, progress, outputs or {})
        if settings.method != "coco" or not (settings.tile or settings.options.merge):
            return result
        # Tiles and merging let faint detections reshape sure ones, so only a run at that threshold shows what it gives.
        at_best_conf = replace(settings, options=replace(settings.options, conf=result["box"]["conf"]))
        return result.with_precision_of(replace(self, settings=at_best_conf)._measure(model, name, progress, {}))

    def _measure(self, model: Model, name: str, progress: Progress | None, outputs: Keywords) -> Evaluation:
        start = time.perf_counter()
        spec = model.spec
        saves_results = bool(outputs.get("save_json") or outputs.get("save_txt"))
        if saves_results and not spec.finds_objects:
            noun = task_of(spec).noun
            raise OptionError(f"--save-json and --save-txt keep detections. For a {noun}, use `foveate predict`.")
        if self.settings.imgsz != spec.imgsz and not self.settings.rect_batch:
            raise OptionError("This model was loaded at another size. Give imgsz to `load`, or pass its path.")
        self._require_tolerated(self.data.bad)
        classes = self._classes(model)
        scorer = metric_of(spec).scorer(Setup(model, self.data, classes, self.settings, saves_results))
        scored = self._score(model, scorer, progress, outputs)
        seconds = time.perf_counter() - start

        findings = scorer.finish(scored)
        notes = [*scored.notes, *classes.notes, *_notes_on_unscored(scored), *findings.notes]
        for note in notes:
            if note not in self._logged:
                self._logged.add(note)
                log.warning("%s", note)
        about = {
            "model": name,
            "task": spec.task,
            "device": str(model.target),
            "data": scored.source,
            "folder": str(self.data.folder),
            "lacking": classes.lacking,
            "bit_depth": model.bit_depth,
            "images": len(scored.samples),
            "seconds": round(seconds, 2),
            "notes": notes,
            "skipped": [{"source": error.source, "error": error.reason} for error in scored.bad],
            **findings.counts,
        }
        settings = {**self.settings.describe(spec), "data": scored.fingerprint()}
        return Evaluation(**vars(findings), settings=settings, about=about)

    def _score(self, model: Model, scorer: Scorer, progress: Progress | None, outputs: Keywords) -> DataSet:
        """Put every picture through the scorer. Return the data set, with those that can't be read among its bad."""
        data = self.data
        step = model.scheduler.batch_size
        batches = (data.samples[at : at + step] for at in range(0, len(data.samples), step))
        judged = model.scheduler.map(partial(_judge, scorer, model.bit_depth), batches)
        scored: list[Sample] = []
        unreadable: list[InputError] = []
        with saving(data, outputs) as save, closing(judged):
            for samples, outcomes, errors in judged:
                self._require_tolerated(errors)
                unreadable += errors
                scored += samples
                for outcome in outcomes:
                    scorer.add(outcome)
                    save(outcome)
                if progress:
                    progress(len(scored) + len(unreadable), len(data.samples))
            if not scored:
                raise DataError(_listing(f"{data.source} has no images that can be scored.", data.bad + unreadable))
        return replace(data, samples=scored, bad=data.bad + unreadable)

    def _require_tolerated(self, errors: list[InputError]) -> None:
        if errors and not self.keywords.get("skip_bad"):
            head = f"{self.data.source} has bad labels or images. Correct them, or pass --skip-bad to leave them out."
            raise DataError(_listing(head, errors))

    def _classes(self, model: Model) -> ClassMap:
        """Match the model's classes with the data's, and keep those that are to be scored."""
        names = tuple(self.keywords.get("names") or model.spec.names)
        if len(names) != len(model.spec.names):
            raise OptionError(f"The model has {len(model.spec.names)} classes, and {len(names)} names were given.")
        wanted = self.settings.options.classes
        if self.settings.single_cls and wanted is None:
            return one_class(names, self.data)
        classes = match_classes(names, self.data, self.keywords.get("by_id", False))
        classes = classes if wanted is None else classes.only(wanted)
        return classes.as_one() if self.settings.single_cls else classes


def _judge(
    scorer: Scorer, bit_depth: int | None, pipeline: Pipeline, batch: list[Sample]
) -> tuple[list[Sample], Sequence[Any], list[InputError]]:
    """Decode and judge a batch, on a worker. Return the samples that were read, their outcomes, and the errors."""
    samples: list[Sample] = []
    images: list[Image] = []
    errors = []
    for sample in batch:
        try:
            image = read_image(sample.path, bit_depth)
            sample.require_size(size_of(image))
        except InputError as error:
            errors.append(error)
        else:
            samples.append(sample)
            images.append(image)
    return samples, scorer.judge(pipeline, samples, images) if samples else [], errors


def _notes_on_unscored(data: DataSet) -> list[str]:
    notes = []
    if crowds := data.crowds:
        notes.append(f"Crowd regions are not scored ({crowds}). If one is a single object, set its iscrowd to 0.")
    if data.bad:
        notes.append(_listing(f"Left out as bad ({len(data.bad)}):", data.bad))
    return notes


def _listing(head: str, errors: Sequence[InputError]) -> str:
    """Return a message with the first errors under it, one on each line."""
    more = [f"... and {len(errors) - _PROBLEMS_SHOWN} more."] if len(errors) > _PROBLEMS_SHOWN else []
    return "\n  ".join([head, *map(str, errors[:_PROBLEMS_SHOWN]), *more])
