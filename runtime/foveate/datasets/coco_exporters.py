"""Where labelling tools mean something else by a COCO file than COCO does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foveate.arrays import Array, Size
from foveate.datasets.samples import Labels
from foveate.datasets.sizes import upright_size

Entry = dict[str, Any]


def is_crowd(annotation: Entry) -> bool:
    """Return whether the annotation is flagged as a crowd."""
    return _is_set(annotation.get("iscrowd"))


def unflag_painted_masks(annotations: Sequence[Entry]) -> int:
    """Clear `iscrowd` where it says only that a mask is given as run lengths, and return how often that was.

    CVAT sets it on every painted mask, and is known by the attribute "occluded", which it gives every shape. A file
    of nothing but such masks can't mean crowds either, whoever wrote it.
    """
    painted = [entry for entry in annotations if is_crowd(entry) and isinstance(entry.get("segmentation"), dict)]
    if len(painted) < len(annotations):
        painted = [entry for entry in painted if "occluded" in _attributes(entry)]
    painted = [entry for entry in painted if not _is_set(_attributes(entry).get("crowd"))]
    for entry in painted:
        entry["iscrowd"] = 0
    return len(painted)


def enclose_turned_boxes(labels: Labels, annotations: Sequence[Entry]) -> bool:
    """Replace each of CVAT's turned rectangles by the upright box round it, and return whether there were any."""
    turns = [_rotation(entry) for entry in annotations]
    for box, degrees in zip(labels.xyxy, turns, strict=True):
        if labels.size and degrees:
            box[:] = _enclosing_box(box, degrees, labels.size)
    return any(turns)


def _rotation(annotation: Entry) -> float:
    """Return the degrees by which a rectangle is turned about its centre. Its `bbox` is from before the turn."""
    attributes = _attributes(annotation)
    degrees = attributes.get("rotation")
    is_rectangle = "occluded" in attributes and not annotation.get("segmentation")
    return float(degrees) if is_rectangle and isinstance(degrees, int | float) and abs(degrees) <= 360 else 0


def _enclosing_box(xyxy: Array, degrees: float, size: Size) -> Array:
    """Return the upright box round a turned rectangle, clipped to the picture."""
    cos = abs(np.cos(np.radians(degrees)))
    sin = abs(np.sin(np.radians(degrees)))
    centre = (xyxy[:2] + xyxy[2:]) / 2
    reach = np.array([[cos, sin], [sin, cos]]) @ (xyxy[2:] - centre)
    return np.concatenate([centre - reach, centre + reach]).clip(0, size[::-1] * 2)


def headings(categories: Sequence[Entry], annotations: Sequence[Entry]) -> set[str]:
    """Return the ids, as text, of categories that only head others. Roboflow puts first one named after the project."""
    used = {str(entry.get("category_id")) for entry in annotations}
    parents = {str(entry.get("supercategory")) for entry in categories}
    tops = [entry for entry in categories if entry.get("supercategory") == "none" and str(entry["name"]) in parents]
    return {str(entry["id"]) for entry in tops} - used


def is_from_label_studio(content: Mapping[str, Any]) -> bool:
    info = content.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def as_label_studio_showed(labels: Labels, polygons: Sequence[bool], path: str) -> Labels:
    """Return the labels in the pixels of the upright picture.

    Label Studio shows a photo with its EXIF turn, but exports the size that it is stored at. It scales rectangles to
    the size shown, and polygons to the size exported.
    """
    if labels.size is None or upright_size(path) != labels.size[::-1]:
        return labels
    height, width = labels.size
    stretch = np.array([height / width, width / height])
    xyxy = np.where(np.array(polygons, bool)[:, None], labels.xyxy * np.tile(stretch, 2), labels.xyxy)
    shapes = [[ring * stretch for ring in shape] if isinstance(shape, list) else shape for shape in labels.shapes]
    return replace(labels, xyxy=xyxy, shapes=shapes, size=(width, height))


def _attributes(annotation: Entry) -> Entry:
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _is_set(flag: object) -> bool:
    return str(flag).lower() in ("1", "1.0", "true")
