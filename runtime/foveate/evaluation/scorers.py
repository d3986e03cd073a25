"""Turning a model's answers for each picture into totals and rows by class."""

from collections.abc import Sequence
from typing import Any, Protocol, cast

import numpy as np

from foveate.arrays import Array, Image
from foveate.datasets.classes import ClassMap
from foveate.datasets.samples import Sample
from foveate.errors import DataError
from foveate.evaluation.curves import CONFS, Curves, Tally
from foveate.evaluation.matching import Judged, in_crowds
from foveate.evaluation.mistakes import Mistakes
from foveate.evaluation.result import Evaluation, Figures
from foveate.options import Options
from foveate.pipelines import Pipeline
from foveate.results import Classification, ClassScore
from foveate.spec import ModelSpec


class Scorer(Protocol):
    def judge(self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]) -> Sequence[Any]:
        """An outcome for each picture. It is called from many threads."""

    def add(self, outcome: Any) -> None: ...

    def finish(self, settings: Figures, about: Figures) -> Evaluation: ...


class Method(Protocol):
    def judge(self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]) -> list[Judged]: ...

    def add(self, judged: Judged) -> None: ...

    def finish(self, curves: dict[str, Curves]) -> dict[str, tuple[Array, dict[str, float | None]]]: ...


class ObjectScorer:
    """The method gives the AP. Precision, recall and the thresholds come from the same curves under either."""

    def __init__(self, method: Method, spec: ModelSpec, classes: ClassMap, options: Options, deployed: float) -> None:
        """Mistakes are counted at the `deployed` confidence."""
        self.judge, self._method, self._spec, self._classes = method.judge, method, spec, classes
        self._tallies: dict[str, Tally] = {}
        self._labels, self._images = np.zeros((2, len(classes.names)), np.int64)
        self._mistakes = Mistakes(max(deployed, options.conf))
        self._options, self._overfull = options, 0

    def add(self, judged: Judged) -> None:
        self._method.add(judged)
        self._mistakes.add_objects(judged)
        counts = np.bincount(judged.labels.class_ids[~judged.labels.crowd], minlength=len(self._labels))
        self._overfull += counts.sum() > self._options.max_det
        self._labels += counts
        self._images += counts > 0
        found, counted = judged.found, ~in_crowds(judged)
        for kind, hits in judged.hits.items():
            self._tallies.setdefault(kind, Tally()).add(found.scores[counted], found.class_ids[counted], hits[counted])

    def finish(self, settings: Figures, about: Figures) -> Evaluation:
        labelled, names = np.flatnonzero(self._labels), self._classes.names
        if not len(labelled):
            raise DataError(f"{about['data']} has no labels of the classes that are scored, so there is no mAP.")
        curves = {kind: tally.curves(self._labels, self._options.conf) for kind, tally in self._tallies.items()}
        rows: list[Figures] = [
            {"class": names[at], "class_id": at, "images": int(self._images[at]), "labels": int(self._labels[at])}
            for at in labelled.tolist()
        ]
        totals = {}
        for kind, (ap, further) in self._method.finish(curves).items():
            columns = {"map": ap.mean(axis=1), "map50": ap[:, 0], "map75": ap[:, 5]}
            if kind in curves:
                peak = curves[kind].peak
                columns |= {"precision": curves[kind].precision[:, peak], "recall": curves[kind].recall[:, peak]}
                further["conf"] = round(float(CONFS[peak]), 3)
            totals[kind] = {name: float(values[labelled].mean()) for name, values in columns.items()} | further
            for row in rows:
                row[kind] = {name: float(values[row["class_id"]]) for name, values in columns.items()}
        best = np.append(curves["box"].best_conf, [np.nan])[self._classes.of_model]  # the last is for the unscored
        for row in rows:
            row["best_conf"] = None if np.isnan(conf := curves["box"].best_conf[row["class_id"]]) else float(conf)
        class_conf = {name: conf for name, conf in zip(self._spec.names, best.tolist(), strict=True) if conf >= 0}
        if self._overfull:
            about["notes"].append(
                f"Some images have more labels than max_det allows ({self._overfull}). Raise --max-det."
            )
        about = {**about, "labels": int(self._labels.sum())}
        return Evaluation(totals, rows, class_conf, settings, about, names, self._spec.names, curves, self._mistakes)


class ClassScorer:
    def __init__(self, options: Options, classes: ClassMap) -> None:
        self._options, self._classes, self._mistakes = options, classes, Mistakes(0)
        self._counts = np.zeros((len(classes.names), 3), np.int64)  # pictures, top-1 hits, top-5 hits

    def judge(
        self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]
    ) -> list[tuple[Sample, list[ClassScore]]]:
        tops = [cast(Classification, result).top(5) for result in pipeline.run(images, self._options)]
        return list(zip(samples, tops, strict=True))

    def add(self, outcome: tuple[Sample, list[ClassScore]]) -> None:
        (sample, top), classes = outcome, self._classes
        truth = int(classes.of_data[cast(int, sample.truth)])
        guesses = classes.of_model[[best.class_id for best in top]].tolist()
        self._counts[truth] += 1, truth == guesses[0], truth in guesses
        caption = f"{classes.names[truth]}, taken for {top[0].name} ({top[0].score:.2f})"
        self._mistakes.add_class(sample.path, truth, guesses[0], top[0].score, caption)

    def finish(self, settings: Figures, about: Figures) -> Evaluation:
        def figures(images: int, top1: int, top5: int) -> Figures:
            return {"top1": top1 / images, "top5": top5 / images}

        rows = [
            {"class": name, "class_id": class_id, "images": counts[0], "labels": counts[0], **figures(*counts)}
            for class_id, (name, counts) in enumerate(zip(self._classes.names, self._counts.tolist(), strict=True))
            if counts[0]
        ]
        totals, about = figures(*self._counts.sum(axis=0).tolist()), {**about, "labels": about["images"]}
        return Evaluation(totals, rows, {}, settings, about, self._classes.names, mistakes=self._mistakes)
