"""Decoding a network camera's packets."""

import logging
from fractions import Fraction
from functools import cache, partial
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel

from foveate.arrays import Image
from foveate.errors import InputError
from foveate.sources.containers import PIXEL_LIMIT
from foveate.sources.conversion import Converter, PixelAspect
from foveate.sources.feed import Convert
from foveate.sources.h264 import FrameNumbers

log = logging.getLogger(__name__)


class Decoder:
    """Gives whole pictures or an error, where FFmpeg would paint over the damage."""

    def __init__(self, video: av.VideoStream, nvdec: int | None) -> None:
        self._aspect = PixelAspect(video)
        self._converter = Converter(threads=1)
        self._codec = _codec(video, nvdec)
        self._codec.thread_count = 1  # cameras run side by side already, and frame threads would add delay
        self._codec.options = dict(PIXEL_LIMIT)
        self._numbers = FrameNumbers(self._codec.extradata or b"") if self._codec.name == "h264" else None

    def decode(self, packet: "av.Packet[Any]", after_gap: bool) -> list[Convert]:
        if after_gap:
            self._codec.flush_buffers()
        if self._numbers and self._numbers.skip_a_frame(bytes(packet), packet.is_keyframe):
            raise InputError("packet", "the one before it is missing.")
        frames = self._codec.decode(packet)
        if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
            raise InputError("packet", "it is damaged.")
        return [partial(self._bgr, frame, self._aspect.now(self._codec)) for frame in frames]

    def _bgr(self, frame: av.VideoFrame, aspect: Fraction) -> tuple[Image, Fraction]:
        try:
            return np.ascontiguousarray(self._converter.bgr(frame)), aspect
        except av.FFmpegError as error:
            raise InputError("frame", f"{error.strerror}.") from error


def _codec(video: av.VideoStream, nvdec: int | None) -> av.VideoCodecContext:
    if nvdec is not None:
        try:
            codec = av.CodecContext.create(video.codec_context.name, "r", hwaccel=HWAccel("cuda", str(nvdec)))
        except (av.FFmpegError, NotImplementedError, ValueError):
            _say_once(f"NVDEC can't decode {video.codec_context.name} here, so the CPU does.")
        else:
            assert isinstance(codec, av.VideoCodecContext)
            codec.extradata = video.codec_context.extradata
            return codec
    return video.codec_context


@cache
def _say_once(message: str) -> None:
    log.info(message)
