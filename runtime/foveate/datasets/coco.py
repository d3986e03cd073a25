"""COCO's JSON format for boxes and masks."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from foveate.arrays import Array, Ints, Size
from foveate.datasets.samples import DataSet, Labels, Sample, Shape
from foveate.errors import DataError, InputError

Entry = dict[str, Any]

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)
_MUST_BE = {
    "name": "text",
    "id": "a whole number",
    "category_id": "among the categories",
    "bbox": "[x, y, width, height]",
    "segmentation": "a list of polygons in the picture, or run lengths of its size, as other annotations have",
}


def read_coco(path: Path, images: Path | None, masks: bool) -> DataSet:
    """With `masks`, an annotation that lacks one among others that have them is bad."""
    try:
        content = json.loads(path.read_bytes())
        named = {(_field(entry, "id", _whole), _field(entry, "name", _name)) for entry in content["categories"]}
        categories = dict(sorted(named))
        pictures = {entry["id"]: entry for entry in content["images"]}
        files = {key: entry["file_name"].replace("\\", "/") for key, entry in pictures.items()}
        annotations = defaultdict(list)
        for entry in content["annotations"]:
            annotations[entry["image_id"]].append(entry)
        has_masks = masks and any(entry.get("segmentation") for entry in content["annotations"])
        order = sorted(pictures)
    except (*_MALFORMED, RecursionError) as error:
        raise DataError(
            f"{path} is not a COCO file with images, annotations and categories: {_problem(error)}"
        ) from error
    if len(pictures) < len(content["images"]):
        raise DataError(f"{path} gives several images the same id. Give each its own.")
    if len(categories) < len(named):
        raise DataError(f"{path} gives several categories the same id. Give each its own.")

    data = DataSet(str(path), tuple(categories.values()), [], tuple(categories), has_masks)
    if masks and not has_masks:
        data.notes.append("The labels have no polygons, so masks are not scored.")
    files = dict(zip(files, _locate(path, images, list(files.values())), strict=True))
    class_ids = {key: at for at, key in enumerate(categories)}
    for key in order:
        try:
            size = _field(pictures[key], "height", _side), _field(pictures[key], "width", _side)
            labels = _labels(annotations.pop(key, []), size, class_ids, has_masks)
        except _MALFORMED as error:
            data.bad.append(InputError(f"{path}, image {key!r}", _problem(error)))
        else:
            data.samples.append(Sample(files[key], key, labels))
    data.bad += [InputError(f"{path}, image {key!r}", "it has annotations, but is not listed.") for key in annotations]
    return data


def _problem(error: BaseException) -> str:
    return f"it lacks {error}." if isinstance(error, KeyError) else f"{error}."


def _field(entry: Entry, name: str, read: Callable[[Any], Any]) -> Any:
    value = entry[name]
    try:
        return read(value)
    except _MALFORMED as error:
        raise ValueError(f"its {name}, {json.dumps(value)[:60]}, is not {_MUST_BE.get(name, 'a number')}") from error


def _locate(path: Path, given: Path | None, files: list[str]) -> list[str]:
    """COCO's own annotations/instances_val2017.json has its pictures in val2017. Label Studio names its own folders."""
    home, split = path.absolute().parent, path.stem.rpartition("_")[2]
    near = [home, home / "images", home / split, home.parent / split, home.parent / "images" / split]
    places, bare = [given] if given else [*near, home.parent / "images", home.parent], [Path(it).name for it in files]
    for names in [files, bare] if len(set(bare)) == len(bare) else [files]:
        for folder in places:
            if not names or any(os.path.isfile(folder / name) for name in names[:20]):  # noqa: PTH113 (no raise)
                return [str(folder / name) for name in names]
    lines = [f"{path} names {files[0]}, which is in none of these folders. Pass --images FOLDER.", *map(str, places)]
    raise DataError("\n  ".join(lines))


def _labels(entries: list[Entry], size: Size, class_ids: dict[int, int], masks: bool) -> Labels:
    ids, crowd = np.empty(len(entries), np.int64), np.empty(len(entries), bool)
    xyxy, areas, shapes = np.empty((len(entries), 4)), np.empty(len(entries)), list[Shape | None]()
    for at, entry in enumerate(entries):
        try:
            ids[at] = _field(entry, "category_id", lambda value: class_ids[_whole(value)])
            x, y, width, height = _field(entry, "bbox", _box)
            xyxy[at] = x, y, x + width, y + height
            crowd[at] = entry.get("iscrowd") and _field(entry, "iscrowd", _whole)
            areas[at] = _field(entry, "area", _area) if entry.get("area") else width * height
            shapes.append(_field(entry, "segmentation", lambda value: _shape(value, size)) if masks else None)
        except _MALFORMED as error:
            raise ValueError(f"annotation {entry.get('id')}: {_problem(error)[:-1]}") from error
    return Labels(ids, xyxy, shapes, crowd, areas, size)


def _name(value: Any) -> str:
    _require(isinstance(value, str | int))
    return str(value)


def _whole(value: Any) -> int:
    """Spreadsheets and pandas write 3 as 3.0 or "3"."""
    _require(float(value).is_integer())
    return value if type(value) is int else int(float(value))


def _side(value: Any) -> int:
    _require(0 < float(value) < 2**31)
    return int(float(value))


def _area(value: Any) -> float:
    _require(0 <= float(value) < np.inf)
    return float(value)


def _box(value: Any) -> Array:
    box = np.array(value, float).reshape(4)
    _require((np.abs(box) < 2**31).all() and box[2:].min() >= 0)
    return box


def _shape(value: Any, size: Size) -> Shape:
    if not isinstance(value, dict):
        rings = [np.array(ring, float).reshape(-1, 2) for ring in value if len(ring) >= 6]
        _require(rings and all((np.abs(ring) < 10 * max(size)).all() for ring in rings))
        return rings
    counts = value["counts"] if isinstance(value["counts"], str) else list(map(_whole, value["counts"]))
    runs = _runs(counts).tolist() if isinstance(counts, str) else counts
    _require(tuple(map(_whole, value["size"])) == size and min(runs) >= 0 and sum(runs) == size[0] * size[1] < 2**32)
    return value | {"size": list(size), "counts": counts}


def _runs(text: str) -> Ints:
    """Each run, less the run two before it, is written as signed groups of 5 bits with a "more follows" flag."""
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - ord("0")
    _require(len(codes) and codes.min() >= 0 and codes.max() < 64 and codes[-1] < 32)
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    _require(lengths.max() <= 7)
    starts = ends + 1 - lengths
    runs: Ints = np.add.reduceat((codes & 31) << 5 * (np.arange(len(codes)) - starts.repeat(lengths)), starts)
    runs -= (codes[ends] >> 4) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def _require(holds: object) -> None:
    if not holds:
        raise ValueError
