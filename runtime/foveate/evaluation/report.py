"""The parts of a report: what a scorer found, and the columns that show it."""

from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any

from foveate.evaluation.curves import Curves
from foveate.evaluation.mistakes import Mistakes

REPORT_VERSION = 2

Figures = dict[str, Any]  # a JSON report, or a part of one


@dataclass(frozen=True)
class Column:
    """One figure of a report, which the totals and each class's row hold under the same keys."""

    heading: str
    keys: tuple[str, ...]  # such as ("box", "map50")
    decisive: bool = False  # whether a model is judged by it against a baseline

    def is_in(self, figures: Figures) -> bool:
        return self.keys[0] in figures

    def value(self, figures: Figures) -> Any:
        return reduce(getitem, self.keys, figures)

    def text(self, figures: Figures) -> str:
        """Return a count as it is, and a fraction in points."""
        value = self.value(figures)
        return str(value) if isinstance(value, int) else f"{100 * value:.1f}"


@dataclass(frozen=True)
class Findings:
    """What a scorer makes of all the pictures. Its figures are fractions from 0 to 1."""

    totals: Figures  # such as "box" and "mask", each with "map", "map50" and more; or "top1" and "top5"
    classes: list[Figures]  # the same for each class that has labels, with "class", "images" and "labels"
    counts: dict[str, int]  # of what was scored: "labels", and perhaps more
    names: tuple[str, ...]  # of the classes that were scored
    mistakes: Mistakes = field(default_factory=Mistakes)
    notes: list[str] = field(default_factory=list)
    # The rest is for results that are kept or dropped by their confidence.
    curves: dict[str, Curves] = field(default_factory=dict)
    class_conf: dict[str, float] = field(default_factory=dict)  # each class's threshold of best F1, as `load` takes it
    model_names: tuple[str, ...] = ()
    about_precision: str = ""  # a sentence on how precision and recall were measured
