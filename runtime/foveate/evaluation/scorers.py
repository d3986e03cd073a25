"""Turning a model's answers for each picture into totals and rows by class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

import numpy as np

from foveate.arrays import Array, Image
from foveate.datasets.classes import ClassMap
from foveate.datasets.samples import Sample
from foveate.errors import DataError
from foveate.evaluation.curves import Curves, Ranking, Tally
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


@dataclass(frozen=True)
class Scores:
    """What a method makes of all the boxes, or of all the masks."""

    ap: Array  # (classes that have labels, IoU levels)
    curves: Curves | None
    totals: Figures = field(default_factory=dict)  # the method's further figures

    def by_class(self) -> dict[str, Array]:
        """Each figure, for every class that has labels."""
        figures = {"map": self.ap.mean(axis=1), "map50": self.ap[:, 0], "map75": self.ap[:, 5]}
        if self.curves:
            figures["precision"] = self.curves.precision[:, self.curves.peak]
            figures["recall"] = self.curves.recall[:, self.curves.peak]
        return figures

    def overall(self) -> Figures:
        """The means over the classes, and the further figures."""
        figures = {name: float(values.mean()) for name, values in self.by_class().items()} | self.totals
        if self.curves:
            figures["conf"] = float(self.curves.confs[self.curves.peak])
        return figures


class Method(Protocol):
    def judge(self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]) -> list[Judged]: ...

    def add(self, judged: Judged) -> None: ...

    def finish(self, rankings: dict[str, list[Ranking]]) -> dict[str, Scores]:
        """The scores of "box", and perhaps of "mask"."""


class ObjectScorer:
    """Counts the labels and collects the detections, which the method then scores."""

    def __init__(self, method: Method, spec: ModelSpec, classes: ClassMap, options: Options, deployed: Options) -> None:
        """Mistakes are counted at the `deployed` confidence."""
        self.judge = method.judge
        self._method = method
        self._spec = spec
        self._classes = classes
        self._options = options
        self._deployed = deployed
        self._tallies: dict[str, Tally] = {}
        self._labels = np.zeros(len(classes.names), np.int64)
        self._images = np.zeros_like(self._labels)
        self._mistakes = Mistakes(max(deployed.conf, options.conf))
        self._most_objects = 0

    def add(self, judged: Judged) -> None:
        self._method.add(judged)
        self._mistakes.add_objects(judged)
        counts = np.bincount(judged.labels.class_ids[~judged.labels.crowd], minlength=len(self._labels))
        self._most_objects = max(self._most_objects, int(counts.sum()))
        self._labels += counts
        self._images += counts > 0
        found = judged.found
        counted = ~in_crowds(judged)
        for kind, hits in judged.hits.items():
            self._tallies.setdefault(kind, Tally()).add(found.scores[counted], found.class_ids[counted], hits[counted])

    def finish(self, settings: Figures, about: Figures) -> Evaluation:
        if not self._labels.any():
            raise DataError(f"{about['data']} has no labels of the classes that are scored, so there is no mAP.")
        rankings = {kind: tally.rankings(self._labels) for kind, tally in self._tallies.items()}
        scores = self._method.finish(rankings)
        rows = self._rows(rankings["box"], scores)
        best = {row["class_id"]: row["best_conf"] for row in rows if row["best_conf"] is not None}
        scored_as = zip(self._spec.names, self._classes.of_model.tolist(), strict=True)
        about["notes"] += self._notes_on_max_det()
        return Evaluation(
            totals={kind: found.overall() for kind, found in scores.items()},
            classes=rows,
            class_conf={name: best[class_id] for name, class_id in scored_as if class_id in best},
            settings=settings,
            about={**about, "labels": int(self._labels.sum())},
            names=self._classes.names,
            model_names=self._spec.names,
            curves={kind: found.curves for kind, found in scores.items() if found.curves},
            mistakes=self._mistakes,
        )

    def _rows(self, rankings: list[Ranking], scores: dict[str, Scores]) -> list[Figures]:
        columns = {kind: found.by_class() for kind, found in scores.items()}
        floors = self._classes.scored(self._options.class_conf)
        return [
            {
                "class": self._classes.names[ranking.class_id],
                "class_id": ranking.class_id,
                "images": int(self._images[ranking.class_id]),
                "labels": ranking.labels,
                **{kind: {name: float(values[at]) for name, values in columns[kind].items()} for kind in columns},
                "best_conf": ranking.best_conf(floors.get(ranking.class_id, self._options.conf)),
            }
            for at, ranking in enumerate(rankings)
        ]

    def _notes_on_max_det(self) -> list[str]:
        fullest = f"An image has {self._most_objects} labels"
        if self._most_objects > self._options.max_det:
            return [f"{fullest}, and max_det is {self._options.max_det}. Raise --max-det."]
        if self._most_objects > self._deployed.max_det:
            return [f"{fullest}, and the model's own max_det is {self._deployed.max_det}. Deploy it with a higher one."]
        return []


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
