"""COCO's JSON format for boxes and masks."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from foveate.arrays import Array, Ints, Size
from foveate.datasets import coco_exporters
from foveate.datasets.coco_exporters import Entry, is_crowd
from foveate.datasets.samples import DataSet, Labels, Sample, Shape, why_no_masks
from foveate.errors import DataError, InputError

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)
_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]  # the places in xyxy of each corner's x and y, going round
_MUST_BE = {
    "name": "text",
    "id": "a whole number",
    "category_id": "among the categories",
    "bbox": "[x, y, width, height]",
    "segmentation": "a list of polygons in the picture, or run lengths of its size",
}


def read_coco(path: Path, images: Path | None, masks: bool, as_written: bool = False) -> DataSet:
    """Read the labels as the tool that exported them meant them, unless `as_written`.

    `masks` says whether polygons and run lengths are wanted.
    """
    try:
        content = json.loads(path.read_bytes())
        named = {(_field(entry, "id", _whole), _field(entry, "name", _name)) for entry in content["categories"]}
        categories = dict(sorted(named))
        pictures = {entry["id"]: entry for entry in content["images"]}
        files = {key: entry["file_name"].replace("\\", "/") for key, entry in pictures.items()}
        entries = content["annotations"]
        annotations = defaultdict(list)
        for entry in entries:
            annotations[entry["image_id"]].append(entry)
        plain_boxes = [f"annotation {it.get('id')}" for it in entries if not (_has_shape(it) or is_crowd(it))]
        order = sorted(pictures)
    except (*_MALFORMED, RecursionError) as error:
        raise DataError(
            f"{path} is not a COCO file with images, annotations and categories: {_problem(error)}"
        ) from error
    if len(pictures) < len(content["images"]):
        raise DataError(f"{path} gives several images the same id. Give each its own.")
    if len(categories) < len(named):
        raise DataError(f"{path} gives several categories the same id. Give each its own.")

    headings = coco_exporters.headings(content["categories"], entries)
    has_masks = masks and not plain_boxes
    notes = [why_no_masks(plain_boxes, any(map(_has_shape, entries)))] if masks and plain_boxes else []
    if painted := 0 if as_written else coco_exporters.unflag_painted_masks(entries):
        notes.append(f"Painted masks count as objects, although CVAT gives them iscrowd 1 ({painted}).")
    files = dict(zip(files, _locate(path, images, list(files.values())), strict=True))
    class_ids = {key: class_id for class_id, key in enumerate(categories)}

    samples = []
    bad = []
    amended = painted > 0
    for key in order:
        own = annotations.pop(key, [])
        try:
            labels = _labels(own, pictures[key], class_ids, has_masks)
        except _MALFORMED as error:
            bad.append(InputError(f"{path}, image {key!r}", _problem(error)))
            continue
        if coco_exporters.is_from_label_studio(content):
            labels = coco_exporters.as_label_studio_showed(labels, list(map(_has_shape, own)), files[key])
        if not as_written:
            amended |= coco_exporters.enclose_turned_boxes(labels, own)
        samples.append(Sample(files[key], key, labels))
    bad += [InputError(f"{path}, image {key!r}", "it has annotations, but is not listed.") for key in annotations]
    return DataSet(
        str(path),
        tuple(categories.values()),
        samples,
        bad,
        notes,
        has_masks,
        category_ids=tuple(categories),
        headings=tuple(class_id for key, class_id in class_ids.items() if str(key) in headings),
        amended=amended,
    )


def _has_shape(entry: Entry) -> bool:
    return entry.get("segmentation") not in (None, "", [], [[]], {})


def _problem(error: BaseException) -> str:
    return f"it lacks {error}." if isinstance(error, KeyError) else f"{error}."


def _field(entry: Entry, name: str, read: Callable[[Any], Any]) -> Any:
    """Return what `read` makes of a field, or raise a ValueError that says what the field should be."""
    value = entry[name]
    try:
        return read(value)
    except _MALFORMED as error:
        raise ValueError(f"its {name}, {json.dumps(value)[:60]}, is not {_MUST_BE.get(name, 'a number')}") from error


def _locate(path: Path, given: Path | None, files: list[str]) -> list[str]:
    """Find the pictures: for annotations/instances_val.json, COCO has them in val and CVAT in images/val."""
    home = path.absolute().parent
    splits = dict.fromkeys([path.stem.partition("_")[2], path.stem.rpartition("_")[2]])
    near = [folder / split for split in splits if split for folder in (home, home.parent, home.parent / "images")]
    places = [given] if given else [home, home / "images", *near, home.parent / "images", home.parent]
    # Label Studio gives the path or the address that a picture has on its server.
    served = [unquote(file.rpartition("?d=")[2]) for file in files]
    without_folders = [[Path(name).name for name in names] for names in (files, served)]
    for names in [files, served, *without_folders]:
        if len(set(names)) < len(set(files)):  # two pictures would be taken for one
            continue
        for folder in places:
            if not names or any(os.path.isfile(folder / name) for name in names[:20]):  # noqa: PTH113 (no raise)
                return [str(folder / name) for name in names]
    lines = [f"{path} names {files[0]}, which is in none of these folders. Pass --images FOLDER.", *map(str, places)]
    raise DataError("\n  ".join(lines))


def _labels(entries: list[Entry], picture: Entry, class_ids: dict[int, int], masks: bool) -> Labels:
    """Return one picture's annotations as arrays."""
    ids = np.empty(len(entries), np.int64)
    crowd = np.empty(len(entries), bool)
    xyxy = np.empty((len(entries), 4))
    areas = np.empty(len(entries))
    shapes: list[Shape | None] = []
    if not entries and not picture.get("height"):  # Label Studio knows no size for a picture without labels
        return Labels(ids, xyxy, shapes, crowd, areas)
    size = _field(picture, "height", _side), _field(picture, "width", _side)
    for at, entry in enumerate(entries):
        try:
            ids[at] = _field(entry, "category_id", lambda value: class_ids[_whole(value)])
            x, y, width, height = _field(entry, "bbox", _box)
            xyxy[at] = x, y, x + width, y + height
            crowd[at] = entry.get("iscrowd") and _field(entry, "iscrowd", _whole)
            areas[at] = _field(entry, "area", _area) if entry.get("area") else width * height
            if not masks:
                shapes.append(None)
            elif _has_shape(entry):
                shapes.append(_field(entry, "segmentation", lambda value: _shape(value, size)))
            else:  # a crowd that is given only as a box
                shapes.append([xyxy[at, _CORNERS].clip(0, size[::-1])])
        except _MALFORMED as error:
            raise ValueError(f"annotation {entry.get('id')}: {_problem(error)[:-1]}") from error
    return Labels(ids, xyxy, shapes, crowd, areas, size)


