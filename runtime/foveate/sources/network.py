"""One connection to a network camera, through PyAV."""

import logging
import time
from collections.abc import Generator
from functools import cache, partial
from typing import Any, cast

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from foveate.arrays import Image
from foveate.errors import InputError
from foveate.sources.addresses import Address
from foveate.sources.containers import PIXEL_LIMIT, open_container
from foveate.sources.feed import Convert, Packet
from foveate.sources.images import read_image

_NO_TIMESTAMPS = cast(int, av.format.Flags.no_timestamps.value)
_OPTIONS = {
    "rtsp_transport": "tcp",  # UDP loses packets, and each loss spoils every frame up to the next key frame
    "allowed_media_types": "video",
    "protocol_whitelist": "tcp,tls,rtp,http,https,httpproxy,rtmp,rtmps,crypto",  # a playlist can't name our files
    "analyzeduration": "500000",  # microseconds; the decoder learns the rest from the first key frame
    "fpsprobesize": "0",
}
_LOGIN = "it refused the user name or password."
_REASONS: dict[type[Exception], str] = {
    av.HTTPUnauthorizedError: _LOGIN,
    av.HTTPForbiddenError: _LOGIN,
    av.HTTPNotFoundError: "it has no stream at that path.",
    av.InvalidDataError: "what it sends is not video.",
}

log = logging.getLogger(__name__)


def network_packets(address: Address, timeout: float, nvdec: int | None) -> Generator[Packet, None, None]:
    silent = f"it sent no video for {timeout:g} s."
    try:
        with open_container(address.target, _OPTIONS, timeout) as stream:
            if reason := _why_unusable(stream):
                raise InputError(address.shown, reason)
            yield from _video_packets(stream, timeout, nvdec)
        return
    except (av.ExitError, TimeoutError):
        reason = silent
    except av.FFmpegError as error:
        reason = _REASONS.get(type(error), f"{error.strerror}.")
    raise InputError(address.shown, reason)  # out here, so that it has no link to PyAV's error, which holds the URL


def _why_unusable(container: InputContainer) -> str | None:
    if not container.streams.video or container.streams.video[0].codec_context is None:
        return "it sends no video that FFmpeg can decode."
    if container.format.name.startswith(("mov", "matroska", "avi", "hls")) and container.duration:
        return "it is a recording, and not a live stream. Download it, and pass the file."
    return None


def _video_packets(container: InputContainer, timeout: float, nvdec: int | None) -> Generator[Packet, None, None]:
    video = container.streams.video[0]
    stamped = not container.format.flags & _NO_TIMESTAMPS  # else FFmpeg makes them up
    decoder = None if video.codec_context.name == "mjpeg" else Decoder(_codec(video, nvdec))
    last = time.monotonic()
    for packet in container.demux():
        if packet.stream is video and packet.size:
            last = time.monotonic()
            stamp = float(packet.dts * packet.time_base) if stamped and packet.dts is not None else None
            if decoder:
                yield Packet(stamp, packet.is_keyframe, partial(decoder.decode, packet))
            else:  # each JPEG stands alone, so even decoding can wait
                yield Packet.whole(stamp, partial(read_image, bytes(packet)))
        elif time.monotonic() - last > timeout:  # sound alone keeps a read from timing out
            raise TimeoutError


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


class Decoder:
    """Gives whole pictures or an error, where FFmpeg would paint over the damage."""

    def __init__(self, codec: av.VideoCodecContext) -> None:
        self._codec, self._converter = codec, VideoReformatter()
        codec.thread_count = 1  # cameras run side by side already, and frame threads would add delay
        codec.options = dict(PIXEL_LIMIT)

    def decode(self, packet: "av.Packet[Any]", after_gap: bool) -> list[Convert]:
        if after_gap:
            self._codec.flush_buffers()
        frames = self._codec.decode(packet)
        if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
            raise InputError("packet", "it is damaged.")
        return [partial(self._bgr, frame) for frame in frames]

    def _bgr(self, frame: av.VideoFrame) -> Image:
        try:
            return np.ascontiguousarray(
                self._converter.reformat(frame, format="bgr24", threads=1).to_ndarray(), np.uint8
            )
        except av.FFmpegError as error:
            raise InputError("frame", f"{error.strerror}.") from error
