"""Every frame of a video file, through PyAV."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from foveate.arrays import Array
from foveate.errors import InputError
from foveate.sources.containers import PIXEL_LIMIT, as_fraction, open_container, packets_of
from foveate.sources.conversion import Converter, PixelAspect, VideoImage, transposes
from foveate.sources.frame import Frame, NewFrame
from foveate.sources.limits import VIDEO_MEGAPIXELS, require_within
from foveate.sources.pieces import has_video_packets, mp4_end, next_piece

_USUAL_RATE = Fraction(25)  # for raw streams that state none
_FASTEST_GUESS = 120  # frames a second; a faster guess is only the unit of uneven timestamps
_LENGTH_SLACK = 1.0  # seconds by which an intact file's header may overstate its length
_JITTER = 0.25  # seconds by which timestamps may step back without having started again
_AS_STORED = np.eye(3, dtype=np.int32)
_OPTIONS = {
    "protocol_whitelist": "file,subfile",  # a playlist in disguise can't send us to the network
    "correct_ts_overflow": "0",  # or a joined piece with earlier timestamps is taken to start a day later
}


def video_frames(path: str, new_frame: NewFrame | None = None) -> Iterator[Frame]:
    """Yield upright frames, timed from the first. A damaged file gives all its good frames, then an InputError."""
    count = 0
    problems: list[str] = []
    converter = Converter()
    clock = _Clock()
    try:
        for piece in _pieces(path):
            turn = None
            for decoded in piece.decode():
                turn = _display_matrix(decoded) if turn is None else turn
                aspect = 1 / piece.pixel_aspect() if transposes(turn) else piece.pixel_aspect()
                image = VideoImage(decoded, converter, path, turn, new_frame)
                time = clock.tick(decoded, piece)
                # The first frame is converted here, so that a video which can't be converted gives only one error.
                yield Frame(image if count else image.bgr(), path, count, time, piece.rate, aspect)
                count += 1
            problems += piece.problems()
    except (av.FFmpegError, OSError) as error:
        where = f"it is damaged after frame {count - 1}" if count else "it can't be read as a video"
        problems.append(f"{where} ({error.strerror})")
    if problems or not count:
        raise InputError(path, f"{'; '.join(problems) or 'it holds no frames'}.")


def _pieces(path: str) -> Iterator["_Piece"]:
    """The recordings in a file, which is usually one. Each is to be decoded before the next is asked for."""
    start: int | None = 0
    while start is not None:
        end = mp4_end(path, start)
        with _open(path, start, end) as container:
            piece = _Piece(path, container)
            yield piece
            start = end or next_piece(path, container.format.name, start + piece.last_byte + 1)


class _Piece:
    """One recording. It carries on past damaged packets, and says at the end what was missing."""

    def __init__(self, path: str, container: InputContainer) -> None:
        self._path = path
        self._container = container
        self._stream = container.streams.video[0]
        self._aspect = PixelAspect(self._stream)
        self.rate = _rate(self._stream)
        self.has_ordered_times = container.format.name != "avi"  # which times its frames in the order of decoding
        self.last_byte = 0  # of the last packet of its video, roughly
        self._other_video_at = math.inf  # the first byte of any other
        self._last_stamp: float | None = None
        self._joins: list[tuple[int, int | None]] = []  # the bytes between two packets whose timestamps jump
        self._damaged = 0
        self._patched = 0
        self._seconds = 0.0

    def pixel_aspect(self) -> Fraction:
        return self._aspect.now(self._stream.codec_context)

    def decode(self) -> Iterator[av.VideoFrame]:
        codec = self._stream.codec_context
        # Frame threads swallow the error for a damaged packet, and compete with the network for cores.
        codec.thread_type = "SLICE"
        if codec.name == "h264":  # with any threads, it doesn't mark the frames that it could not finish
            codec.thread_count = 1
        codec.options = dict(PIXEL_LIMIT)
        for packet in packets_of(self._container):  # sound too, since the stated length is that of the longest stream
            if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
                self._seconds = max(self._seconds, float((tick + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not self._stream:
                if packet.stream and packet.stream.type == "video" and packet.pos is not None:
                    self._other_video_at = min(self._other_video_at, packet.pos)
                continue
            self._note_place(packet)
            try:
                frames = self._stream.decode(packet)
            except (av.InvalidDataError, av.ArgumentError):
                self._damaged += 1
                continue
            self._patched += sum(frame.is_corrupt for frame in frames)
            yield from frames

    def _note_place(self, packet: "av.Packet[Any]") -> None:
        if packet.pos is None:
            return
        stamp = float((packet.dts or 0) * packet.time_base)
        if self._last_stamp is not None and not 0 <= stamp - self._last_stamp < _LENGTH_SLACK:
            self._joins.append((self.last_byte, packet.pos))
        self._last_stamp = stamp
        self.last_byte = max(self.last_byte, packet.pos + packet.size)

    def problems(self) -> Iterator[str]:
        if self._damaged and not self._stream.codec_context.width:  # a decoder forgets a size that is over its limit
            yield f"it is damaged, or its frames are over {VIDEO_MEGAPIXELS} megapixels"
        elif self._damaged:
            yield f"it is damaged, and {self._damaged} of its packets could not be decoded"
        elif self._patched:
            yield f"it is damaged, and the decoder guessed at parts of {self._patched} of its frames"
        if self._seconds + _LENGTH_SLACK < (stated := _stated_seconds(self._container)):
            yield f"it is cut short, at {self._seconds:.1f} of {stated:.1f} s"
        if any(self._holds_other_video(*place) for place in [*self._joins, (self.last_byte, None)]):
            yield "it is joined with a recording of another kind, which was not read. Pass the pieces one by one"

    def _holds_other_video(self, start: int, end: int | None) -> bool:
        """Whether these bytes of a transport stream are a piece whose video has another id, which FFmpeg skips."""
        if self._container.format.name != "mpegts" or self._other_video_at < start:  # that one runs beside ours
            return False
        if not has_video_packets(self._path, start, end):
            return False
        with suppress(av.FFmpegError, InputError), _open(self._path, start, end) as part:
            return any(stream.id != self._stream.id for stream in part.streams.video)
        return False


def _rate(stream: av.VideoStream) -> Fraction:
    """Frames a second, while it records."""
    average = as_fraction(stream.average_rate if stream.duration else None)  # a raw stream's is only a placeholder
    guess = as_fraction(stream.guessed_rate)
    if average and guess and 2 * average < guess <= _FASTEST_GUESS:  # pauses in the recording dilute the average
        return guess
    return average or guess or _USUAL_RATE


def _stated_seconds(container: InputContainer) -> float:
    """0 where FFmpeg only estimates it."""
    stream = container.streams.video[0]
    if container.format.name == "avi":
        return float(stream.frames * (stream.time_base or 0))
    return (container.duration or 0) / av.time_base if container.format.name.startswith(("matroska", "mov")) else 0


class _Clock:
    """Seconds from the first frame, which keep rising where joined recordings start their timestamps again."""

    def __init__(self) -> None:
        self._last: float | None = None
        self._origin = math.inf

    def tick(self, frame: av.VideoFrame, piece: _Piece) -> float:
        expected = 0.0 if self._last is None else self._last + float(1 / piece.rate)
        last = self._last or 0.0
        jitter = 1e-6 if frame.key_frame and piece.has_ordered_times else _JITTER  # a piece starts with a key frame
        stamp = frame.time
        if stamp is not None and stamp - self._origin < last - jitter:
            self._origin = stamp - expected
        self._last = expected if stamp is None else max(stamp - self._origin, last)
        return self._last


def _display_matrix(frame: av.VideoFrame) -> Array:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return np.frombuffer(bytes(matrix), np.int32).reshape(3, 3) if matrix else _AS_STORED


def frame_count(path: str) -> int | None:
    """How many frames the file says it has, if it says."""
    try:
        with _open(path) as container:
            return container.streams.video[0].frames or None
    except (av.FFmpegError, InputError):
        return None


def first_packets(path: str, count: int) -> Iterator[bytes]:
    """Give a file's first video packets, undecoded. They end early at any fault, which reading its frames reports."""
    with suppress(av.FFmpegError, InputError, OSError), _open(path) as container:
        video = container.streams.video[0]
        packets = (bytes(packet) for packet in packets_of(container) if packet.stream is video and packet.size)
        yield from islice(packets, count)


@contextmanager
def _open(path: str, start: int = 0, end: int | None = None) -> Iterator[InputContainer]:
    """Open a file, or the part of it between two bytes."""
    target = str(Path(path).absolute())  # which can't be taken for a protocol
    if start or end:
        target = f"subfile,,start,{start},end,{end or 0},,:{target}"
    with open_container(target, _OPTIONS) as container:
        if not container.streams.video:
            raise InputError(path, "it has no video stream.")
        if (codec := container.streams.video[0].codec_context) is None:  # using it could crash PyAV
            raise InputError(path, "FFmpeg has no decoder for its video. Convert it to H.264.")
        require_within(VIDEO_MEGAPIXELS, (codec.height, codec.width), path)
        yield container
