"""Reading labelled data: data.yaml, a YOLO data set's folder, COCO JSON, or a folder for each class.

Each `open_` function reads and checks all the labels of one kind. None of them decodes a picture.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from foveate.datasets.coco import read_coco
from foveate.datasets.data_yaml import read_data_yaml
from foveate.datasets.folders import read_class_folders, split_folder
from foveate.datasets.samples import DataSet
from foveate.datasets.yolo import has_labels, read_yolo
from foveate.errors import DataError, OptionError
from foveate.spec import ModelSpec
from foveate.tasks import task_of
from foveate.yaml_file import MAX_BYTES

_Folder = str | PathLike[str]

_YAML = (".yaml", ".yml")
_JSON = (".json",)


@contextmanager
def _as_data_error() -> Iterator[None]:
    """Turn a failure to read a file or a folder into a DataError."""
    try:
        yield
    except OSError as error:
        raise DataError(f"Can't read {error.filename}: {error.strerror}.") from error


@_as_data_error()
def open_data(
    path: Path, spec: ModelSpec, split: str | None = None, images: _Folder | None = None, as_written: bool = False
) -> DataSet:
    """Open a data set of labelled objects, with their masks if the model gives masks.

    With `as_written`, CVAT's painted masks stay crowds and its rectangles stay unturned.
    """
    masks = "masks" in task_of(spec).columns
    path = _description(path, split) or path
    suffix = _checked_suffix(path, images)
    if suffix in _JSON:
        if split and split.lower() not in f"{path.absolute().parent.name}/{path.name}".lower():
            raise OptionError(f"{path} is one split already. Leave --split out.")
        return read_coco(path, Path(images) if images else None, masks, as_written)
    if suffix in _YAML:
        return read_yolo(str(path), *read_data_yaml(path, split or "val"), len(spec.names), masks)
    if suffix != ".txt" and not path.is_dir():
        raise DataError(f"{path} is not a data.yaml, a COCO .json file, a .txt list of pictures or a folder.")
    entry = split_folder(path, split) if path.is_dir() else path
    return read_yolo(str(entry), [entry], None, len(spec.names), masks)


@_as_data_error()
def open_class_folders(path: Path, spec: ModelSpec, split: str | None = None, images: _Folder | None = None) -> DataSet:
    """Open a data set that has a folder of pictures for each class."""
    _checked_suffix(path, images)
    if not path.is_dir():
        raise DataError(f"A {task_of(spec).noun} needs a folder of pictures for each class, and {path} is a file.")
    return read_class_folders(split_folder(path, split, by_class=True))


def _checked_suffix(path: Path, images: _Folder | None) -> str:
    """Return a file's suffix, or "" for a folder. The path must exist, and `images` goes only with a COCO file."""
    path.stat()
    suffix = "" if path.is_dir() else path.suffix.lower()
    if images and suffix not in _JSON:
        raise OptionError(f"--images says where a COCO file's pictures are, and {path} is not one. Leave it out.")
    return suffix


def _description(folder: Path, split: str | None) -> Path | None:
    """Return the data.yaml or COCO file that a folder holds, if it holds one."""
    if not folder.is_dir():
        return None
    files = [file for file in _files(folder, _YAML) if file.stem.lower() == "data" or _mentions_names(file)]
    files = files or _coco_files(folder, split)
    # COCO keeps keypoints and captions in files of their own, beside the objects.
    files = [file for file in files if file.match("instances*.json")] or files
    files = [file for file in files if file.stem.lower() == "data"] or files
    if len(files) > 1:
        raise DataError(f"{folder} holds both {files[0].name} and {files[1].name}. Name the one that you mean.")
    return files[0] if files else None


def _coco_files(folder: Path, split: str | None) -> list[Path]:
    """Return the JSON files that may hold the split's labels."""
    if files := _files(folder / "annotations", _JSON):  # as COCO and CVAT lay them out
        return [file for file in files if (split or "val").lower() in file.name.lower()] or files
    pictures = split_folder(folder, split)
    return [] if has_labels(pictures) else sorted({*_files(folder, _JSON), *_files(pictures, _JSON)})


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in suffixes and file.is_file())


def _mentions_names(path: Path) -> bool:
    """Return whether a YAML file has the word "names". It is not parsed, since it may be one that we can't read."""
    with path.open("rb") as file:
        return b"names" in file.read(MAX_BYTES).replace(b"\0", b"")  # the zeros are UTF-16's
