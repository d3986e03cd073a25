"""Turning a model's results for each picture into totals and rows by class."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

import numpy as np

from foveate.arrays import Array, Image
from foveate.datasets.classes import ClassMap
from foveate.datasets.samples import DataSet, Sample
from foveate.errors import DataError
from foveate.evaluation.curves import Curves, Ranking, Tally
from foveate.evaluation.matching import Judged, in_crowds
from foveate.evaluation.mistakes import Mistakes
from foveate.evaluation.report import Figures, Findings
from foveate.evaluation.settings import Settings
from foveate.model import Model
from foveate.pipelines import Pipeline
from foveate.results import Classification, ClassScore
from foveate.tasks import task_of


@dataclass(frozen=True)
class Setup:
    """What a scorer is made from."""

    model: Model
    data: DataSet
    classes: ClassMap
    settings: Settings
    saves_results: bool


class Scorer(Protocol):
    """Scores one model on one data set."""

    def judge(self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]) -> Sequence[Any]:
        """Run a batch, and return an outcome for each picture. Many threads call this, so it must change nothing."""

    def add(self, outcome: Any) -> None:
        """Count one picture's outcome. One thread calls this, in the order of the pictures."""

    def finish(self, scored: DataSet) -> Findings:
        """Return the figures. `scored` is the data set without the pictures that could not be read."""


class TopKScorer:
    """Counts how often a picture's class is the model's best guess, and how often it is among its best five."""

    def __init__(self, setup: Setup) -> None:
        self._options = setup.settings.options
        self._classes = setup.classes
        self._mistakes = Mistakes()
        self._counts = np.zeros((len(setup.classes.names), 3), np.int64)  # pictures, top-1 hits, top-5 hits

    def judge(
        self, pipeline: Pipeline, samples: Sequence[Sample], images: Sequence[Image]
    ) -> list[tuple[Sample, list[ClassScore]]]:
        tops = [cast(Classification, result).top(5) for result in pipeline.run(images, self._options)]
        return list(zip(samples, tops, strict=True))

    def add(self, outcome: tuple[Sample, list[ClassScore]]) -> None:
        sample, top = outcome
        truth = int(self._classes.of_data[cast(int, sample.truth)])
        guesses = self._classes.of_model[[guess.class_id for guess in top]].tolist()
        self._counts[truth] += 1, truth == guesses[0], truth in guesses
        caption = f"{self._classes.names[truth]}, taken for {top[0].name} ({top[0].score:.2f})"
        self._mistakes.add_class(sample.path, truth, guesses[0], top[0].score, caption)

    def finish(self, scored: DataSet) -> Findings:
        def shares(images: int, top1: int, top5: int) -> Figures:
            return {"top1": top1 / images, "top5": top5 / images}

        names = self._classes.names
        rows = [
            {"class": name, "class_id": class_id, "images": counts[0], "labels": counts[0], **shares(*counts)}
            for class_id, (name, counts) in enumerate(zip(names, self._counts.tolist(), strict=True))
            if counts[0]
        ]
        totals = shares(*self._counts.sum(axis=0).tolist())
        return Findings(totals, rows, {"labels": len(scored.samples)}, names, self._mistakes)


@dataclass(frozen=True)
class Block:
    """One block of a report's mAP: that of all the boxes, or of all the masks."""

    ap: Array  # (classes that have labels, IoU levels)
    curves: Curves | None
    further: Figures = field(default_factory=dict)  # totals that only one method gives

    def by_class(self) -> dict[str, Array]:
        """Return each figure, for every class that has labels."""
        figures = {"map": self.ap.mean(axis=1), "map50": self.ap[:, 0], "map75": self.ap[:, 5]}
        if self.curves:
            figures["precision"] = self.curves.precision[:, self.curves.peak]
            figures["recall"] = self.curves.recall[:, self.curves.peak]
        return figures

    def totals(self) -> Figures:
        """Return the means over the classes, and the further figures."""
        figures = {name: float(values.mean()) for name, values in self.by_class().items()} | self.further
        if self.curves:
            figures["conf"] = float(self.curves.confs[self.curves.peak])
        return figures


class ObjectScorer(ABC):
    """Counts the labels, and ranks the detections. A subclass is a method: it matches the two, and works out AP."""

    _PRECISION_IS: str  # completes "Precision and recall are", before a confidence

    def __init__(self, setup: Setup) -> None:
        self._spec = setup.model.spec
        self._classes = setup.classes
        self._options = setup.settings.options
        self._deployed = setup.model.options
        self._gives_masks = "masks" in task_of(self._spec).columns
        self._scores_masks = self._gives_masks and setup.data.has_masks
        self._tallies: dict[str, Tally] = {}
        self._labels = np.zeros(len(setup.classes.names), np.int64)  # of each class
        self._images = np.zeros_like(self._labels)  # that have each class
        self._mistakes = Mistakes(max(self._deployed.conf, self._options.conf))
        self._most_objects = 0

    @abstractmethod
    def _blocks(self, rankings: dict[str, list[Ranking]]) -> dict[str, Block]:
        """Return the report's blocks: "box", and perhaps more."""

    def add(self, judged: Judged) -> None:
        self._mistakes.add_objects(judged)
        counts = np.bincount(judged.labels.class_ids[~judged.labels.crowd], minlength=len(self._labels))
        self._most_objects = max(self._most_objects, int(counts.sum()))
        self._labels += counts
        self._images += counts > 0
        found = judged.found
        counted = ~in_crowds(judged)
        for kind, hits in judged.hits.items():
            self._tallies.setdefault(kind, Tally()).add(found.scores[counted], found.class_ids[counted], hits[counted])

    def finish(self, scored: DataSet) -> Findings:
        if not self._labels.any():
            raise DataError(f"{scored.source} has no labels of the classes that are scored, so there is no mAP.")
        rankings = {kind: tally.rankings(self._labels) for kind, tally in self._tallies.items()}
        blocks = self._blocks(rankings)
        totals = {kind: block.totals() for kind, block in blocks.items()}
        rows = self._rows(rankings["box"], blocks)
        best_conf = {row["class_id"]: row["best_conf"] for row in rows if row["best_conf"] is not None}
        scored_as = zip(self._spec.names, self._classes.of_model.tolist(), strict=True)
        peak = f"conf {totals['box']['conf']:g}, where the mean F1 peaks"
        return Findings(
            totals,
            rows,
            counts={"crowds": scored.crowds, "labels": int(self._labels.sum())},
            names=self._classes.names,
            mistakes=self._mistakes,
            notes=self._notes_on_max_det(),
            curves={kind: block.curves for kind, block in blocks.items() if block.curves},
            class_conf={name: best_conf[class_id] for name, class_id in scored_as if class_id in best_conf},
            model_names=self._spec.names,
            about_precision=f"Precision and recall are {self._PRECISION_IS} at {peak}.",
        )

    def _rows(self, rankings: list[Ranking], blocks: dict[str, Block]) -> list[Figures]:
        """Return the report's row for each class that has labels."""
        figures = {kind: block.by_class() for kind, block in blocks.items()}
        floors = self._classes.scored(self._options.class_conf)
        return [
            {
                "class": self._classes.names[ranking.class_id],
                "class_id": ranking.class_id,
                "images": int(self._images[ranking.class_id]),
                "labels": ranking.labels,
                **{kind: {name: float(values[at]) for name, values in figures[kind].items()} for kind in figures},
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
