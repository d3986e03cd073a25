"""From a decoded video frame to BGR pixels, and the shape of those pixels."""

from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from foveate.arrays import Image
from foveate.sources.containers import as_fraction
from foveate.sources.frame import plausible

# The numbers of colour matrices and ranges, from ITU-T H.273 and FFmpeg.
_UNSPECIFIED = 2
_YCGCO = 8
_BT2020 = 9
_FULL_RANGE = 2
_CONVERTIBLE = (0, 1, 2, 4, 5, 6, 7, _BT2020)
_LIKE_BT2020 = (10, 14)  # its constant-luminance form, and ICtCp
_YCGCO_TO_BGR = np.array([[1.0, -1, -1], [1, 1, 0], [1, -1, 1]])


class Converter:
    """Converts the frames of one video. It keeps FFmpeg's tables from one frame to the next."""

    def __init__(self, threads: int | None = None) -> None:
        self._reformatter = VideoReformatter()
        self._threads = threads

    def bgr(self, frame: av.VideoFrame) -> Image:
        matrix = frame.colorspace
        if matrix not in _CONVERTIBLE:  # FFmpeg would refuse the frame, so it is told the nearest that it takes
            frame.colorspace = _BT2020 if matrix in _LIKE_BT2020 else _UNSPECIFIED
        frame.color_trc = frame.color_primaries = _UNSPECIFIED  # they play no part, and PyAV 17 refuses some
        if matrix == _YCGCO:
            return self._from_ycgco(frame)
        return self._as("bgr24", frame)

    def _as(self, layout: str, frame: av.VideoFrame) -> Image:
        return np.asarray(
            self._reformatter.reformat(frame, format=layout, threads=self._threads).to_ndarray(), np.uint8
        )

    def _from_ycgco(self, frame: av.VideoFrame) -> Image:
        is_full = frame.color_range == _FULL_RANGE
        gains = (1, 1, 1) if is_full else (255 / 219, 255 / 224, 255 / 224)
        zeros = (0 if is_full else 16, 128, 128)
        matrix = _YCGCO_TO_BGR * gains
        planes = cv2.merge(list(self._as("yuv444p", frame)))
        return np.asarray(cv2.transform(planes, np.column_stack([matrix, -matrix @ zeros])), np.uint8)


class PixelAspect:
    """A pixel's width over its height. The container's flag wins over the codec's, until the codec's changes."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stated = as_fraction(stream.sample_aspect_ratio)
        self._first = as_fraction(stream.codec_context.sample_aspect_ratio)

    def now(self, codec: av.VideoCodecContext) -> Fraction:
        """For the frame that `codec` decoded last."""
        coded = as_fraction(codec.sample_aspect_ratio)
        return plausible((self._stated or coded) if coded in (self._first, None) else coded)
