"""Finding the image and video files that a path, folder, pattern or list file names."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from foveate.errors import InputError
from foveate.masking import is_address, masked

IMAGE_SUFFIXES = frozenset({".avif", ".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".jp2", ".mpo", ".pgm", ".png", ".ppm"})
IMAGE_SUFFIXES |= {".tif", ".tiff", ".webp"}
IMAGE_SUFFIXES |= {".heic", ".heif"}  # these can't be read, but a photo must not be skipped in silence
VIDEO_SUFFIXES = frozenset({".3gp", ".asf", ".avi", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m4v"})
VIDEO_SUFFIXES |= {".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"}
VIDEO_SUFFIXES |= {".264", ".265", ".dav", ".m2v", ".mxf", ".vob", ".y4m"}
# Folders of thumbnails, resource forks and deleted files, from Synology, QNAP, macOS and Windows.
_SYSTEM_FOLDERS = frozenset({"@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "__macosx"})
_SYSTEM_FOLDERS |= {"$recycle.bin", "system volume information", "lost+found"}


def is_video(path: str) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def is_media(path: str) -> bool:
    return is_video(path) or Path(path).suffix.lower() in IMAGE_SUFFIXES


def find_files(source: str) -> Iterator[str | InputError]:
    """Files in name order, subfolders included. A path that exists is taken literally, never as a pattern."""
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
        matches = sorted(glob.glob(source, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute patterns)
        named = {part.lower() for part in Path(source).parts}
        wanted = (it for it in matches if not _SYSTEM_FOLDERS & ({part.lower() for part in Path(it).parts} - named))
        found = (file for match in wanted for file in _matched(match, walk="**" not in source))
        reason = "no images or videos match this pattern." if glob.has_magic(source) else "no such file or folder."
        yield from _or_else(found, InputError(source, reason))


def url_error(url: str) -> InputError:
    """The error for an address among files. It quotes no more than the scheme, since the rest may hold a password."""
    return InputError(masked(url), "URLs are for `foveate watch`, or alone for `stream`.")


def _listed(path: str) -> Iterator[str | InputError]:
    """A file or folder on each line, looked for beside the list and then from the working folder."""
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
    beside = os.path.normpath(Path(path).parent / name)
    found = next(filter(os.path.lexists, [beside, name, beside.replace("\\", "/")]), None)
    if found is None:
        yield url_error(name) if is_address(name) else InputError(beside, f"no such file (line {number} of {path}).")
    else:
        yield from _walk(found) if os.path.isdir(found) else [found]  # noqa: PTH112


def _matched(path: str, walk: bool) -> Iterator[str | InputError]:
    """`**` matches a folder and its files too, so its folders are not walked again."""
    if not os.path.isdir(path):  # noqa: PTH112
        yield from [path] if _is_media_file(path) else []
    elif walk:
        yield from _walk(path)


def _walk(folder: str, parents: tuple[Path, ...] = ()) -> Iterator[str | InputError]:
    if (real := Path(folder).resolve()) in parents:  # a link back to a folder that we are in
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry for entry in listing if not _is_hidden(entry.name)), key=lambda it: it.name)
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
    """Reading a pipe or a device could wait for ever. A broken link counts, so that it is reported."""
    return is_media(path) and (os.path.isfile(path) or not os.path.exists(path))  # noqa: PTH110, PTH113


def _or_else(found: Iterator[str | InputError], nothing: InputError) -> Iterator[str | InputError]:
    yield next(found, nothing)
    yield from found
