"""Frames from any kind of source, in order."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from foveate.errors import InputError
from foveate.sources.frame import Frame, NewFrame, copied
from foveate.sources.images import Encoded, Picture, read_image
from foveate.sources.paths import find_files, is_video

Source: TypeAlias = Picture | Frame | Iterable[Picture | Frame | InputError]


def read_frames(
    source: Source, new_frame: NewFrame | None = None, bit_depth: int | None = None
) -> Generator[Frame | InputError, None, None]:
    """An unreadable input takes its place in the order as an error, and the rest carry on.

    Video frames and the caller's arrays go into memory from `new_frame`, if it is given.
    """
    single = isinstance(source, str | os.PathLike | Encoded) or (isinstance(source, np.ndarray) and source.ndim < 4)
    items = source if isinstance(source, Iterable) and not single else [source]
    for index, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            for found in find_files(os.fspath(item)):
                yield from [found] if isinstance(found, InputError) else _file_frames(found, new_frame, bit_depth)
        else:
            yield item if isinstance(item, InputError) else _own_frame(item, index, new_frame, bit_depth)


def first_frames(source: Source, count: int, bit_depth: int | None = None) -> Iterator[Frame]:
    """At most `count` frames, for callers to whom any unreadable input is an error."""
    with closing(read_frames(source, bit_depth=bit_depth)) as frames:
        for frame in islice(frames, count):
            if isinstance(frame, InputError):
                raise frame
            yield frame


def _file_frames(path: str, new_frame: NewFrame | None, bit_depth: int | None) -> Iterator[Frame | InputError]:
    try:
        if is_video(path):
            from foveate.sources.video import video_frames  # FFmpeg is slow to load

            yield from video_frames(path, new_frame)
        else:
            yield Frame(read_image(path, bit_depth), path)
    except InputError as error:
        yield error


def _own_frame(item: Any, index: int, new_frame: NewFrame | None, bit_depth: int | None) -> Frame | InputError:
    """Arrays are copied: we read ahead, and a capture loop may fill the same buffer again."""
    try:
        if isinstance(item, Frame):
            return replace(item, image=copied(read_image(item.image, bit_depth), new_frame))
        image = read_image(item, bit_depth)
    except InputError as error:
        return error
    return Frame(copied(image, new_frame) if image is item else image, "", index)
