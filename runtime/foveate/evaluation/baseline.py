"""How much worse a model is than another, on the same data at the same settings."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

from foveate.datasets.samples import some_of
from foveate.errors import DataError, OptionError
from foveate.evaluation.old_reports import upgraded
from foveate.evaluation.result import REPORT_VERSION, Figures, headline
from foveate.tables import table

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Change:
    """In points. A loss is a positive drop."""

    what: str
    before: float
    after: float
    allowed: float
    decisive: bool = True  # as against a guard beside the main figures, such as the worst class

    @property
    def drop(self) -> float:
        return self.before - self.after

    @property
    def too_large(self) -> bool:
        return not self.drop <= self.allowed + _ROUNDING


@dataclass(frozen=True)
class Changes:
    """Each total, and for each the class that is nearest its limit or furthest past it."""

    rows: list[Change]

    @property
    def failures(self) -> list[str]:
        return [f"{row.what} fell by {row.drop:.2f} points" for row in self.rows if row.too_large]

    @property
    def drop(self) -> float:
        return max(row.drop for row in self.rows if row.decisive)

    def to_dict(self) -> Figures:
        rows = [
            {name: getattr(row, name) for name in ("what", "before", "after", "drop", "allowed")} for row in self.rows
        ]
        return {"worse": bool(self.failures), "points": rows}

    def __str__(self) -> str:
        rows = [
            [row.what, *map("{:.2f}".format, (row.before, row.after, row.drop, row.allowed)), "WORSE" * row.too_large]
            for row in self.rows
        ]
        return table(["points", "baseline", "model", "drop", "allowed", ""], rows)


def changes(before: Figures, after: Figures, max_drop: float, max_class_drop: float | None = None) -> Changes:
    """From two JSON reports.

    By default a class with n labels may lose 100 / sqrt(n) points more than the totals, since one label is worth
    100 / n and any rounding moves a few. Otherwise every rare class would fail every check.
    """
    if lacking := sorted(set(before["lacking"]) - set(after["lacking"])):  # it would score low, and anything would pass
        raise DataError(f"The baseline lacks classes that the model has: {some_of(lacking)}. Compare like with like.")
    if not any(headline(before).values()):
        raise DataError("The model to compare with scores 0 on this data, so no loss could show. Check the labels.")
    rows, earlier = [], {row["class"]: row for row in before["classes"]}
    for measure, value in headline(before).items():
        if measure not in headline(after):
            raise OptionError(f"The baseline has a {measure}, and this model has none. Compare like with like.")
        rows.append(Change(measure, 100 * value, 100 * headline(after)[measure], max_drop))
        by_class = [
            Change(
                f"{measure} of {row['class']} ({row['labels']} labelled)",
                100 * headline(earlier[row["class"]])[measure],
                100 * headline(row)[measure],
                max_drop + 100 / math.sqrt(row["labels"]) if max_class_drop is None else max_class_drop,
                decisive=False,
            )
            for row in after["classes"]
            if row["class"] in earlier
        ]
        rows += sorted(by_class, key=lambda change: (change.too_large, change.drop / (change.allowed + 1)))[-1:]
    return Changes(rows)


def read_report(path: Path) -> Figures:
    try:
        report: Figures = json.loads(path.read_bytes())
        if report["version"] > REPORT_VERSION:
            raise DataError(f"{path} is from a later foveate. Upgrade, or measure the baseline again.")
        dict(report["settings"]), changes(report, report, 0).rows[0]
        return upgraded(report)
    except OSError as error:
        raise DataError(f"Can't read the baseline {path}: {error.strerror}.") from error
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise DataError(f"{path} is not a report that `foveate val --json` wrote.") from error


def require_same_settings(report: Figures, settings: Figures) -> None:
    earlier = report["settings"]
    if differing := [name for name, value in settings.items() if earlier.get(name) != value]:
        parts = [
            "on other images or labels" if name == "data" else f"with {name} {earlier.get(name)}, not {settings[name]}"
            for name in differing
        ]
        raise OptionError(f"The baseline was measured {'; '.join(parts)}. Use its settings, or measure it again.")
