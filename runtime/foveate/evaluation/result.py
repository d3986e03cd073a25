"""What an evaluation found, as attributes, JSON, a table and a page."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foveate.evaluation.metrics import METRICS
from foveate.evaluation.report import REPORT_VERSION, Column, Figures, Findings
from foveate.files import save
from foveate.masking import refuse_addresses
from foveate.tables import table


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Findings):
    """A scorer's findings, with what was measured and how. All figures are fractions from 0 to 1."""

    settings: Figures  # all that must be equal for two evaluations to be compared
    about: Figures  # the model, its task, the device, the data and its counts, and notes on what was odd

    def __getitem__(self, key: str) -> Any:
        """Return an entry of the JSON report, such as `result["box"]["map"]` or `result["top1"]`."""
        return self.to_dict()[key]

    def __repr__(self) -> str:
        return f"Evaluation({', '.join(f'{name} {value:.4f}' for name, value in headline(self.totals).items())})"

    def __str__(self) -> str:
        columns = self._columns()
        overall = {**self.to_dict(), "class": "all"}
        rows = [[row["class"], *(column.text(row) for column in columns)] for row in [*self.classes, overall]]
        return table(["class", *(column.heading for column in columns)], rows)

    def to_dict(self) -> Figures:
        """Return the JSON report."""
        front = {"version": REPORT_VERSION, **self.totals, **self.about}
        thresholds = {"class_conf": self.class_conf} if self.curves else {}
        return {**front, "settings": self.settings, **thresholds, "classes": self.classes}

    def save_report(self, folder: str | os.PathLike[str]) -> Path:
        """Write one self-contained page, `index.html`, and return its path."""
        from foveate.evaluation.page import render_page  # most runs never need Jinja

        refuse_addresses(folder=Path(folder))
        path = Path(folder, "index.html")
        save(path, render_page(self, self._columns(), self.about, self.settings).encode(errors="replace"))
        return path

    def with_precision_of(self, other: "Evaluation") -> "Evaluation":
        """Return this evaluation, with the precision and recall that `other` has at the threshold that it ran at."""
        curves = other.curves["box"]
        by_class = {"precision": curves.precision[:, 0], "recall": curves.recall[:, 0]}
        totals = self.totals["box"] | {name: float(values.mean()) for name, values in by_class.items()}
        classes = [
            row | {"box": row["box"] | {name: float(values[at]) for name, values in by_class.items()}}
            for at, row in enumerate(self.classes)
        ]
        return replace(self, totals=self.totals | {"box": totals}, classes=classes)

    def _columns(self) -> list[Column]:
        report = self.to_dict()
        columns = [Column("images", ("images",)), *METRICS[report["task"]].columns]
        return [column for column in columns if column.is_in(report)]


def headline(figures: Figures) -> dict[str, float]:
    """Return the figures that a model is judged by, from the totals or a class's row of any task's report."""
    columns = (column for metric in METRICS.values() for column in metric.columns)
    return {column.heading: column.value(figures) for column in columns if column.decisive and column.is_in(figures)}