def _name(value: Any) -> str:
    _require(isinstance(value, str | int))
    return str(value)


def _whole(value: Any) -> int:
    """Return a whole number. Spreadsheets and pandas write 3 as 3.0 or "3"."""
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
    """Return a segmentation as rings, or as run lengths that cover the picture."""
    if not isinstance(value, dict):
        rings = [np.array(ring, float).reshape(-1, 2) for ring in value if len(ring) >= 6]
        _require(rings and all((np.abs(ring) < 10 * max(size)).all() for ring in rings))
        return rings
    counts = value["counts"] if isinstance(value["counts"], str) else list(map(_whole, value["counts"]))
    runs = _runs(counts).tolist() if isinstance(counts, str) else counts
    _require(tuple(map(_whole, value["size"])) == size)
    _require(min(runs) >= 0 and sum(runs) == size[0] * size[1] < 2**32)
    return value | {"size": list(size), "counts": counts}


def _runs(text: str) -> Ints:
    """Decode COCO's compressed run lengths.

    Each run, less the run two before it, is written as signed groups of 5 bits. A sixth bit says that more follow.
    """
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - ord("0")
    _require(len(codes) and codes.min() >= 0 and codes.max() < 64 and codes[-1] < 32)
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    _require(lengths.max() <= 7)
    starts = ends + 1 - lengths
    places = np.arange(len(codes)) - starts.repeat(lengths)  # of each group within its number
    runs: Ints = np.add.reduceat((codes & 31) << (5 * places), starts)
    runs -= (codes[ends] >> 4) << (5 * lengths)  # the last group's top bit is the sign
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs


def _require(holds: object) -> None:
    if not holds:
        raise ValueError
