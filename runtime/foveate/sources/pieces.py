"""Finding the recordings in a file that was made by joining several, as `cat` and some recorders do.

FFmpeg reads on through the joins of most formats. At those of MP4, FLV and ASF it stops, or skips frames, silently.
"""

import mmap
import os
from pathlib import Path

_FIRST_BYTES = {"flv": b"FLV\x01", "asf": bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")}
_VIDEO_PACKET = b"\x00\x00\x01\xe0"  # how one starts in a transport stream


def mp4_end(path: str, start: int) -> int | None:
    """Return the byte at which another MP4 follows the one at `start`, or None if none does or this is no MP4."""
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises, and reading a pipe would take its bytes)
        return None
    with Path(path).open("rb", buffering=0) as file:
        length = file.seek(0, os.SEEK_END)
        position = file.seek(start)
        # An MP4 is a row of boxes, each headed by its size and its type. Only the first has the type "ftyp".
        while len(header := file.read(16)) == 16:
            if position == start and header[4:8] != b"ftyp":
                return None
            if position > start and header[4:8] == b"ftyp":
                return position
            size = int.from_bytes(header[:4], "big")
            if size == 1:  # the size needs 64 bits, and follows the type
                size = int.from_bytes(header[8:], "big")
            if not 8 <= size < length:
                return None
            position = file.seek(position + size)
    return None


def next_piece(path: str, format_name: str, after: int) -> int | None:
    """Return the byte at which another FLV or ASF starts, `after` the last packet that FFmpeg gave, or else None."""
    return _find(path, _FIRST_BYTES[format_name], after) if format_name in _FIRST_BYTES else None


def has_video_packets(path: str, start: int, end: int | None) -> bool:
    """Tell whether a transport stream holds any video between these bytes."""
    return _find(path, _VIDEO_PACKET, start, end) is not None


def _find(path: str, content: bytes, start: int, end: int | None = None) -> int | None:
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        position = mapped.find(content, start, end or len(mapped))
    return position if position >= 0 else None
