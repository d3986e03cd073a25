"""From a decoded video frame to BGR pixels, and the shape of those pixels."""

from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from foveate.arrays import Array, Image
from foveate.errors import InputError
from foveate.sources.containers import as_fraction
from foveate.sources.frame import NewFrame, copied, plausible

# The numbers of colour matrices and ranges, from ITU-T H.273 and FFmpeg.
_UNSPECIFIED = 2
_YCGCO = 8
_BT2020 = 9
_FULL_RANGE = 2
_CONVERTIBLE = (0, 1, 2, 4, 5, 6, 7, _BT2020)
_LIKE_BT2020 = (10, 14)  # its constant-luminance form, and ICtCp
_YCGCO_TO_BGR = np.array([[1.0, -1, -1], [1, 1, 0], [1, -1, 1]])


class Converter:
    """Converts the frames of one video, on any number of threads. It keeps FFmpeg's tables for the next frame."""

    def __init__(self) -> None:
        self._spare: list[VideoReformatter] = []

    def bgr(self, frame: av.VideoFrame) -> Image:
        matrix = frame.colorspace
        if matrix not in _CONVERTIBLE:  # FFmpeg would refuse the frame, so it is told the nearest that it takes
            frame.colorspace = _BT2020 if matrix in _LIKE_BT2020 else _UNSPECIFIED
        frame.color_trc = frame.color_primaries = _UNSPECIFIED  # they play no part, and PyAV 17 refuses some
        if matrix == _YCGCO:
            return self._from_ycgco(frame)
        return self._as("bgr24", frame)

    def _as(self, layout: str, frame: av.VideoFrame) -> Image:
        try:
            reformatter = self._spare.pop()
        except IndexError:  # all are in use
            reformatter = VideoReformatter()
        # Scaling in this same step would save 1 to 4 ms a frame, but gives other pixels than the training code's.
        converted = reformatter.reformat(frame, format=layout, threads=1)  # frames run side by side already
        self._spare.append(reformatter)
        return np.asarray(converted.to_ndarray(), np.uint8)

    def _from_ycgco(self, frame: av.VideoFrame) -> Image:
        is_full = frame.color_range == _FULL_RANGE
        gains = (1, 1, 1) if is_full else (255 / 219, 255 / 224, 255 / 224)
        zeros = (0 if is_full else 16, 128, 128)
        matrix = _YCGCO_TO_BGR * gains
        planes = cv2.merge(list(self._as("yuv444p", frame)))
        return np.asarray(cv2.transform(planes, np.column_stack([matrix, -matrix @ zeros])), np.uint8)


@dataclass(frozen=True)
class VideoImage:
    """A `LazyImage` of a decoder's own planes, which are usually YUV."""

    planes: av.VideoFrame
    converter: Converter
    source: str = "frame"  # for errors
    turn: Array | None = None  # a display matrix, which takes the row (x, y, 1) to where that point is shown
    new_frame: NewFrame | None = None

    def bgr(self) -> Image:
        try:
            image = self.converter.bgr(self.planes)
        except av.FFmpegError as error:
            raise InputError(self.source, f"a frame can't be converted to BGR ({error.strerror}).") from error
        if self.turn is not None:
            image = _upright(image, self.turn)
        return copied(image, self.new_frame) if self.new_frame else np.ascontiguousarray(image)


def transposes(turn: Array) -> bool:
    """Tell whether a display matrix swaps a picture's width and height."""
    return bool(abs(turn[0, 1]) > abs(turn[0, 0]))


def _upright(image: Image, turn: Array) -> Image:
    across, down = turn[0, 0], turn[1, 1]
    if transposes(turn):
        image = image.swapaxes(0, 1)
        across, down = turn[1, 0], turn[0, 1]
    return image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


class PixelAspect:
    """A pixel's width over its height. The container's flag wins over the codec's, until the codec's changes."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stated = as_fraction(stream.sample_aspect_ratio)
        self._first = as_fraction(stream.codec_context.sample_aspect_ratio)

    def now(self, codec: av.VideoCodecContext) -> Fraction:
        """For the frame that `codec` decoded last."""
        coded = as_fraction(codec.sample_aspect_ratio)
        return plausible((self._stated or coded) if coded in (self._first, None) else coded)
