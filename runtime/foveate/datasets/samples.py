"""Labelled pictures, whatever format they came in."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from foveate.arrays import Array, Bitmap, Ints, Size, size_text
from foveate.errors import InputError

Shape: TypeAlias = list[Array] | dict[str, Any]  # (K, 2) rings, or COCO's run lengths

EXAMPLES = 3  # how many of a list a message names


@dataclass(frozen=True)
class Labels:
    """The objects in one picture, as parallel arrays."""

    class_ids: Ints
    xyxy: Array
    shapes: Sequence[Shape | None]  # None for a plain box
    crowd: Bitmap  # regions of many objects, in which a detection is neither right nor wrong
    areas: Array | None = None  # where the file states them
    size: Size | None = None  # of the picture whose pixels these are; None for fractions of any picture

    def __len__(self) -> int:
        return len(self.class_ids)

    def __getitem__(self, wanted: Bitmap) -> "Labels":
        shapes = [self.shapes[at] for at in np.flatnonzero(wanted).tolist()]
        areas = None if self.areas is None else self.areas[wanted]
        return Labels(self.class_ids[wanted], self.xyxy[wanted], shapes, self.crowd[wanted], areas, self.size)


@dataclass(frozen=True)
class Sample:
    """A picture's file, and what is in it."""

    path: str
    image_id: int | str
    truth: Labels | int  # its objects, or its class

    def labels(self, size: Size) -> Labels:
        """Return the objects in the pixels of the picture, which has turned out to have this size."""
        labels = self.truth
        assert isinstance(labels, Labels)
        if labels.size is None:
            extent = np.array(size[::-1], float)
            shapes = [[ring * extent for ring in shape] if isinstance(shape, list) else None for shape in labels.shapes]
            return replace(labels, xyxy=labels.xyxy * np.tile(extent, 2), shapes=shapes, size=size)
        return labels

    def require_size(self, size: Size) -> None:
        """Refuse a picture that was labelled at another size."""
        if isinstance(self.truth, Labels) and self.truth.size and self.truth.size != size:
            raise InputError(
                self.path,
                f"upright it is {size_text(size)}, but it was labelled at {size_text(self.truth.size)}. "
                "Use the picture that was labelled, without an EXIF turn.",
            )


@dataclass(frozen=True)
class DataSet:
    """One split of a data set."""

    source: str
    names: tuple[str, ...] | None  # by class id; None where the ids are the model's own
    samples: list[Sample]
    bad: list[InputError]  # one for each image that is not among the samples
    notes: list[str] = field(default_factory=list)
    has_masks: bool = False  # whether masks were wanted, and every label has one
    category_ids: tuple[int, ...] | None = None  # a COCO file's own number for each class
    model_names: tuple[str, ...] = ()  # its own name for each of a model's classes, where it lists them in that order
    headings: tuple[int, ...] = ()  # the class ids of a COCO file's categories that only head others
    amended: bool = False  # whether some labels are as their exporter meant them, and not as it wrote them

    @property
    def folder(self) -> Path:
        """The folder that holds all of its pictures."""
        return Path(os.path.commonpath({Path(sample.path).absolute().parent for sample in self.samples}))

    @property
    def most_objects(self) -> int:
        """The number of labels, less crowds, in its fullest picture."""
        return max((int((~labels.crowd).sum()) for labels in self._labels()), default=0)

    @property
    def crowds(self) -> int:
        """The number of crowd regions in all its pictures."""
        return sum(int(labels.crowd.sum()) for labels in self._labels())

    def fingerprint(self) -> str:
        """Return a digest that is the same for the same file names and labels, wherever they are kept."""
        return hashlib.sha256(b"".join(sorted(map(_digest, self.samples)))).hexdigest()[:16]

    def _labels(self) -> list[Labels]:
        return [sample.truth for sample in self.samples if isinstance(sample.truth, Labels)]


def why_no_masks(plain_boxes: Sequence[str], has_shapes: bool) -> str:
    """Return the note for data whose masks can't be scored. `plain_boxes` says where each label without one is."""
    if has_shapes:
        return f"Some labels are plain boxes ({len(plain_boxes)}: {some_of(plain_boxes)}), so masks are not scored."
    return "The labels have no polygons, so masks are not scored."


def some_of(items: Sequence[object]) -> str:
    """Return a text such as "a, b, c and 4 more"."""
    more = f" and {len(items) - EXAMPLES} more" if len(items) > EXAMPLES else ""
    return ", ".join(map(str, items[:EXAMPLES])) + more


def _digest(sample: Sample) -> bytes:
    """Return a hash of the file's name and labels. Stored reports hold these, so what goes in must not change."""
    truth = sample.truth
    parts: list[Any] = [truth]
    if isinstance(truth, Labels):
        parts = [truth.class_ids, truth.xyxy, truth.crowd]
        for shape in truth.shapes:
            parts += shape if isinstance(shape, list) else [shape]
    encoded = (part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode() for part in parts)
    return hashlib.sha256(os.fsencode(Path(sample.path).name) + b"".join(encoded)).digest()
