"""Pictures with a YOLO label file each."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from foveate.arrays import Array
from foveate.datasets.data_yaml import names_in
from foveate.datasets.samples import DataSet, Labels, Sample, Shape, some_of, why_no_masks
from foveate.datasets.text import read_names, read_text
from foveate.errors import DataError, InputError
from foveate.sources.paths import find_files, is_media, is_video

_OVERSHOOT = 0.01  # how far outside 0 to 1 a labelling tool's rounding may go
_MOST_LINES = 100_000
_SUFFIXES = (".txt", ".TXT")
_BOX_ROW = 5  # numbers: the class, the centre and the size. A longer row is a polygon
_TWINS = {"images": "labels", "Images": "Labels"}  # for a folder of pictures, the folder of their labels
_NAME_LISTS = ("classes.txt", "obj.names", "data.yaml")  # as labelImg, Label Studio, CVAT and Roboflow write them


def read_yolo(
    source: str, entries: Sequence[Path], names: tuple[str, ...] | None, model_classes: int, masks: bool
) -> DataSet:
    """Read the labels of `entries`, which are folders or lists of pictures. `masks` says if polygons are wanted."""
    found = [file for entry in entries for file in _pictures(entry)]
    images = sorted({os.path.abspath(file) for file in found if isinstance(file, str)})  # noqa: PTH100 (links stay)
    bad = [file for file in found if isinstance(file, InputError)]
    if not images:
        raise DataError("\n  ".join([f"{source} has no images.", *map(str, bad[:5])]))
    label_files = {image: _label_file(Path(image)) for image in images}
    folders = sorted({file.parent for file in label_files.values() if file})
    if not folders:
        tried = " or ".join(map(str, dict.fromkeys(label_candidates(Path(images[0])))))
        raise DataError(f"No image of {source} has a label file. For {images[0]}, foveate looked for {tried}.")
    names, notes = (names, []) if names else _names_near(folders)

    samples = []
    plain_boxes = []  # the file and line of each
    has_polygons = False
    for (image, file), image_id in zip(label_files.items(), _image_ids(images), strict=True):
        try:
            rows = _read_rows(file, len(names) if names else model_classes) if file else {}
        except InputError as error:
            bad.append(error)
            continue
        samples.append(Sample(image, image_id, _labels(list(rows.values()))))
        plain_boxes += [f"{file}:{number}" for number, row in rows.items() if len(row) == _BOX_ROW]
        has_polygons |= any(len(row) > _BOX_ROW for row in rows.values())

    if masks and plain_boxes:
        notes.append(why_no_masks(plain_boxes, has_polygons))
    if unlabelled := [Path(image).name for image, file in label_files.items() if not file]:
        notes.append(f"Images with no label file count as empty ({len(unlabelled)}): {some_of(unlabelled)}.")
    whole_folders = all(entry.is_dir() for entry in entries)  # a list takes only some of a folder
    if whole_folders and (orphans := _orphans(folders, set(label_files.values()))):
        notes.append(f"Label files with no image are not scored ({len(orphans)}): {some_of(orphans)}.")
    return DataSet(source, names, samples, bad, notes, has_masks=masks and not plain_boxes)


def has_labels(folder: Path) -> bool:
    """Return whether any picture in the folder has a label file."""
    return any(_label_file(Path(file)) for file in find_files(str(folder.absolute())) if isinstance(file, str))


def is_label_folder(folder: Path) -> bool:
    """Return whether the training code would look here for the labels of some pictures."""
    places = folder.resolve(), *folder.resolve().parents
    twins = (place.with_name(images) for place in places for images, labels in _TWINS.items() if place.name == labels)
    return any(map(Path.is_dir, twins)) or any(is_media(file.name) for file in folder.glob("*"))


def _pictures(entry: Path) -> Iterator[str | InputError]:
    """Yield the path of each picture in a folder or a list, or the reason that it can't be used."""
    home = os.path.normpath(entry.parent)
    for file in find_files(str(entry)):
        if isinstance(file, str):
            yield InputError(file, "it is a video, and only images can be labelled.") if is_video(file) else file
        else:  # CVAT's lists start each path with a folder "data" that it doesn't write
            without = file.source.replace(os.path.normpath(f"{home}/data"), home, 1)
            yield without if without != file.source and Path(without).is_file() else file


def _label_file(image: Path) -> Path | None:
    places = (place.with_suffix(suffix) for place in label_candidates(image) for suffix in _SUFFIXES)
    return next(filter(Path.is_file, places), None)


