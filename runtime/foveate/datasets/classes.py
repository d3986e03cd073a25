"""Matching a model's classes with a data set's."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from foveate.arrays import Ints
from foveate.datasets.samples import EXAMPLES, DataSet, some_of
from foveate.errors import DataError
from foveate.hints import meant_class
from foveate.spec import plain_name

UNSCORED = -1

_ONE = ("object",)


@dataclass(frozen=True)
class ClassMap:
    """The classes that are scored, and the one that each of the model's and the data's ids stands for."""

    names: tuple[str, ...]
    of_model: Ints
    of_data: Ints
    lacking: list[str] = field(default_factory=list)  # classes that have labels, and that the model can't give
    notes: list[str] = field(default_factory=list)

    def only(self, model_ids: Collection[int]) -> "ClassMap":
        """Return a map in which only the labels of these of the model's classes are scored."""
        wanted = np.isin(self.of_data, self.of_model[list(model_ids)])
        return replace(self, of_data=np.where(wanted, self.of_data, UNSCORED), lacking=[])

    def scored(self, thresholds: Iterable[tuple[int, float]]) -> dict[int, float]:
        """Return the thresholds of some of the model's classes, by the class that each is scored as."""
        return {int(self.of_model[model_id]): conf for model_id, conf in thresholds}

    def as_one(self) -> "ClassMap":
        """Return a map in which all the classes that are scored are one."""
        return ClassMap(_ONE, np.minimum(self.of_model, 0), np.minimum(self.of_data, 0), notes=self.notes)


def one_class(model_names: tuple[str, ...], data: DataSet) -> ClassMap:
    """Return a map in which every class on both sides is the same one, whatever its name."""
    return ClassMap(_ONE, np.zeros(len(model_names), np.int64), np.zeros(len(data.names or model_names), np.int64))


def match_classes(model_names: tuple[str, ...], data: DataSet, by_id: bool) -> ClassMap:
    """Match the classes by their order, or else by name, ignoring case, hyphens and underscores.

    A class that only the data has is scored, as missed.
    """
    names = data.names or model_names
    in_order = np.arange(len(names))
    if len(names) != len(model_names):  # a model that was trained on the COCO file itself has its headings too
        in_order = np.setdiff1d(in_order, data.headings).astype(np.int64)
    if by_id and len(in_order) != len(model_names):
        raise DataError(
            f"--by-id needs the same classes on both sides, but the model has {len(model_names)} and {data.source} has "
            f"{len(in_order)}. Pass --names FILE with the data's name for each of the model's classes."
        )
    if by_id or names == model_names:
        of_model = in_order
        of_data = np.arange(len(names))
    else:
        # Roboflow's COCO files may hold a name twice: those are one class.
        ids = {plain_name(name): class_id for class_id, name in enumerate(names)}
        of_data = np.array([ids[plain_name(name)] for name in names])
        of_model = np.array([_class_id(name, ids) for name in model_names])
    if (of_model == UNSCORED).all():
        if len(data.model_names) == len(model_names) and data.model_names != model_names:
            found = match_classes(data.model_names, data, by_id=False)
            return replace(found, notes=["The model's classes are named as in the data's classes.txt.", *found.notes])
        raise DataError(
            f"The model's classes ({some_of(model_names)}) share no name with those of {data.source} "
            f"({some_of(names)}). Pass --names FILE with the data's name for each of the model's classes, "
            "or --by-id if both are in the same order."
        )

    notes = []
    spare = [name for name, class_id in zip(model_names, of_model, strict=True) if class_id == UNSCORED]
    if lacking := [names[class_id] for class_id in np.setdiff1d(_used(data, of_data), of_model)]:
        # A hint is slow to find, so only the names that will be shown get one.
        hinted = [_with_hint(name, spare) for name in lacking[:EXAMPLES]] + lacking[EXAMPLES:]
        notes.append(f"Classes that the model lacks count as missed ({len(lacking)}): {some_of(hinted)}.")
    if spare:
        fate = "count as wrong" if data.samples and isinstance(data.samples[0].truth, int) else "are not scored"
        notes.append(f"Classes that the data lacks {fate} ({len(spare)}): {some_of(spare)}.")
    return ClassMap(names, of_model, of_data, lacking, notes)


def _used(data: DataSet, of_data: Ints) -> Ints:
    """Return the scored classes that have labels."""
    truths = (sample.truth for sample in data.samples)
    used = {class_id for truth in truths for class_id in ([truth] if isinstance(truth, int) else truth.class_ids)}
    return of_data[list(used)]


def _class_id(name: str, ids: dict[str, int]) -> int:
    """Look up one of the model's names. ImageNet's come as "tench, Tinca tinca" and "n01440764 tench" too."""
    synset = re.fullmatch(r"(n\d{8})\s+(.*)", name)
    forms = [name, *synset.groups()] if synset else [name]
    first_synonym = forms[-1].partition(",")[0]
    return next((ids[key] for key in map(plain_name, [*forms, first_synonym]) if key in ids), UNSCORED)


def _with_hint(name: str, spare: list[str]) -> str:
    meant = meant_class(name, spare)
    return name if meant is None else f"{name} (the model has {meant!r})"
