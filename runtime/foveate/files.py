"""Writing files so that each is whole or absent, and grows only by whole pieces."""

import errno
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from foveate.errors import OptionError, OutputError

Identity = tuple[int, int]  # the same for every name and link of one file

_DRAFTS = f".{'[0-9a-f]' * 16}.part"
_ABANDONED_AFTER = 24 * 3600  # seconds
_DESCRIPTORS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def save(path: Path, content: bytes, durable: bool = True) -> None:
    """Write a whole file or nothing, and make its folder if need be."""
    with writing(path):
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable) as file:
            file.write(content)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only if the block ends without an error.

    A `durable` one is whole after a power cut too. That waits for the disk, so it is not for a file of every frame.
    """
    if is_stream(path):  # renaming would put a plain file in the place of /dev/null
        with path.open("ab") as file:
            yield file
        return
    if durable:
        remove_abandoned_drafts(path.parent)
    draft = draft_in(path.parent)
    try:
        with draft.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def append_whole(file: FileIO, content: bytes, durable: bool = False) -> None:
    """Add to a file, or leave it as it was if the disk fills. What is `durable` outlasts a power cut."""
    size = file.seek(0, os.SEEK_END)
    rest = memoryview(content)
    try:
        while rest:
            rest = rest[file.write(rest) :]
        if durable:
            os.fsync(file.fileno())
    except BaseException:
        file.truncate(size)
        raise


def draft_in(folder: Path) -> Path:
    """Return a new hidden name, for a file or a folder that is not yet whole."""
    return folder / f".{os.urandom(8).hex()}.part"


def remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts that `kill -9` or a power cut left. A recent one stays, as its run may still be going."""
    for draft in folder.glob(_DRAFTS):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                (shutil.rmtree if draft.is_dir() else os.unlink)(draft)


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Report a failure to write as our own error, with the file's name."""
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, which is nobody's fault
        raise
    except OSError as error:
        raise OutputError(f"Can't write {name}: {error.strerror}.") from error


def is_stream(path: Path) -> bool:
    """Return whether a path is a pipe, a device, or a name such as /dev/stdout for a file that is open already."""
    return path.exists() and not path.is_dir() and (path.parent in _DESCRIPTORS or not path.is_file())


def require_writable(path: Path) -> None:
    """Check that a file can be written, so that a command fails now and not after minutes of work."""
    with writing(path):
        if path.is_dir():
            raise OSError(errno.EISDIR, "it is a folder. Name a file")
        if not is_stream(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()


def refuse_replacing(output: str | Path, inputs: Iterable[str | os.PathLike[str] | None]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    ours = identity(output)
    if ours and any(identity(path) == ours for path in inputs if path):
        raise OptionError(f"The output {output} is also an input. Write to somewhere outside them.")


def refuse_replacing_other_kind(output: Path, *starts: bytes) -> None:
    """Refuse to replace a file unless it is an earlier result, which begins with one of `starts`.

    Anything else is a slip, or an input under another name. Zeros pass too, since a power cut can leave those in place
    of a result.
    """
    with writing(output):
        if not output.is_file() or is_stream(output):
            return
        with output.open("rb") as file:
            first = file.read(max(map(len, starts)))
    if any(first) and not any(start.startswith(first[: len(start)]) for start in starts):
        raise OptionError(f"The output {output} would replace a file that is not an earlier result. Name another.")


def identity(path: str | os.PathLike[str]) -> Identity | None:
    """Return a file's device and inode, or None if there is no such file."""
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 (Path("") would be the working folder)
        return status.st_dev, status.st_ino
    return None
