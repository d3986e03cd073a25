"""The fields that `Detections` may hold for each object, beyond its box, score and class.

A `Column` says how one such field is sliced, moved, joined, written and drawn. The code that does those things to a
whole result goes through `COLUMNS`, so a new field is one class here and one entry in that table.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from foveate.arrays import Array, Bitmap, Ints, Size
from foveate.drawing import Canvas, Colour, legible
from foveate.ops.masks import Masks, joined_masks, rescaled_masks
from foveate.ops.outlines import Tracing
from foveate.results.classification import ClassScore
from foveate.results.result import LabelStyle, TensorLayouts, Tensors


class Column:
    """How to handle one field. By default it is an array with a row for each object, and holds no positions."""

    name: ClassVar[str]  # of the attribute of `Detections`, and of its constructor's keyword
    tensors: ClassVar[TensorLayouts] = {}  # what it is on Triton's wire; nothing, if no model gives it

    def convert(self, values: Any) -> Any:
        """Return what the constructor was given, in the form that is kept."""
        return values

    def take(self, values: Any, chosen: Ints) -> Any:
        """Return the values of the objects at those positions."""
        return values[chosen]

    def concatenate(self, parts: Sequence[Any]) -> Any:
        """Return the values of several results, one after another."""
        return np.concatenate(parts)

    def shift(self, values: Any, offsets: Ints, size: Size) -> Any:
        """Return the values in a picture of `size`, with each object moved by its row of (N, 2) x, y offsets."""
        return values

    def rescale(self, values: Any, old: Size, new: Size) -> Any:
        """Return the values after their picture is resized."""
        return values

    def join(self, values: Any, groups: list[list[int]]) -> Any:
        """Return one value for each group, which lists the pieces of an object that tiles cut, best first."""
        return self.take(values, np.array([group[0] for group in groups], np.int64))

    def to_json(self, values: Any) -> Mapping[str, Sequence[Any]]:
        """Return the keys that it adds to a detection's JSON, each with a plain value for every object."""
        return {self.name: values.tolist()}

    def to_label(self, values: Any, shapes: list[Array], size: Size, style: LabelStyle) -> list[Array]:
        """Return the numbers of each object's label line, from 0 to 1. `shapes` holds them so far: at first, a box."""
        return shapes

    def to_tensors(self, values: Any) -> Tensors:
        """Return the values as `tensors` declares them."""
        return dict.fromkeys(self.tensors, values)

    def from_tensors(self, tensors: Tensors, size: Size) -> Any:
        """Undo `to_tensors` for a picture of `size`. Tensors that don't fit together raise ValueError."""
        return tensors[self.name]

    def draw(self, values: Any, canvas: Canvas, colours: Sequence[Colour]) -> None:
        """Draw the values, each in its object's colour. Boxes and captions go on top."""

    def caption(self, values: Any, captions: list[str]) -> list[str]:
        """Return the objects' captions, with whatever this field adds to them."""
        return captions


