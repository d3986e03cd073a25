"""How much worse a model is than another, on the same data at the same settings."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foveate.datasets import open_data
from foveate.datasets.samples import some_of
from foveate.errors import DataError, OptionError
from foveate.evaluation.report import REPORT_VERSION, Figures
from foveate.evaluation.result import headline
from foveate.evaluation.running import Evaluator
from foveate.evaluation.settings import COCO_MAX_DET
from foveate.evaluation.training_code import ULTRALYTICS, YOLOV5
from foveate.spec import ModelSpec
from foveate.tables import table

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Change:
    """How one figure has changed, in points. A loss is a positive drop."""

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
        return not self.drop <= self.allowed + _ROUNDING  # so that NaN is too large

    def points(self) -> dict[str, float]:
        return {"before": self.before, "after": self.after, "drop": self.drop, "allowed": self.allowed}


@dataclass(frozen=True)
class Changes:
    """Each total, and for each the class that is nearest its limit or furthest past it."""

    rows: list[Change]

    @property
    def failures(self) -> list[str]:
        return [f"{row.what} fell by {row.drop:.2f} points" for row in self.rows if row.too_large]

    @property
    def drop(self) -> float:
        """The largest loss among the main figures."""
        return max(row.drop for row in self.rows if row.decisive)

    def to_dict(self) -> Figures:
        return {"worse": bool(self.failures), "points": [{"what": row.what, **row.points()} for row in self.rows]}

    def __str__(self) -> str:
        rows = [
            [row.what, *(f"{points:.2f}" for points in row.points().values()), "WORSE" if row.too_large else ""]
            for row in self.rows
        ]
        return table(["points", "baseline", "model", "drop", "allowed", ""], rows)


def changes(before: Figures, after: Figures, max_drop: float, max_class_drop: float | None = None) -> Changes:
    """Compare two JSON reports.

    By default a class with n labels may lose 100 / sqrt(n) points more than the totals, since one label is worth
    100 / n and any rounding moves a few. Otherwise every rare class would fail every check.
    """
    if lacking := sorted(set(before["lacking"]) - set(after["lacking"])):  # it would score low, and anything would pass
        raise DataError(f"The baseline lacks classes that the model has: {some_of(lacking)}. Compare like with like.")
    if not any(headline(before).values()):
        raise DataError("The model to compare with scores 0 on this data, so no loss could show. Check the labels.")
    earlier = {row["class"]: row for row in before["classes"]}
    rows = []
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
        by_class.sort(key=lambda change: (change.too_large, change.drop / (change.allowed + 1)))
        rows += by_class[-1:]
    return Changes(rows)


def read_report(path: Path) -> Figures:
    """Read what `foveate val --json` wrote, in this version or an earlier one."""
    try:
        report: Figures = json.loads(path.read_bytes())
        if report["version"] > REPORT_VERSION:
            raise DataError(f"{path} is from a later foveate. Upgrade, or measure the baseline again.")
        report["settings"] = dict(report["settings"])
        changes(report, report, 0)  # this reads every figure, so a damaged report fails here
        if report["version"] == 1 and report["settings"]["method"] == "yolo":
            report["settings"]["training_code"] = ULTRALYTICS.name  # version 1 knew no other, and didn't say
        return report
    except OSError as error:
        raise DataError(f"Can't read the baseline {path}: {error.strerror}.") from error
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise DataError(f"{path} is not a report that `foveate val --json` wrote.") from error


def require_same_settings(report: Figures, settings: Figures) -> None:
    """Refuse a baseline that was measured with other settings, or on other data."""
    earlier = report["settings"]
    if differing := [name for name, value in settings.items() if earlier.get(name) != value]:
        parts = [
            "on other images or labels" if name == "data" else f"with {name} {earlier.get(name)}, not {settings[name]}"
            for name in differing
        ]
        raise OptionError(f"The baseline was measured {'; '.join(parts)}. Use its settings, or measure it again.")


def as_version_1(evaluator: Evaluator, spec: ModelSpec) -> Evaluator:
    """Return an evaluator that measures as version 1 did, to compare with a report of that version.

    It had one `max_det` for all data and one recipe for all families, and took CVAT's labels as they were written.
    Measured by today's rules, the difference would pass for a loss, or would hide one.
    """
    if not spec.finds_objects:
        return evaluator
    data = evaluator.data
    settings = evaluator.settings
    given = evaluator.keywords
    if data.amended:
        data = open_data(Path(data.source), spec, images=given.get("images"), as_written=True)
    defaults: dict[str, Any] = {"max_det": COCO_MAX_DET}
    if settings.training_code:
        defaults = {"iou": YOLOV5.iou if spec.layout == "yolov5" else ULTRALYTICS.iou}
        batch = settings.rect_batch and (given.get("rect_batch") or ULTRALYTICS.rect_batch)
        settings = replace(settings, training_code=ULTRALYTICS, rect_batch=batch)
    not_given = {name: value for name, value in defaults.items() if given.get(name) is None}
    return replace(evaluator, data=data, settings=replace(settings, options=replace(settings.options, **not_given)))
