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
    """Whether the annotation is flagged as a crowd."""
    return _is_set(annotation.get("iscrowd"))


def painted_masks(annotations: Sequence[Entry]) -> list[Entry]:
    """The annotations whose `iscrowd` says only that they are run lengths.

    CVAT sets it on every painted mask, and is known by the attribute "occluded", which it gives every shape. A file
    of nothing but such masks can't mean crowds either, whoever wrote it.
    """
    flagged = [it for it in annotations if is_crowd(it) and isinstance(it.get("segmentation"), dict)]
    if len(flagged) < len(annotations):
        flagged = [it for it in flagged if "occluded" in _attributes(it)]
    return [it for it in flagged if not _is_set(_attributes(it).get("crowd"))]


def rotation(annotation: Entry) -> float:
    """The degrees by which CVAT's rectangle is turned about its centre. Its `bbox` is the one from before the turn."""
    attributes = _attributes(annotation)
    degrees = attributes.get("rotation")
    is_rectangle = "occluded" in attributes and not annotation.get("segmentation")
    return float(degrees) if is_rectangle and isinstance(degrees, int | float) and abs(degrees) <= 360 else 0


def enclosing_box(xyxy: Array, degrees: float, size: Size) -> Array:
    """The upright box round a turned rectangle, clipped to the picture."""
    cos = abs(np.cos(np.radians(degrees)))
    sin = abs(np.sin(np.radians(degrees)))
    centre = (xyxy[:2] + xyxy[2:]) / 2
    reach = np.array([[cos, sin], [sin, cos]]) @ (xyxy[2:] - centre)
    box: Array = np.concatenate([centre - reach, centre + reach]).clip(0, size[::-1] * 2)
    return box


def headings(categories: Sequence[Entry], annotations: Sequence[Entry]) -> set[str]:
    """The ids, as text, of categories that only head others. Roboflow puts one first, named after the project."""
    used = {str(it.get("category_id")) for it in annotations}
    parents = {str(it.get("supercategory")) for it in categories}
    tops = [it for it in categories if it.get("supercategory") == "none" and str(it["name"]) in parents]
    return {str(it["id"]) for it in tops} - used


def is_from_label_studio(content: Mapping[str, Any]) -> bool:
    info = content.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def as_label_studio_showed(labels: Labels, polygons: Sequence[bool], path: str) -> Labels:
    """The labels in the pixels of the upright picture.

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
