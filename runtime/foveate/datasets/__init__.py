"""Reading labelled data: data.yaml, a YOLO data set's folder, COCO JSON, or a folder for each class."""

from pathlib import Path

from foveate.datasets.class_folders import read_class_folders
from foveate.datasets.coco import read_coco
from foveate.datasets.data_yaml import read_data_yaml
from foveate.datasets.samples import DataSet
from foveate.datasets.splits import split_folder
from foveate.datasets.yolo import has_labels, read_yolo
from foveate.errors import DataError, OptionError
from foveate.spec import ModelSpec
from foveate.yaml_file import MAX_BYTES

_YAML, _JSON = (".yaml", ".yml"), (".json",)


def open_data(
    path: Path, spec: ModelSpec, split: str | None = None, images: Path | None = None, as_written: bool = False
) -> DataSet:
    """All the labels that such a model needs, read and checked. No picture is decoded.

    With `as_written`, CVAT's painted masks stay crowds and its rectangles stay unturned.
    """
    try:
        return _open(_description(path, spec, split) or path, spec, split, images, as_written)
    except OSError as error:
        raise DataError(f"Can't read {error.filename}: {error.strerror}.") from error


def _open(path: Path, spec: ModelSpec, split: str | None, images: Path | None, as_written: bool) -> DataSet:
    path.stat()
    suffix, masks = "" if path.is_dir() else path.suffix.lower(), spec.task == "segment"
    if images and suffix != ".json":
        raise OptionError(f"--images says where a COCO file's pictures are, and {path} is not one. Leave it out.")
    if spec.task == "classify":
        if not path.is_dir():
            raise DataError(f"A classifier needs a folder of pictures for each class, and {path} is a file.")
        return read_class_folders(split_folder(path, split, by_class=True))
    if suffix == ".json":
        if split and split.lower() not in f"{path.absolute().parent.name}/{path.name}".lower():
            raise OptionError(f"{path} is one split already. Leave --split out.")
        return read_coco(path, images, masks, as_written)
    if suffix in _YAML:
        return read_yolo(str(path), *read_data_yaml(path, split or "val"), len(spec.names), masks)
    if suffix != ".txt" and not path.is_dir():
        raise DataError(f"{path} is not a data.yaml, a COCO .json file, a .txt list of pictures or a folder.")
    entry = split_folder(path, split) if path.is_dir() else path
    return read_yolo(str(entry), [entry], None, len(spec.names), masks)


def _description(folder: Path, spec: ModelSpec, split: str | None) -> Path | None:
    """The data.yaml or COCO file that a detector's folder holds."""
    if spec.task == "classify" or not folder.is_dir():
        return None
    files = [file for file in _files(folder, _YAML) if file.stem.lower() == "data" or _mentions_names(file)]
    if not files and (files := _files(folder / "annotations", _JSON)):  # as COCO and CVAT lay them out
        files = [file for file in files if (split or "val").lower() in file.name.lower()] or files
    elif not files and not has_labels(pictures := split_folder(folder, split)):
        files = sorted({*_files(folder, _JSON), *_files(pictures, _JSON)})
    # COCO keeps keypoints and captions in files of their own, beside the objects.
    files = [file for file in files if file.match("instances*.json")] or files
    files = [file for file in files if file.stem.lower() == "data"] or files
    if len(files) > 1:
        raise DataError(f"{folder} holds both {files[0].name} and {files[1].name}. Name the one that you mean.")
    return files[0] if files else None


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in suffixes and file.is_file())


def _mentions_names(path: Path) -> bool:
    """A folder may hold other YAML files, which need not be ones that we can read. The zeros are UTF-16's."""
    with path.open("rb") as file:
        return b"names" in file.read(MAX_BYTES).replace(b"\0", b"")
