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

EXAMPLES = 3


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
    path: str
    image_id: int | str
    truth: Labels | int  # its objects, or its class

    def labels(self, size: Size) -> Labels:
        """In the pixels of the picture, which has turned out to have this size."""
        labels = self.truth
        assert isinstance(labels, Labels)
        if labels.size is None:
            extent = np.array(size[::-1], float)
            shapes = [[ring * extent for ring in shape] if isinstance(shape, list) else None for shape in labels.shapes]
            return replace(labels, xyxy=labels.xyxy * np.tile(extent, 2), shapes=shapes, size=size)
        return labels

    def require_size(self, size: Size) -> None:
        if isinstance(self.truth, Labels) and self.truth.size and self.truth.size != size:
            raise InputError(
                self.path,
                f"upright it is {size_text(size)}, but it was labelled at {size_text(self.truth.size)}. "
                "Use the picture that was labelled, without an EXIF turn.",
            )


@dataclass
class DataSet:
    source: str
    names: tuple[str, ...] | None  # by class id; None where the ids are the model's own
    samples: list[Sample] = field(default_factory=list)
    category_ids: tuple[int, ...] | None = None  # a COCO file's own number for each class
    has_masks: bool = False
    bad: list[InputError] = field(default_factory=list)  # one for each image that is not among the samples
    notes: list[str] = field(default_factory=list)
    model_names: tuple[str, ...] = ()  # its own name for each of a model's classes, where it lists them in that order
    headings: tuple[int, ...] = ()  # the class ids of a COCO file's categories that only head others
    amended: bool = False  # whether some labels are as their exporter meant them, and not as it wrote them

    @property
    def folder(self) -> Path:
        """The one that holds all of its pictures."""
        return Path(os.path.commonpath({Path(sample.path).absolute().parent for sample in self.samples}))

    @property
    def most_objects(self) -> int:
        """The number of labels, less crowds, in its fullest picture."""
        return max((int((~it.truth.crowd).sum()) for it in self.samples if isinstance(it.truth, Labels)), default=0)

    @property
    def crowds(self) -> int:
        """The number of crowd regions in all its pictures."""
        return sum(int(it.truth.crowd.sum()) for it in self.samples if isinstance(it.truth, Labels))

    def settle_masks(self, boxes: Sequence[str], has_shapes: bool) -> None:
        """Score masks only if every label has a shape, or else note why not. `boxes` says where those without are."""
        self.has_masks = not boxes
        if boxes and has_shapes:
            self.notes.append(f"Some labels are plain boxes ({len(boxes)}: {some_of(boxes)}), so masks are not scored.")
        elif boxes:
            self.notes.append("The labels have no polygons, so masks are not scored.")

    def fingerprint(self) -> str:
        """The same for the same file names and labels, wherever they are kept."""
        digest = hashlib.sha256()
        for entry in sorted(map(_entry, self.samples)):
            digest.update(entry)
        return digest.hexdigest()[:16]


def some_of(items: Sequence[object]) -> str:
    """Such as "a, b, c and 4 more"."""
    more = f" and {len(items) - EXAMPLES} more" if len(items) > EXAMPLES else ""
    return ", ".join(map(str, items[:EXAMPLES])) + more


def _entry(sample: Sample) -> bytes:
    truth, digest = sample.truth, hashlib.sha256(os.fsencode(Path(sample.path).name))
    parts: list[Any] = [truth] if isinstance(truth, int) else [truth.class_ids, truth.xyxy, truth.crowd]
    for shape in () if isinstance(truth, int) else truth.shapes:
        parts += shape if isinstance(shape, list) else [shape]
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.digest()
