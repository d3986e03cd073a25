"""Pictures with a YOLO label file each."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from foveate.arrays import Array
from foveate.datasets.data_yaml import names_in
from foveate.datasets.samples import DataSet, Labels, Sample, Shape, some_of
from foveate.datasets.text import read_names, read_text
from foveate.errors import DataError, InputError
from foveate.sources.paths import find_files, is_media, is_video

_OVERSHOOT = 0.01  # how far outside 0 to 1 a labelling tool's rounding may go
_MOST_LINES = 100_000
_SUFFIXES = (".txt", ".TXT")
_TWINS = {"images": "labels", "Images": "Labels"}
_NAME_LISTS = ("classes.txt", "obj.names", "data.yaml")  # as labelImg, Label Studio, CVAT and Roboflow write them


def read_yolo(
    source: str, entries: Sequence[Path], names: tuple[str, ...] | None, model_classes: int, masks: bool
) -> DataSet:
    """`entries` are folders of pictures, or lists of them. `masks` says whether polygons are wanted."""
    found = [file for entry in entries for file in _pictures(entry)]
    images = sorted({os.path.abspath(file) for file in found if isinstance(file, str)})  # noqa: PTH100 (links stay)
    data = DataSet(source, names, bad=[file for file in found if isinstance(file, InputError)])
    if not images:
        raise DataError("\n  ".join([f"{source} has no images.", *map(str, data.bad[:5])]))
    label_files = {image: _label_file(Path(image)) for image in images}
    folders = sorted({file.parent for file in label_files.values() if file})
    if not folders:
        tried = " or ".join(map(str, dict.fromkeys(label_candidates(Path(images[0])))))
        raise DataError(f"No image of {source} has a label file. For {images[0]}, foveate looked for {tried}.")
    if not names:
        _find_names(data, folders)

    boxes, polygons = list[str](), 0  # where each plain box is, and how many rows are not
    for (image, file), image_id in zip(label_files.items(), _image_ids(images), strict=True):
        try:
            rows = _read_rows(file, len(data.names) if data.names else model_classes) if file else {}
        except InputError as error:
            data.bad.append(error)
            continue
        data.samples.append(Sample(image, image_id, _labels(list(rows.values()))))
        boxes += [f"{file}:{number}" for number, row in rows.items() if len(row) == 5]
        polygons += sum(len(row) > 5 for row in rows.values())
    if masks:
        data.settle_masks(boxes, polygons > 0)
    if unlabelled := [Path(image).name for image, file in label_files.items() if not file]:
        data.notes.append(f"Images with no label file count as empty ({len(unlabelled)}): {some_of(unlabelled)}.")
    whole = all(entry.is_dir() for entry in entries)  # a list takes only some of a folder
    texts = {file for folder in folders * whole for file in folder.glob("[!.]*") if file.suffix in _SUFFIXES}
    spare = texts - set(label_files.values())
    if orphans := sorted(file.name for file in spare if file.name not in _NAME_LISTS):
        data.notes.append(f"Label files with no image are not scored ({len(orphans)}): {some_of(orphans)}.")
    return data


def has_labels(folder: Path) -> bool:
    files = (file for file in find_files(str(folder.absolute())) if isinstance(file, str))
    return any(_label_file(Path(file)) for file in files)


def is_label_folder(folder: Path) -> bool:
    """Whether the training code would look here for the labels of some pictures."""
    places = folder.resolve(), *folder.resolve().parents
    twin = any(
        place.with_name(images).is_dir() for place in places for images, it in _TWINS.items() if place.name == it
    )
    return twin or any(is_media(file.name) for file in folder.glob("*"))


def _pictures(entry: Path) -> Iterator[str | InputError]:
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
    """In the `labels` twin of the last `images` folder of its path, or else beside it."""
    beside = image.with_suffix(".txt")
    for resolved in (False, True):
        path = beside.parent.resolve() / beside.name if resolved else beside
        if folder := next((folder for folder in path.parents if folder.name in _TWINS), None):
            yield folder.with_name(_TWINS[folder.name]) / path.relative_to(folder)
        yield path


def _find_names(data: DataSet, label_folders: list[Path]) -> None:
    near = (place for folder in label_folders for place in (folder, *folder.parents[:2]))
    for path in filter(Path.is_file, (place / name for place in near for name in _NAME_LISTS)):
        if names := names_in(path) if path.suffix == ".yaml" else read_names(path):
            data.names = names
            data.notes.append(f"Class names are from {path}.")
            return
    data.notes.append("The data has no class names, so its ids are taken to be the model's.")


def _image_ids(images: list[str]) -> list[int | str]:
    """As the training code gives them, unless two would be the same."""
    ids = [int(stem) if (stem := Path(image).stem).isdecimal() else stem for image in images]
    root = os.path.commonpath(images)
    return ids if len(set(ids)) == len(ids) else [os.path.relpath(image, root) for image in images]


def _read_rows(file: Path, classes: int) -> dict[int, Array]:
    """By line number. A row that repeats another counts once, as in training."""
    rows: dict[bytes, tuple[int, Array]] = {}
    if len(lines := read_text(file).rstrip().split("\n", _MOST_LINES)) > _MOST_LINES:
        raise InputError(str(file), f"it has over {_MOST_LINES:,} lines, the limit for one picture.")
    for number, line in enumerate(lines, start=1):
        if words := line.partition("#")[0].split():
            try:
                row = _checked(words, classes)
            except ValueError as error:
                raise InputError(f"{file}:{number}", str(error)) from error
            rows.setdefault(row.tobytes(), (number, row))
    return dict(rows.values())


def _checked(words: list[str], classes: int) -> Array:
    try:
        with np.errstate(over="ignore"):  # it is refused below, as out of range
            row = np.array(words, np.float32)
    except ValueError:
        text = " ".join(words)[:60]
        raise ValueError(f"{text!r} is not numbers with spaces between them, such as 0 0.5 0.5 0.2 0.1.") from None
    if len(row) < 5 or len(row) % 2 == 0:
        hint = " If the last is a score, remove it." if len(row) > 5 else ""
        raise ValueError(f"it has {len(row)} numbers: a box has 5, and a polygon 7, 9, 11 and so on.{hint}")
    if not (0 <= row[0] < classes and row[0] % 1 == 0):
        raise ValueError(f"its class is {words[0]}, and the classes are 0 to {classes - 1}.")
    if not (inside := np.abs(row[1:] - 0.5) <= 0.5 + _OVERSHOOT).all():
        raise ValueError(f"{words[1 + inside.argmin()]} is not between 0 and 1. Divide pixels by the picture's size.")
    row[1:] = row[1:].clip(0, 1)
    return row


def _labels(rows: list[Array]) -> Labels:
    xyxy, shapes = np.empty((len(rows), 4), np.float32), list[Shape | None]()
    for box, row in zip(xyxy, rows, strict=True):
        points = row[1:].reshape(-1, 2)
        if len(points) == 2:
            box[:2], box[2:] = points[0] - points[1] / 2, points[0] + points[1] / 2
        else:
            box[:2], box[2:] = points.min(axis=0), points.max(axis=0)
        shapes.append(None if len(points) == 2 else [points])
    return Labels(np.array([row[0] for row in rows], np.int64), xyxy.clip(0, 1), shapes, np.zeros(len(rows), bool))