def label_candidates(image: Path) -> Iterator[Path]:
    """Yield where a picture's label file may be: in the `labels` twin of its last `images` folder, or beside it.

    The path is tried as it is written, and then with its links resolved.
    """
    beside = image.with_suffix(".txt")
    for resolve_links in (False, True):  # resolving is slow, and most files are found without it
        path = beside.parent.resolve() / beside.name if resolve_links else beside
        if folder := next((folder for folder in path.parents if folder.name in _TWINS), None):
            yield folder.with_name(_TWINS[folder.name]) / path.relative_to(folder)
        yield path


def _orphans(folders: list[Path], used: set[Path | None]) -> list[str]:
    """Return the names of the label files in these folders that belong to no picture."""
    texts = {file for folder in folders for file in folder.glob("[!.]*") if file.suffix in _SUFFIXES}
    return sorted(file.name for file in texts - used if file.name not in _NAME_LISTS)


def _names_near(label_folders: list[Path]) -> tuple[tuple[str, ...] | None, list[str]]:
    """Return the class names in a file near the labels, if there is one, and a note that says which."""
    near = (place for folder in label_folders for place in (folder, *folder.parents[:2]))
    for path in filter(Path.is_file, (place / name for place in near for name in _NAME_LISTS)):
        if names := names_in(path) if path.suffix == ".yaml" else read_names(path):
            return names, [f"Class names are from {path}."]
    return None, ["The data has no class names, so its ids are taken to be the model's."]


def _image_ids(images: list[str]) -> list[int | str]:
    """Return the ids that the training code gives, or the relative paths if two of those would be the same."""
    ids = [int(stem) if (stem := Path(image).stem).isdecimal() else stem for image in images]
    root = os.path.commonpath(images)
    return ids if len(set(ids)) == len(ids) else [os.path.relpath(image, root) for image in images]


def _read_rows(file: Path, classes: int) -> dict[int, Array]:
    """Return a label file's rows by line number. A row that repeats another counts once, as in training."""
    rows: dict[bytes, tuple[int, Array]] = {}
    lines = read_text(file).rstrip().split("\n", _MOST_LINES)
    if len(lines) > _MOST_LINES:
        raise InputError(str(file), f"it has over {_MOST_LINES:,} lines, the limit for one picture.")
    for number, line in enumerate(lines, start=1):
        if words := line.partition("#")[0].split():
            try:
                row = _parse_row(words, classes)
            except ValueError as error:
                raise InputError(f"{file}:{number}", str(error)) from error
            rows.setdefault(row.tobytes(), (number, row))
    return dict(rows.values())


def _parse_row(words: list[str], classes: int) -> Array:
    """Return one line's numbers, or raise a ValueError that says what is wrong with them."""
    try:
        with np.errstate(over="ignore"):  # it is refused below, as out of range
            row = np.array(words, np.float32)
    except ValueError:
        text = " ".join(words)[:60]
        raise ValueError(f"{text!r} is not numbers with spaces between them, such as 0 0.5 0.5 0.2 0.1.") from None
    if len(row) < _BOX_ROW or len(row) % 2 == 0:
        hint = " If the last is a score, remove it." if len(row) > _BOX_ROW else ""
        raise ValueError(f"it has {len(row)} numbers: a box has 5, and a polygon 7, 9, 11 and so on.{hint}")
    if not (0 <= row[0] < classes and row[0] % 1 == 0):
        raise ValueError(f"its class is {words[0]}, and the classes are 0 to {classes - 1}.")
    inside = np.abs(row[1:] - 0.5) <= 0.5 + _OVERSHOOT
    if not inside.all():
        raise ValueError(f"{words[1 + inside.argmin()]} is not between 0 and 1. Divide pixels by the picture's size.")
    row[1:] = row[1:].clip(0, 1)
    return row


def _labels(rows: list[Array]) -> Labels:
    class_ids = np.array([row[0] for row in rows], np.int64)
    xyxy = np.array([_box(row) for row in rows], np.float32).reshape(-1, 4)
    shapes: list[Shape | None] = [None if len(row) == _BOX_ROW else [row[1:].reshape(-1, 2)] for row in rows]
    return Labels(class_ids, xyxy.clip(0, 1), shapes, crowd=np.zeros(len(rows), bool))


def _box(row: Array) -> tuple[Array, Array]:
    """Return the top left and bottom right corners of a row's box or polygon."""
    points = row[1:].reshape(-1, 2)
    if len(row) == _BOX_ROW:
        centre, size = points
        return centre - size / 2, centre + size / 2
    return points.min(axis=0), points.max(axis=0)
