"""Knowing a video file that has been counted before, by its content: it may have been renamed, or have grown."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

_START = 4096  # bytes
_SAMPLES = 16
_SAMPLE_BYTES = 1 << 16


@dataclass
class Recording:
    """A file, and how far each place has counted it."""

    size: int
    start: str  # a hash of its first bytes, which tells most files apart with a single read
    content: str  # a hash of samples from all over it
    last_id: int  # the track id before its first, so that each run of it gives the same ids
    counted: dict[str, float] = field(default_factory=dict)  # by place: the index of the last frame counted


def recognise(path: str, known: Iterable[Recording], last_id: int) -> Recording:
    """Return the known recording that the file is or begins with, brought up to date, or else a new one."""
    new = Recording(0, "", "", last_id)
    with suppress(OSError), Path(path).open("rb") as file:  # its feed reports a file that can't be read
        new.size = os.fstat(file.fileno()).st_size
        new.start = _hash([file.read(_START)])
        new.content = _sampled(file, new.size)
        for old in known:
            if old.start == new.start and old.size <= new.size and old.content == _sampled(file, old.size):
                old.size = new.size
                old.content = new.content
                return old
    return new


def _sampled(file: BinaryIO, size: int) -> str:
    """Hash evenly spaced pieces of a file's first `size` bytes. Of up to a megabyte, that is all of them."""
    length = min(_SAMPLE_BYTES, size)
    pieces = []
    for number in range(_SAMPLES):
        file.seek((size - length) * number // (_SAMPLES - 1))
        pieces.append(file.read(length))
    return _hash(pieces)


def _hash(pieces: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:16]
