"""Decoding a network camera's packets."""

import logging
from functools import cache
from typing import Any

import av
from av.codec.hwaccel import HWAccel

from foveate.errors import InputError
from foveate.sources.containers import PIXEL_LIMIT
from foveate.sources.conversion import Converter, PixelAspect, VideoImage
from foveate.sources.frame import Frame
from foveate.sources.h264 import FrameNumbers

log = logging.getLogger(__name__)


class Decoder:
    """Gives whole pictures or an error, where FFmpeg would paint over the damage."""

    def __init__(self, video: av.VideoStream, nvdec: int | None) -> None:
        self._aspect = PixelAspect(video)
        self._converter = Converter()
        self._codec = _codec(video, nvdec)
        self._codec.thread_count = 1  # cameras run side by side already, and frame threads would add delay
        self._codec.options = dict(PIXEL_LIMIT)
        self._numbers = FrameNumbers(self._codec.extradata or b"") if self._codec.name == "h264" else None

    def decode(self, packet: "av.Packet[Any]", after_gap: bool) -> list[Frame]:
        if after_gap:
            self._codec.flush_buffers()
        if self._numbers and self._numbers.skip_a_frame(bytes(packet), packet.is_keyframe):
            raise InputError("packet", "the one before it is missing.")
        frames = self._codec.decode(packet)
        if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
            raise InputError("packet", "it is damaged.")
        aspect = self._aspect.now(self._codec)
        return [Frame(VideoImage(frame, self._converter), pixel_aspect=aspect) for frame in frames]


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
