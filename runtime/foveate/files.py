"""Writing files that are either whole or absent."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from foveate.errors import OutputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends without an error."""
    draft = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Report a failure to write as our own error, with the file's name."""
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, which is nobody's fault
        raise
    except OSError as error:
        raise OutputError(f"Can't write {name}: {error.strerror}.") from error


def require_writable(path: Path) -> None:
    """Fail now, and not after minutes of work."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


def save(path: Path, content: bytes) -> None:
    with writing(path):
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
