"""What a data set says by the names of its folders: its splits, and a classifier's classes."""

import re
from pathlib import Path

from foveate.datasets.samples import DataSet, Sample
from foveate.datasets.text import read_names
from foveate.errors import DataError, InputError
from foveate.sources.paths import find_files, is_media

_VALIDATION = ("val", "valid", "validation")
_SPLIT = re.compile(r"(train|val|valid|validation|test)(\d{4})?", re.IGNORECASE)


def split_names(split: str) -> tuple[str, ...]:
    """Return the names that a split may go by, its own first."""
    return (split, *_VALIDATION) if split in _VALIDATION else (split,)


def split_folder(folder: Path, split: str | None, by_class: bool = False) -> Path:
    """Return a split's folder, such as `folder/val` or `folder/images/val`.

    Unless a split is named, a folder that has one split or none is taken whole. With `by_class` a split must hold
    folders: one that doesn't is a class, which may well be called "train" or "valid".
    """
    pictures = folder / "images" if (folder / "images").is_dir() else folder
    children = sorted({*_subfolders(folder), *_subfolders(pictures)})
    children = [child for child in children if not by_class or _subfolders(child)]
    splits = {match[1].lower(): child for child in children if (match := _SPLIT.fullmatch(child.name))}
    by_name = {child.name: child for child in children} | splits
    for name in split_names(split or "val"):
        if name in by_name:
            return by_name[name]
    choices = [child.name for child in _subfolders(pictures)]
    if split is None and (not splits or len(choices) == len(splits) == 1):
        return next(iter(splits.values()), pictures)
    hint = f"Pass --split {' or '.join(choices)}." if splits else "Leave --split out."
    raise DataError(f"{folder} has no {split or 'val'!r} folder. {hint}")


def read_class_folders(folder: Path) -> DataSet:
    """Read a folder that has a folder of pictures for each class."""
    classes = _subfolders(folder)
    if not classes:
        raise DataError(f"A classifier needs a folder of pictures for each class, and {folder} holds no folders.")
    class_lists = filter(Path.is_file, [folder / "classes.txt", folder.parent / "classes.txt"])
    model_names = next(map(read_names, class_lists), ())
    # A split may have no picture of some class, and `find_files` takes an empty folder for a mistake.
    filled = [(class_id, child) for class_id, child in enumerate(classes) if any(child.iterdir())]
    found = [(class_id, file) for class_id, child in filled for file in find_files(str(child))]
    samples = [Sample(file, file, class_id) for class_id, file in found if isinstance(file, str)]
    bad = [file for _, file in found if isinstance(file, InputError)]
    loose = sorted(file for file in folder.iterdir() if is_media(file.name) and not file.name.startswith("."))
    bad += [InputError(str(file), "it is in no class's folder.") for file in loose]
    return DataSet(str(folder), tuple(child.name for child in classes), samples, bad, model_names=model_names)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith((".", "__")))
