"""Finding the image and video files that a path, folder, pattern or list file names."""

import glob
import os
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from foveate.errors import InputError
from foveate.masking import is_address, masked

# fmt: off
_IMAGE_SUFFIXES = {
    ".avif", ".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
    ".heic", ".heif",  # these can't be read, but a photo must not be skipped in silence
}
_VIDEO_SUFFIXES = {
    ".264", ".265", ".3gp", ".asf", ".avi", ".dav", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m2v", ".m4v",
    ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv",
    ".y4m",
}
# Folders of thumbnails, resource forks and deleted files, from Synology, QNAP, macOS and Windows.
_SYSTEM_FOLDERS = {
    "@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "__macosx", "$recycle.bin",
    "system volume information", "lost+found",
}
# fmt: on


def is_video(path: str) -> bool:
    """Tell whether a file's name is a video's."""
    return Path(path).suffix.lower() in _VIDEO_SUFFIXES


def is_media(path: str) -> bool:
    """Tell whether a file's name is a video's or an image's."""
    return is_video(path) or Path(path).suffix.lower() in _IMAGE_SUFFIXES


def find_files(source: str) -> Iterator[str | InputError]:
    """Yield a source's files in name order, subfolders included, and an error for each part that gives none.

    A path that exists is taken literally, never as a pattern.
    """
    if not source:
        yield InputError("''", "the path is empty.")
    elif os.path.isdir(source):  # noqa: PTH112 (unlike Path's, these never raise)
        yield from _or_else(_walk(source), InputError(source, "the folder holds no images or videos."))
    elif os.path.lexists(source) and source.lower().endswith(".txt"):
        yield from _or_else(_listed(source), InputError(source, "the list names no files."))
    elif os.path.lexists(source):
        yield source
    elif is_address(source):
        yield url_error(source)
    else:
        reason = "no images or videos match this pattern." if glob.has_magic(source) else "no such file or folder."
        yield from _or_else(_matching(source), InputError(source, reason))


def url_error(url: str) -> InputError:
    """Return the error for an address among files. It quotes only the scheme, since the rest may hold a password."""
    return InputError(masked(url), "URLs are for `foveate watch`, or alone for `stream`.")


def _listed(path: str) -> Iterator[str | InputError]:
    """Yield the files of a list that names a file or a folder on each line."""
    try:
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape") as lines:
            for number, line in enumerate(lines, start=1):
                if "\0" in line:
                    yield InputError(path, "it is not UTF-8 text, and may be UTF-16. Save it as UTF-8.")
                    return
                if (name := line.strip().strip('"')) and not name.startswith("#"):
                    yield from _named_in_list(name, path, number)
    except OSError as error:
        yield InputError(path, f"{error.strerror}.")


def _named_in_list(name: str, path: str, number: int) -> Iterator[str | InputError]:
    """Yield the files for line `number` of a list. A name is looked for beside the list, then in the working folder."""
    beside = os.path.normpath(Path(path).parent / name)
    found = next(filter(os.path.lexists, [beside, name, beside.replace("\\", "/")]), None)
    if found is None:
        yield url_error(name) if is_address(name) else InputError(beside, f"no such file (line {number} of {path}).")
    else:
        yield from _walk(found) if os.path.isdir(found) else [found]  # noqa: PTH112


def _matching(pattern: str) -> Iterator[str | InputError]:
    """Yield the files that match, and those in folders that do. A system folder counts only if the pattern names it."""
    skipped = _SYSTEM_FOLDERS.difference(map(str.lower, Path(pattern).parts))
    for path in sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207 (Path.glob takes no absolute patterns)
        if not skipped.isdisjoint(map(str.lower, Path(path).parts)):
            continue
        if os.path.isdir(path):  # noqa: PTH112
            if "**" not in pattern:  # which matches the folder's files too
                yield from _walk(path)
        elif _is_media_file(path):
            yield path


def _walk(folder: str, parents: tuple[Path, ...] = ()) -> Iterator[str | InputError]:
    if (real := Path(folder).resolve()) in parents:  # a link back to a folder that we are in
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry for entry in listing if not _is_hidden(entry.name)), key=attrgetter("name"))
    except OSError as error:
        yield InputError(folder, f"{error.strerror}.")
        return
    for entry in entries:
        if os.path.isdir(entry.path):  # noqa: PTH112
            yield from _walk(entry.path, (*parents, real))
        elif _is_media_file(entry.path):
            yield entry.path


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def _is_media_file(path: str) -> bool:
    """Tell whether a path is an image or a video to read.

    A pipe or a device is not, since reading it could wait for ever. A broken link is, so that it is reported.
    """
    return is_media(path) and (os.path.isfile(path) or not os.path.exists(path))  # noqa: PTH110, PTH113


def _or_else(found: Iterator[str | InputError], nothing: InputError) -> Iterator[str | InputError]:
    """Yield what is found, or the error if nothing is."""
    yield next(found, nothing)
    yield from found
