"""Checks that a command writes over nothing but its own earlier results."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from foveate.errors import OptionError
from foveate.files import identity, is_stream, refuse_replacing
from foveate.sinks.annotated import annotated_name
from foveate.sinks.labels import label_name
from foveate.sinks.places import Places
from foveate.sources.archive import Input, find_inputs
from foveate.sources.paths import is_media


class Folders:
    """The folders that `predict` was asked to fill, each with a place for every input."""

    def __init__(self, pictures: Path | None, labels: Path | None, crops: Path | None, cutouts: Path | None) -> None:
        if pictures and os.path.realpath(pictures) in map(os.path.realpath, filter(None, (crops, cutouts))):
            raise OptionError(f"In {pictures}, a crop could replace an annotated picture. Give crops their own folder.")
        self.pictures = Places(pictures, annotated_name) if pictures else None
        self.labels = Places(labels, label_name, self.pictures) if labels else None
        self.crops, self.cutouts = (Places(folder, label_name) if folder else None for folder in (crops, cutouts))
        self._all = [places for places in (self.pictures, self.labels, self.crops, self.cutouts) if places]
        self._used = [places for places in self._all if _holds_files(places.folder)]  # before this run

    def inputs(self, sources: Sequence[str]) -> Iterator[Input]:
        """Yield the inputs. Each gets its places even if this run skips it, so that shards and resumed runs agree."""
        new = _prefixes(places for places in self._all if places not in self._used)
        for file in find_inputs(sources):
            if not _is_below(file.path, new):  # the walk may come upon this run's output
                for places in () if file.error else self._all:
                    places.assign(file.path, file.name)
                yield file

    def refuse_replacing_originals(self, sources: Sequence[str]) -> None:
        """Refuse an output that is an input, or that exists beside one and so may be another original.

        In a folder of results a second run replaces the first. Only a folder that holds files costs this extra walk.
        """
        of_objects = _prefixes(places for places in self._used if places in (self.crops, self.cutouts))
        of_frames = [places for places in self._used if places in (self.pictures, self.labels)]
        inputs = set(map(identity, sources))
        folders = set()  # that hold an input
        existing: list[Path] = []  # outputs
        for file in self.inputs(sources) if self._used else ():
            if _is_below(file.path, of_objects):
                raise OptionError(f"The folder for crops holds the input {file.path}. Save to one outside the inputs.")
            if not file.error:
                inputs.add(identity(file.path))
                folders.add(identity(Path(file.path).parent))
                existing += filter(Path.exists, [places[file.path] for places in of_frames])
        for path in existing:
            if identity(path) in inputs:
                raise OptionError(f"The output {path} is also an input. Write to somewhere outside them.")
            if identity(path.parent) in folders:
                raise OptionError(
                    f"Saving would replace {path}, which lies beside an input. Save to a folder of its own."
                )

    def refuse_replacing_true_labels(self, files: Iterable[Input]) -> None:
        """Refuse to replace the labels that training code would read for these inputs, which may be drawn by hand."""
        if not self.labels or self.labels not in self._used:
            return
        from foveate.datasets.yolo import label_candidates  # most runs never need it

        for file in files:
            ours = None if file.error else identity(path := self.labels[file.path])
            if ours and ours in map(identity, label_candidates(Path(file.path).absolute())):
                raise OptionError(
                    f"Saving would replace {path}, where the data set's own labels for {file.path} are kept. "
                    "Save to another folder or, if they are an earlier run's, delete them first."
                )


def refuse_clashes(files: Mapping[str, str | Path | None], labels: Path | None) -> None:
    """Refuse outputs that would replace each other. `files` are by their options; `labels` is the folder of labels."""
    options: dict[Path, str] = {}
    for option, file in files.items():
        if not file or file == "-" or is_stream(Path(file)):
            continue
        path = Path(os.path.realpath(file))
        if (other := options.setdefault(path, option)) != option:
            raise OptionError(f"{other} and {option} name the same file. Give each its own.")
        if labels and path.suffix == ".txt" and path.is_relative_to(os.path.realpath(labels)):
            raise OptionError(f"{option} {file} could be replaced by a label file. Give it a .json name.")


def refuse_json_over(json_path: str, inputs: Iterable[str | None]) -> None:
    """Refuse a JSON output that is named like a picture or a video, or that is one of the inputs."""
    if is_media(json_path):
        raise OptionError(f"--json {json_path} would put JSON in a picture or video file. Give it a .jsonl name.")
    refuse_replacing(json_path, inputs)


def _holds_files(folder: Path) -> bool:
    with suppress(OSError):
        return any(folder.iterdir())
    return False


def _prefixes(all_places: Iterable[Places]) -> tuple[str, ...]:
    """Return how the real path of a file in each of these folders starts."""
    return tuple(f"{os.path.realpath(places.folder)}{os.sep}" for places in all_places)


def _is_below(path: str, prefixes: tuple[str, ...]) -> bool:
    return bool(prefixes) and os.path.realpath(path).startswith(prefixes)
