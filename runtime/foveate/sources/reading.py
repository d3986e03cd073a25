"""Frames from any kind of source, in order."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from foveate.errors import InputError
from foveate.sources.frame import Frame, NewFrame, StillImage, copied, decoded
from foveate.sources.images import Encoded, Picture, read_image
from foveate.sources.paths import find_files, is_video

Source: TypeAlias = Picture | Frame | Iterable[Picture | Frame | InputError]
Frames: TypeAlias = Generator[Frame | InputError, None, None]  # an unreadable input takes its place as an error


def lazy_frames(
    source: Source, new_frame: NewFrame | None = None, bit_depth: int | None = None, stride: int = 1
) -> Frames:
    """Yield a source's frames, and leave image files and video frames to be converted by whoever reads them.

    Video frames and the caller's arrays go into memory from `new_frame`, if it is given. Of those, only every
    `stride`th is yielded.
    """
    single = isinstance(source, str | os.PathLike | Encoded) or (isinstance(source, np.ndarray) and source.ndim < 4)
    items = source if isinstance(source, Iterable) and not single else [source]
    for index, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            for found in find_files(os.fspath(item)):
                frames = _file_frames(found, new_frame, bit_depth, stride)
                # A caller's generator may rewrite or delete an image file as soon as it is asked for the next.
                yield from frames if isinstance(items, Sequence) or is_video(os.fspath(item)) else map(decoded, frames)
        elif isinstance(item, InputError):
            yield item
        elif index % stride == 0:
            yield _own_frame(item, index, new_frame, bit_depth)


def read_frames(source: Source, bit_depth: int | None = None) -> Frames:
    """Yield a source's frames with their pixels converted."""
    with closing(lazy_frames(source, bit_depth=bit_depth)) as frames:
        yield from map(decoded, frames)


def first_frames(source: Source, count: int, bit_depth: int | None = None) -> Iterator[Frame]:
    """Yield at most `count` frames, and raise InputError at any unreadable input."""
    with closing(read_frames(source, bit_depth)) as frames:
        for frame in islice(frames, count):
            if isinstance(frame, InputError):
                raise frame
            yield frame


def _file_frames(file: str | InputError, new_frame: NewFrame | None, bit_depth: int | None, stride: int) -> Frames:
    if isinstance(file, InputError):
        yield file
    elif is_video(file):
        from foveate.sources.video import video_frames  # FFmpeg is slow to load

        try:
            yield from islice(video_frames(file, new_frame), None, None, stride)
        except InputError as error:
            yield error
    else:
        yield Frame(StillImage(file, bit_depth), file)


def _own_frame(item: Any, index: int, new_frame: NewFrame | None, bit_depth: int | None) -> Frame | InputError:
    """Make a frame of the caller's picture. An array is copied: we read ahead, and a capture loop may refill it."""
    try:
        if isinstance(item, Frame):
            return item.replace(image=copied(read_image(item.image, bit_depth), new_frame))
        image = read_image(item, bit_depth)
    except InputError as error:
        return error
    return Frame(copied(image, new_frame) if image is item else image, "", index)
