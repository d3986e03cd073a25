"""The objects that a detector or a segmenter finds in a picture."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foveate.arrays import Floats, Image, Ints, size_text
from foveate.drawing import Canvas, legible
from foveate.errors import FoveateError, OptionError
from foveate.ops.masks import Index, Masks, positions
from foveate.ops.objects import crop_windows, cut_out
from foveate.results.classification import ClassScore, class_name
from foveate.results.label_list import LabelList
from foveate.sources.images import Picture, read_image

# COCO's own ids for the 80 classes that YOLO models number from 0.
COCO_CATEGORY_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))


class Detections:
    """Objects as parallel arrays, best first. Index it like an array: `found[found.scores > 0.5]`."""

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
    ) -> None:
        boxes = np.asarray(xyxy, np.float32)
        self.xyxy: Floats = boxes if boxes.size else boxes.reshape(0, 4)  # (N, 4) source pixels
        self.scores: Floats = np.asarray(scores, np.float32)
        self.class_ids: Ints = np.asarray(class_ids, np.int64)
        self.masks = masks
        self.names = names  # by class id
        self.top = top  # for each object, what a second model took its crop for
        self.track_ids: Ints | None = None if track_ids is None else np.asarray(track_ids, np.int64).reshape(-1)
        self.bit_depth = bit_depth  # of the picture, so that `plot` and `crops` read it as the model did
        self.hidden_ids = hidden_ids  # of tracks that are out of sight, but that their tracker has not given up
        count = self.scores.size
        shapes = self.xyxy.shape, self.scores.shape, self.class_ids.shape
        if shapes != ((count, 4), (count,), (count,)):
            raise OptionError(f"Detections needs (N, 4) xyxy, (N,) scores and (N,) class_ids, not {shapes}.")
        for name, items in (("masks", masks), ("lists in top", top), ("track_ids", self.track_ids)):
            if items is not None and len(items) != count:
                raise OptionError(f"{count} detections need {count} {name}, not {len(items)}.")

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Index) -> "Detections":
        if isinstance(index, str | bool | np.bool_):
            raise OptionError(
                f"Detections are picked by a mask, a slice or positions, not by {index!r}. To pick by class, write "
                'found[found.labels == "car"] or found[np.isin(found.labels, ["car", "bus"])].'
            )
        chosen = positions(index, len(self))
        masks = None if self.masks is None else self.masks[chosen]
        top = None if self.top is None else [self.top[at] for at in chosen]
        track_ids = None if self.track_ids is None else self.track_ids[chosen]
        columns = self.xyxy[chosen], self.scores[chosen], self.class_ids[chosen]
        return Detections(*columns, masks, self.names, top, track_ids, self.bit_depth, self.hidden_ids)

    def __repr__(self) -> str:
        return f"Detections({self.summary()}{'' if self.masks is None else ', with masks'})"

    def replace(self, **fields: Any) -> "Detections":
        """The same objects with some fields set anew, such as `found.replace(masks=None)`."""
        return Detections(**vars(self) | fields)

    def summary(self) -> str:
        """Such as "3 person, 1 car"."""
        return count_text(Counter(self.labels))

    @property
    def labels(self) -> LabelList:
        """The class name of each detection. Comparing it with one name gives a mask: `found.labels == "car"`."""
        return LabelList(class_name(self.names, class_id) for class_id in self.class_ids.tolist())

    def plot(self, image: Picture) -> Image:
        """A BGR copy of the picture with boxes, masks and captions on it."""
        canvas = Canvas(self._own_picture(image))
        names = map(legible, self.labels, self.class_ids.tolist())
        captions = [f"{name} {score:.2f}" for name, score in zip(names, self.scores, strict=True)]
        if self.track_ids is not None:
            captions = [f"#{track_id} {caption}" for track_id, caption in zip(self.track_ids, captions, strict=True)]
        for index, [best, *_] in enumerate(self.top or ()):
            captions[index] += f": {legible(best.name, best.class_id)} {best.score:.2f}"
        canvas.detections(self.xyxy, self.class_ids, captions, self.masks)
        return canvas.image

    def crops(self, image: Picture, margin: float = 0) -> list[Image]:
        """A BGR copy of each box, grown on each side by `margin` of its size."""
        picture = self._own_picture(image)
        return [picture[y1:y2, x1:x2].copy() for x1, y1, x2, y2 in self._windows(picture, margin).tolist()]

    def cutouts(self, image: Picture, margin: float = 0) -> list[Image]:
        """The same in BGRA, clear outside each mask."""
        if self.masks is None:
            raise OptionError("Cut-outs need masks, and this model gives only boxes. Use crops.")
        picture = self._own_picture(image)
        return cut_out(picture, self._windows(picture, margin), self.masks)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in a JSON line."""
        boxes, scores = self.xyxy.astype(float).round(2).tolist(), self.scores.astype(float).round(5).tolist()
        columns = {"box": boxes, "score": scores, "class_id": self.class_ids.tolist(), "class": self.labels}
        if self.masks is not None:
            columns |= {"mask": self.masks.rle(), "area": self.masks.areas.tolist()}
        if self.track_ids is not None:
            columns["track_id"] = self.track_ids.tolist()
        if self.top is not None:
            columns["top"] = [[best.to_dict() for best in top] for top in self.top]
        return {"detections": _rows(columns)}

    def to_coco(
        self, image_id: int | str = 0, category_ids: Sequence[int] | Mapping[int, int] | None = None
    ) -> list[dict[str, Any]]:
        """Rows of a COCO results file. `category_ids` are the data set's own, by class id: see `COCO_CATEGORY_IDS`."""
        class_ids = self.class_ids.tolist()
        try:
            categories = class_ids if category_ids is None else [int(category_ids[at]) for at in class_ids]
        except LookupError as error:
            raise OptionError(f"category_ids must cover the class ids {sorted(set(class_ids))}.") from error
        xywh = np.column_stack([self.xyxy[:, :2], self.xyxy[:, 2:] - self.xyxy[:, :2]]).astype(float).round(3)
        columns = {"image_id": [image_id] * len(self), "category_id": categories}
        columns |= {"bbox": xywh.tolist(), "score": self.scores.astype(float).round(8).tolist()}  # ties would move mAP
        return _rows(columns if self.masks is None else {**columns, "segmentation": self.masks.rle()})

    def to_supervision(self) -> Any:
        """A `supervision.Detections`. Its masks take a whole frame each."""
        try:
            import supervision
        except ImportError as error:
            raise FoveateError(f"supervision doesn't load ({error}). pip install supervision") from error
        masks = None if self.masks is None else self.masks.dense()
        labels: dict[str, Any] = {"class_name": np.array(self.labels, str)}
        track_ids = None if self.track_ids is None else self.track_ids.copy()
        return supervision.Detections(
            self.xyxy.copy(), masks, self.scores.copy(), self.class_ids.copy(), track_ids, data=labels
        )

    def _own_picture(self, image: Picture) -> Image:
        picture = read_image(image, self.bit_depth)
        size = picture.shape[0], picture.shape[1]
        if self.masks is not None and self.masks.size != size:
            raise OptionError(
                f"These masks belong to a picture of {size_text(self.masks.size)}, not {size_text(size)}. "
                "Pass the picture that the model saw."
            )
        return picture

    def _windows(self, picture: Image, margin: float) -> Ints:
        return crop_windows(self.xyxy, (picture.shape[0], picture.shape[1]), margin)


def _rows(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def count_text(counts: Counter[str], most: int = 8) -> str:
    """The commonest names with their counts."""
    parts = [f"{count} {name}" for name, count in counts.most_common(most)]
    if len(counts) > most:
        parts.append(f"and {len(counts) - most} more classes")
    return ", ".join(parts) or "nothing"