class MaskColumn(Column):
    """A segmenter's `Masks`."""

    name = "masks"
    tensors: ClassVar[TensorLayouts] = {
        "mask_boxes": ("INT64", [-1, 4]),
        "mask_bits": ("UINT8", [-1]),
        "tracing_boxes": ("FP64", [-1, 5]),
        "tracing_bits": ("UINT8", [-1]),
    }

    def concatenate(self, parts: Sequence[Masks]) -> Masks:
        bitmaps = [bitmap for part in parts for bitmap in part.bitmaps]
        return Masks(bitmaps, np.concatenate([part.origins for part in parts]), parts[0].size)

    def shift(self, values: Masks, offsets: Ints, size: Size) -> Masks:
        return Masks(values.bitmaps, values.origins + offsets, size)

    def rescale(self, values: Masks, old: Size, new: Size) -> Masks:
        return rescaled_masks(values, old, new)

    def join(self, values: Masks, groups: list[list[int]]) -> Masks:
        return joined_masks(values, groups)

    def to_json(self, values: Masks) -> Mapping[str, Sequence[Any]]:
        return {"mask": values.rle(), "area": values.areas.tolist()}

    def to_label(self, values: Masks, shapes: list[Array], size: Size, style: LabelStyle) -> list[Array]:
        rings = values.outlines(style.strategy, tolerance=style.tolerance, normalised=True)
        # Two points would be read back as a box.
        return [np.resize(ring, (3, 2)) if 0 < len(ring) < 3 else ring for ring in rings]

    def to_tensors(self, values: Masks) -> Tensors:
        boxes = [(left, top, *bitmap.shape[::-1]) for bitmap, left, top in values.placed()]
        tensors = {"mask_boxes": np.array(boxes, np.int64).reshape(-1, 4), "mask_bits": _pack(values.bitmaps)}
        if values.tracings:
            places = [(*origin, *bitmap.shape[::-1], step) for bitmap, origin, step in values.tracings]
            tensors["tracing_boxes"] = np.array(places)
            tensors["tracing_bits"] = _pack([tracing.bitmap for tracing in values.tracings])
        return tensors

    def from_tensors(self, tensors: Tensors, size: Size) -> Masks:
        origins = tensors["mask_boxes"][:, :2]
        sides = tensors["mask_boxes"][:, 2:]
        outside = (origins < 0) | (origins + sides > size[::-1])
        if outside[sides.all(axis=1)].any():
            raise ValueError("a mask lies outside the picture")
        tracings = None
        if (places := tensors.get("tracing_boxes")) is not None:
            bitmaps = _unpack(tensors["tracing_bits"], places.reshape(len(origins), 5)[:, 2:4])
            tracings = [
                Tracing(bitmap, (x, y), float(step)) for bitmap, (x, y, _, _, step) in zip(bitmaps, places, strict=True)
            ]
        return Masks(_unpack(tensors["mask_bits"], sides), origins.copy(), size, tracings)

    def draw(self, values: Masks, canvas: Canvas, colours: Sequence[Colour]) -> None:
        canvas.masks(values, colours)


class TrackIdColumn(Column):
    """The id that a `Tracker` gave each object."""

    name = "track_ids"

    def convert(self, values: Any) -> Ints:
        return np.asarray(values, np.int64).reshape(-1)

    def to_json(self, values: Ints) -> Mapping[str, Sequence[Any]]:
        return {"track_id": values.tolist()}

    def caption(self, values: Ints, captions: list[str]) -> list[str]:
        return [f"#{track_id} {caption}" for track_id, caption in zip(values.tolist(), captions, strict=True)]


class TopColumn(Column):
    """For each object, the best classes that a second model found in its crop. It is added after tiles are joined."""

    name = "top"

    def take(self, values: Sequence[list[ClassScore]], chosen: Ints) -> list[list[ClassScore]]:
        return [values[at] for at in chosen.tolist()]

    def to_json(self, values: Sequence[list[ClassScore]]) -> Mapping[str, Sequence[Any]]:
        return {"top": [[best.to_dict() for best in top] for top in values]}

    def caption(self, values: Sequence[list[ClassScore]], captions: list[str]) -> list[str]:
        return [
            f"{caption}: {legible(best.name, best.class_id)} {best.score:.2f}"
            for caption, [best, *_] in zip(captions, values, strict=True)
        ]


# In the order of their keys in JSON, and of their tensors in a Triton model's config.
COLUMNS: dict[str, Column] = {column.name: column for column in (MaskColumn(), TrackIdColumn(), TopColumn())}


def _pack(bitmaps: Sequence[Bitmap]) -> Array:
    """Pack bitmaps row by row, eight pixels to a byte. Each bitmap starts on a new byte."""
    return np.concatenate([np.empty(0, np.uint8), *(np.packbits(bitmap) for bitmap in bitmaps)])


def _unpack(bits: Array, sides: Array) -> list[Bitmap]:
    """Undo `_pack`, given the bitmaps' (N, 2) widths and heights."""
    bitmaps = []
    start = 0
    for width, height in sides.astype(np.int64).tolist():
        end = start + (width * height + 7) // 8
        if min(width, height) < 0 or end > len(bits):
            raise ValueError("a mask is cut short")
        bitmaps.append(np.unpackbits(bits[start:end])[: width * height].view(bool).reshape(height, width))
        start = end
    return bitmaps
