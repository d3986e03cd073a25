"""What an evaluation found, as attributes, JSON and a table."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from foveate.evaluation.curves import Curves
from foveate.evaluation.mistakes import Mistakes
from foveate.tables import table

REPORT_VERSION = 2

Figures = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """All figures are fractions from 0 to 1."""

    totals: Figures  # "box" and "mask", each with "map", "map50" and more; or "top1" and "top5"
    classes: list[Figures]  # the same for each class that has labels
    class_conf: dict[str, float]  # each class's threshold of best F1, as `load` takes it
    settings: Figures  # all that must be equal for two evaluations to be compared
    about: Figures  # the model, the device, the data and its counts, and notes on what was odd
    names: tuple[str, ...]  # of the classes that were scored
    model_names: tuple[str, ...] = ()
    curves: dict[str, Curves] = field(default_factory=dict)
    mistakes: Mistakes = field(default_factory=lambda: Mistakes(0))

    def __getitem__(self, key: str) -> Any:
        """An entry of the JSON report, such as `result["box"]["map"]` or `result["top1"]`."""
        return self.to_dict()[key]

    def __repr__(self) -> str:
        return f"Evaluation({', '.join(f'{name} {value:.4f}' for name, value in headline(self.totals).items())})"

    def __str__(self) -> str:
        columns = self.columns()
        everything = {"class": "all", "images": self.about["images"], "labels": self.about["labels"], **self.totals}
        rows = [[row["class"], *(cell(row, path) for path in columns.values())] for row in [*self.classes, everything]]
        return table(["class", *columns], rows)

    def columns(self) -> dict[str, tuple[str, ...]]:
        """The table's headings, and the keys that lead to each in a class's row."""
        if "top1" in self.totals:
            return {"images": ("images",), "top-1": ("top1",), "top-5": ("top5",)}
        columns: dict[str, tuple[str, ...]] = {"images": ("images",), "labels": ("labels",)}
        columns |= {"precision": ("box", "precision"), "recall": ("box", "recall")}
        for kind in self.totals:
            columns |= {f"{kind} mAP50": (kind, "map50"), f"{kind} mAP": (kind, "map")}
        return columns

    @property
    def about_precision(self) -> str:
        """A sentence on what a detector's precision and recall are."""
        place = f"conf {self.totals['box']['conf']:g}, where the mean F1 peaks"
        if self.settings["method"] == "yolo":
            return f"Precision and recall are interpolated as in training, at {place}."
        return f"Precision and recall are those of predict at {place}."

    def with_precision_of(self, other: "Evaluation") -> "Evaluation":
        """This evaluation, with the precision and recall that `other` has at the threshold that it ran at."""
        curves = other.curves["box"]
        columns = {"precision": curves.precision[:, 0], "recall": curves.recall[:, 0]}
        totals = self.totals["box"] | {name: float(values.mean()) for name, values in columns.items()}
        classes = [
            row | {"box": row["box"] | {name: float(values[at]) for name, values in columns.items()}}
            for at, row in enumerate(self.classes)
        ]
        return replace(self, totals=self.totals | {"box": totals}, classes=classes)

    def to_dict(self) -> Figures:
        thresholds = {} if "top1" in self.totals else {"class_conf": self.class_conf}
        front = {"version": REPORT_VERSION, **self.totals, **self.about}
        return {**front, "settings": self.settings, **thresholds, "classes": self.classes}

    def save_report(self, folder: str | os.PathLike[str]) -> Path:
        """Write one self-contained page, `index.html`, and return its path."""
        from foveate.evaluation.page import save_page

        return save_page(self, Path(folder))


def headline(figures: Figures) -> dict[str, float]:
    """The figures that a model is judged by, from the totals or a class's row."""
    if "top1" in figures:
        return {"top-1": figures["top1"]}
    return {f"{kind} mAP": figures[kind]["map"] for kind in ("box", "mask") if kind in figures}


def cell(row: Figures, path: tuple[str, ...]) -> str:
    """A count, or a fraction in points."""
    value = row[path[0]] if len(path) == 1 else row[path[0]][path[1]]
    return str(value) if isinstance(value, int) else f"{100 * value:.1f}"
