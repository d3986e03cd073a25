"""How each task is measured against labels. To give a task a metric, write its `Scorer` and add it to `METRICS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from foveate.arrays import Size
from foveate.datasets import open_class_folders, open_data
from foveate.datasets.samples import DataSet
from foveate.errors import OptionError
from foveate.evaluation.coco_method import CocoScorer
from foveate.evaluation.report import Column
from foveate.evaluation.scorers import Scorer, Setup, TopKScorer
from foveate.evaluation.settings import Keywords, Settings, object_settings, plain_settings
from foveate.evaluation.yolo_method import YoloScorer
from foveate.loading import AnyPath
from foveate.model import Model
from foveate.spec import ModelSpec
from foveate.tasks import task_of


@dataclass(frozen=True)
class Metric:
    """All that `val` and `quantize` need to know about a task."""

    open_data: Callable[[Path, ModelSpec, str | None, AnyPath | None], DataSet]  # with --split and --images last
    settings: Callable[[Model, Size, DataSet, Keywords], Settings]
    scorer: Callable[[Setup], Scorer]
    columns: tuple[Column, ...]  # of its report. Any that the scorer gives no figure for is left out

    def is_comparable_with(self, other: "Metric") -> bool:
        """Return whether the two have a figure in common that a model is judged by."""
        return any(column.decisive and column in other.columns for column in self.columns)


def _object_scorer(setup: Setup) -> Scorer:
    return YoloScorer(setup) if setup.settings.method == "yolo" else CocoScorer(setup)


def _map_columns(block: str) -> tuple[Column, ...]:
    return Column(f"{block} mAP50", (block, "map50")), Column(f"{block} mAP", (block, "map"), decisive=True)


_TOP_K = (Column("top-1", ("top1",), decisive=True), Column("top-5", ("top5",)))
_BOXES = (
    Column("labels", ("labels",)),
    Column("precision", ("box", "precision")),
    Column("recall", ("box", "recall")),
    *_map_columns("box"),
)

METRICS = {
    "classify": Metric(open_class_folders, partial(plain_settings, "top-k"), TopKScorer, _TOP_K),
    "detect": Metric(open_data, object_settings, _object_scorer, _BOXES),
    "segment": Metric(open_data, object_settings, _object_scorer, _BOXES + _map_columns("mask")),
}


def metric_of(spec: ModelSpec) -> Metric:
    """Return the metric of a model's task, or refuse a task that has none."""
    if spec.task not in METRICS:
        raise OptionError(
            f"This {task_of(spec).noun} can't be scored against labels: foveate has a metric for {', '.join(METRICS)}, "
            f"and none for {spec.task}. `foveate compare` needs no labels."
        )
    return METRICS[spec.task]
