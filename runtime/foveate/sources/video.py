"""Every frame of a video file, through PyAV."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from foveate.arrays import Array, Image
from foveate.errors import InputError
from foveate.sources.containers import PIXEL_LIMIT, as_fraction, open_container
from foveate.sources.frame import Frame, NewFrame, copied
from foveate.sources.limits import VIDEO_MEGAPIXELS, require_within

_USUAL_RATE = Fraction(25)  # for raw streams that state none
_LENGTH_SLACK = 1.0  # seconds by which an intact file's header may overstate its length
_JITTER = 0.25  # seconds by which timestamps may step back without having started again
_AS_STORED = np.eye(3, dtype=np.int32)


def video_frames(path: str, new_frame: NewFrame | None = None) -> Iterator[Frame]:
    """Upright BGR frames, timed from the first. A damaged file gives all its good frames, then an InputError."""
    count, problems = 0, list[str]()
    try:
        with _open(path) as container:
            stream = container.streams.video[0]
            # A raw stream's average is only FFmpeg's placeholder.
            rate = as_fraction(stream.average_rate if stream.duration else None)
            rate = rate or as_fraction(stream.guessed_rate) or _USUAL_RATE
            aspect = as_fraction(stream.sample_aspect_ratio) or Fraction(1)
            converter, clock, turn = VideoReformatter(), _Clock(float(1 / rate)), _AS_STORED
            for count, decoded in enumerate(_decode(container, problems), start=1):
                if count == 1 and (matrix := decoded.side_data.get("DISPLAYMATRIX")):
                    turn = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
                    aspect = 1 / aspect if _transposes(turn) else aspect
                image = _upright(np.asarray(converter.reformat(decoded, format="bgr24").to_ndarray(), np.uint8), turn)
                image = copied(image, new_frame) if new_frame else np.ascontiguousarray(image)
                yield Frame(image, path, count - 1, clock.tick(decoded), rate, aspect)
    except av.FFmpegError as error:
        where = f"it is damaged after frame {count - 1}" if count else "it can't be read as a video"
        problems.append(f"{where} ({error.strerror})")
    if problems or not count:
        raise InputError(path, f"{'; '.join(problems) or 'it holds no frames'}.")


def _decode(container: InputContainer, problems: list[str]) -> Iterator[av.VideoFrame]:
    """Carry on past damaged packets, and at the end add to `problems` what was missing."""
    stream, damaged, patched, end = container.streams.video[0], 0, 0, 0.0
    # Frame threads swallow the error for a damaged packet, and compete with the network for cores.
    stream.codec_context.thread_type = "SLICE"
    if stream.codec_context.name == "h264":  # with any threads, it doesn't mark the frames that it could not finish
        stream.codec_context.thread_count = 1
    stream.codec_context.options = dict(PIXEL_LIMIT)
    for packet in container.demux():  # sound too, since the stated length is that of the longest stream
        if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, float((tick + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            try:
                frames = stream.decode(packet)
            except (av.InvalidDataError, av.ArgumentError):
                damaged += 1
                continue
            patched += sum(frame.is_corrupt for frame in frames)
            yield from frames
    if damaged and not stream.codec_context.width:  # a decoder forgets a size that is over its limit
        problems.append(f"it is damaged, or its frames are over {VIDEO_MEGAPIXELS} megapixels")
    elif damaged:
        problems.append(f"it is damaged, and {damaged} of its packets could not be decoded")
    elif patched:
        problems.append(f"it is damaged, and the decoder guessed at parts of {patched} of its frames")
    if end + _LENGTH_SLACK < (stated := _stated_seconds(container)):
        problems.append(f"it is cut short, at {end:.1f} of {stated:.1f} s")


def _stated_seconds(container: InputContainer) -> float:
    """0 where FFmpeg only estimates it."""
    stream = container.streams.video[0]
    if container.format.name == "avi":
        return float(stream.frames * (stream.time_base or 0))
    return (container.duration or 0) / av.time_base if container.format.name.startswith(("matroska", "mov")) else 0


class _Clock:
    """Seconds from the first frame, which keep rising where joined recordings start their timestamps again."""

    def __init__(self, interval: float) -> None:
        self._interval, self._last, self._origin = interval, -interval, math.inf

    def tick(self, frame: av.VideoFrame) -> float:
        expected = self._last + self._interval
        if frame.pts is not None and frame.time - self._origin < self._last - _JITTER:
            self._origin = frame.time - expected
        self._last = expected if frame.pts is None else max(frame.time - self._origin, self._last)
        return self._last


def _transposes(turn: Array) -> bool:
    return bool(abs(turn[0, 1]) > abs(turn[0, 0]))


def _upright(image: Image, turn: Array) -> Image:
    """`turn` is a display matrix: it takes the row (x, y, 1) to where that point is shown."""
    across, down = turn[0, 0], turn[1, 1]
    if _transposes(turn):
        image, across, down = image.swapaxes(0, 1), turn[1, 0], turn[0, 1]
    return image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def frame_count(path: str) -> int | None:
    """How many frames the file says it has, if it says."""
    try:
        with _open(path) as container:
            return container.streams.video[0].frames or None
    except (av.FFmpegError, InputError):
        return None


@contextmanager
def _open(path: str) -> Iterator[InputContainer]:
    # An absolute path can't be taken for a protocol, and a playlist in disguise can't send us to the network.
    with open_container(str(Path(path).absolute()), {"protocol_whitelist": "file"}) as container:
        if not container.streams.video:
            raise InputError(path, "it has no video stream.")
        if (codec := container.streams.video[0].codec_context) is None:  # using it could crash PyAV
            raise InputError(path, "FFmpeg has no decoder for its video. Convert it to H.264.")
        require_within(VIDEO_MEGAPIXELS, (codec.height, codec.width), path)
        yield container
