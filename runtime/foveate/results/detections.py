"""The objects that a model finds in a picture."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from foveate.arrays import Floats, Image, Ints, Size, size_text
from foveate.drawing import Canvas, class_colour, legible
from foveate.errors import FoveateError, OptionError
from foveate.ops.masks import Index, Masks, masks_from_dense, positions
from foveate.ops.objects import crop_windows, cut_out
from foveate.results.classification import ClassScore, class_name
from foveate.results.columns import COLUMNS, Column
from foveate.results.label_list import LabelList
from foveate.results.result import LabelStyle, Result, TensorLayouts, Tensors
from foveate.sources.images import Picture, read_image

if TYPE_CHECKING:
    from foveate.results.trails import Trails

# COCO's own ids for the 80 classes that YOLO models number from 0.
COCO_CATEGORY_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))


class Detections(Result):
    """Objects as parallel arrays, best first. Index it like an array: `found[found.scores > 0.5]`.

    `xyxy` is (N, 4) in source pixels, and `scores` and `class_ids` are (N,). Every other field that has a value for
    each object is one of `COLUMNS`, and is None unless it was given.
    """

    tensors: ClassVar[TensorLayouts] = {
        "xyxy": ("FP32", [-1, 4]),
        "scores": ("FP32", [-1]),
        "class_ids": ("INT64", [-1]),
    }

    masks: Masks | None
    top: Sequence[list[ClassScore]] | None
    track_ids: Ints | None

    def __init__(
        self,
        xyxy: ArrayLike,
        scores: ArrayLike,
        class_ids: ArrayLike,
        masks: Masks | None = None,
        names: tuple[str, ...] = (),
        top: Sequence[list[ClassScore]] | None = None,
        track_ids: ArrayLike | None = None,
        bit_depth: int | None = None,
        hidden_ids: frozenset[int] = frozenset(),
        **columns: Any,
    ) -> None:
        boxes = np.asarray(xyxy, np.float32)
        self.xyxy: Floats = boxes if boxes.size else boxes.reshape(0, 4)
        self.scores: Floats = np.asarray(scores, np.float32)
        self.class_ids: Ints = np.asarray(class_ids, np.int64)
        self.names = names  # by class id
        self.bit_depth = bit_depth  # of the picture, so that `plot` and `crops` read it as the model did
        self.hidden_ids = hidden_ids  # of tracks that are out of sight, but that their tracker has not given up
        count = self.scores.size
        shapes = self.xyxy.shape, self.scores.shape, self.class_ids.shape
        if shapes != ((count, 4), (count,), (count,)):
            raise OptionError(f"Detections needs (N, 4) xyxy, (N,) scores and (N,) class_ids, not {shapes}.")
        if columns and (unknown := columns.keys() - COLUMNS.keys()):
            raise TypeError(f"Detections has no field {min(unknown)!r}.")
        for name, given in (("masks", masks), ("top", top), ("track_ids", track_ids), *columns.items()):
            if given is not None:
                values = COLUMNS[name].convert(given)
                if len(values) != count:
                    raise OptionError(f"{count} detections need {count} {name}, not {len(values)}.")
                setattr(self, name, values)

    @classmethod
    def from_supervision(cls, detections: Any, names: Sequence[str] | Mapping[int, str] | None = None) -> "Detections":
        """Convert a `supervision.Detections`, and keep its order. Where it has no confidence, the score is 1.

        `names` are the class names by id. Without them, each class is named by `data["class_name"]`.
        """
        if not hasattr(detections, "tracker_id"):
            raise OptionError(f"from_supervision needs a supervision.Detections, not {type(detections).__name__}.")
        labels = [str(label) for label in detections.data.get("class_name", ())]
        by_id = dict(names) if isinstance(names, Mapping) else dict(enumerate(() if names is None else names))
        class_ids = detections.class_id
        if class_ids is None:  # as from a model that is prompted with text, or one that knows no classes
            class_ids = _number_labels(labels, by_id) if labels else np.zeros(len(detections), np.int64)
        by_id = dict(zip(class_ids.tolist(), labels, strict=False)) | by_id
        return cls(
            np.array(detections.xyxy),
            np.ones(len(detections)) if detections.confidence is None else np.array(detections.confidence),
            np.array(class_ids),
            masks=None if detections.mask is None else masks_from_dense(detections.mask),
            names=tuple(by_id.get(class_id, str(class_id)) for class_id in range(max(by_id, default=-1) + 1)),
            track_ids=None if detections.tracker_id is None else np.array(detections.tracker_id),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Index) -> "Detections":
        if isinstance(index, (str, bool, np.bool_)):
            raise OptionError(
                f"Detections are picked by a mask, a slice or positions, not by {index!r}. To pick by class, write "
                'found[found.labels == "car"] or found[np.isin(found.labels, ["car", "bus"])].'
            )
        chosen = positions(index, len(self.scores))
        part = Detections(
            self.xyxy.take(chosen, axis=0),
            self.scores[chosen],
            self.class_ids[chosen],
            names=self.names,
            bit_depth=self.bit_depth,
            hidden_ids=self.hidden_ids,
        )
        for column, values in columns_of(self):  # this runs for every frame, so they are not checked again
            setattr(part, column.name, column.take(values, chosen))
        return part

    def __repr__(self) -> str:
        return f"Detections({self.summary()}{'' if self.masks is None else ', with masks'})"

    def summary(self) -> str:
        """Return a count of each class, such as "3 person, 1 car"."""
        return count_text(Counter(self.labels))

    @property
    def labels(self) -> LabelList:
        """The class name of each detection. Comparing it with one name gives a mask: `found.labels == "car"`."""
        return LabelList(class_name(self.names, class_id) for class_id in self.class_ids.tolist())

    @property
    def xywh(self) -> Floats:
        """The boxes as (N, 4) centre x, centre y, width and height, in source pixels."""
        return np.hstack([(self.xyxy[:, :2] + self.xyxy[:, 2:]) / 2, self.xyxy[:, 2:] - self.xyxy[:, :2]])

    def plot(
        self,
        image: Picture,
        *,
        boxes: bool = True,
        masks: bool = True,
        captions: bool | Sequence[str] = True,
        trails: "Trails | None" = None,
    ) -> Image:
        """Return a BGR copy of the picture with the objects drawn on it.

        `captions` may be a text of your own for each object. `trails` is updated with these objects, and drawn.
        """
        shown = self if masks else self.replace(masks=None)
        texts = self._captions(captions)
        canvas = Canvas(shown._own_picture(image))
        colours = [class_colour(class_id) for class_id in self.class_ids.tolist()]
        for column, values in columns_of(shown):
            column.draw(values, canvas, colours)
        if trails is not None:
            canvas.paths(trails.update(self), colours)
        draw = canvas.boxes if boxes else canvas.captions
        draw(self.xyxy, colours, texts)
        return canvas.image

    def crops(self, image: Picture, margin: float = 0) -> list[Image]:
        """Return a BGR copy of each box, grown on each side by `margin` of its size."""
        picture = self._own_picture(image)
        windows = crop_windows(self.xyxy, picture.shape[:2], margin)
        return [picture[y1:y2, x1:x2].copy() for x1, y1, x2, y2 in windows.tolist()]

    def cutouts(self, image: Picture, margin: float = 0) -> list[Image]:
        """Return the crops in BGRA, clear outside each mask."""
        if self.masks is None:
            raise OptionError("Cut-outs need masks, and this model gives only boxes. Use crops.")
        picture = self._own_picture(image)
        return cut_out(picture, crop_windows(self.xyxy, picture.shape[:2], margin), self.masks)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, as in a JSON line."""
        fields = {
            "box": self.xyxy.astype(float).round(2).tolist(),
            "score": self.scores.astype(float).round(5).tolist(),
            "class_id": self.class_ids.tolist(),
            "class": self.labels,
        }
        for column, values in columns_of(self):
            fields.update(column.to_json(values))
        return {"detections": _rows(fields)}

    def to_coco(
        self, image_id: int | str = 0, category_ids: Sequence[int] | Mapping[int, int] | None = None
    ) -> list[dict[str, Any]]:
        """Return rows of a COCO results file.

        `category_ids` are the data set's own, by class id. For COCO itself they are `COCO_CATEGORY_IDS`.
        """
        class_ids = self.class_ids.tolist()
        try:
            categories = class_ids if category_ids is None else [int(category_ids[at]) for at in class_ids]
        except LookupError as error:
            raise OptionError(f"category_ids must cover the class ids {sorted(set(class_ids))}.") from error
        fields = {
            "image_id": [image_id] * len(self),
            "category_id": categories,
            "bbox": np.hstack([self.xyxy[:, :2], self.xywh[:, 2:]]).astype(float).round(3).tolist(),
            "score": self.scores.astype(float).round(8).tolist(),  # fewer digits would make ties, which move mAP
        }
        return _rows(fields if self.masks is None else {**fields, "segmentation": self.masks.rle()})

    def to_supervision(self) -> Any:
        """Return a `supervision.Detections`. Its masks take a whole frame of memory each."""
        try:
            import supervision
        except ImportError as error:
            raise FoveateError(f"supervision doesn't load ({error}). pip install supervision") from error
        return supervision.Detections(
            xyxy=self.xyxy.copy(),
            mask=None if self.masks is None else self.masks.dense(),
            confidence=self.scores.copy(),
            class_id=self.class_ids.copy(),
            tracker_id=None if self.track_ids is None else self.track_ids.copy(),
            data={"class_name": np.array(self.labels, str)},
        )

    def to_tensors(self) -> Tensors:
        tensors: Tensors = {"xyxy": self.xyxy, "scores": self.scores, "class_ids": self.class_ids}
        for column, values in columns_of(self):
            tensors |= column.to_tensors(values)
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors, names: tuple[str, ...], size: Size, columns: Sequence[str]) -> Result:
        fields = {name: COLUMNS[name].from_tensors(tensors, size) for name in columns}
        found = cls(tensors["xyxy"], tensors["scores"], tensors["class_ids"], names=names, **fields)
        if ((found.class_ids < 0) | (found.class_ids >= len(names))).any():
            raise ValueError("a class id is out of range")
        return found

    def rescaled(self, old: Size, new: Size) -> "Detections":
        scale = np.divide(new, old)[::-1]
        columns = {column.name: column.rescale(values, old, new) for column, values in columns_of(self)}
        return self.replace(xyxy=self.xyxy * np.tile(scale, 2), **columns)

    def tally(self) -> list[str]:
        return self.labels

    def label_text(self, size: Size, style: LabelStyle) -> str:
        """Return a line for each object: `class cx cy w h` from 0 to 1, or what its columns make of that.

        An empty mask is left out, since it has no line that could be read back.
        """
        starts = self.xyxy[:, :2] / size[::-1]
        ends = self.xyxy[:, 2:] / size[::-1]
        shapes = list(np.column_stack([(starts + ends) / 2, ends - starts]))
        for column, values in columns_of(self):
            shapes = column.to_label(values, shapes, size, style)
        lines = []
        for class_id, shape, score in zip(self.class_ids.tolist(), shapes, self.scores.tolist(), strict=True):
            if points := shape.ravel().tolist():
                numbers = (*points, score) if style.with_scores else tuple(points)
                lines.append(f"{class_id}{' %g' * len(numbers) % numbers}\n")  # one format, as a polygon has hundreds
        return "".join(reversed(lines) if style.worst_first else lines)

    def _captions(self, wanted: bool | Sequence[str]) -> list[str]:
        """Return the text to draw for each object, given `plot`'s option."""
        if wanted is False:
            return [""] * len(self)
        if wanted is not True:
            if isinstance(wanted, str) or not hasattr(wanted, "__len__") or len(wanted) != len(self):
                raise OptionError(f"captions must be True, False or a list of {len(self)} texts, one for each object.")
            return list(map(str, wanted))
        names = map(legible, self.labels, self.class_ids.tolist())
        captions = [f"{name} {score:.2f}" for name, score in zip(names, self.scores.tolist(), strict=True)]
        for column, values in columns_of(self):
            captions = column.caption(values, captions)
        return captions

    def _own_picture(self, image: Picture) -> Image:
        """Read the picture that these objects were found in. Masks can tell if it is another."""
        picture = read_image(image, self.bit_depth)
        if self.masks is not None and self.masks.size != picture.shape[:2]:
            raise OptionError(
                f"These masks belong to a picture of {size_text(self.masks.size)}, not {size_text(picture.shape[:2])}. "
                "Pass the picture that the model saw."
            )
        return picture


# A result without some column reads it from the class. So does one that was pickled before there was such a column.
for _name in COLUMNS:
    setattr(Detections, _name, None)


def columns_of(found: Detections) -> list[tuple[Column, Any]]:
    """Return each column that a result has, with its values."""
    return [(column, values) for name, column in COLUMNS.items() if (values := getattr(found, name, None)) is not None]


def count_text(counts: Counter[str], most: int = 8) -> str:
    """Return the commonest names with their counts."""
    parts = [f"{count} {name}" for name, count in counts.most_common(most)]
    if len(counts) > most:
        parts.append(f"and {len(counts) - most} more classes")
    return ", ".join(parts) or "nothing"


def _rows(fields: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Turn a list for each key into a dictionary for each object."""
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def _number_labels(labels: list[str], names: Mapping[int, str]) -> Ints:
    """Return a class id for each label. Labels that are not among `names` are numbered after those, as they come."""
    class_ids = {name: class_id for class_id, name in names.items()}
    for label in labels:
        class_ids.setdefault(label, max(class_ids.values(), default=-1) + 1)
    return np.array([class_ids[label] for label in labels], np.int64)
