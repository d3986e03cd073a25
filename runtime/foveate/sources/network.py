"""A network camera's packets, through PyAV."""

import time
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from foveate.errors import InputError
from foveate.sources.addresses import Address
from foveate.sources.connection import Connection, is_secure
from foveate.sources.containers import open_container, packets_of
from foveate.sources.conversion import PixelAspect
from foveate.sources.decoder import Decoder
from foveate.sources.feed import Packet, Position
from foveate.sources.logins import LoginRefused
from foveate.sources.pacing import MOST_AHEAD
from foveate.sources.playlists import Fetcher
from foveate.sources.refusals import certificate_problem, login_problem, why_unauthorized

_Stamped: TypeAlias = tuple[float | None, "av.Packet[Any]"]
_Mark: TypeAlias = tuple[float | None, int]  # tells one packet from all others

_NO_TIMESTAMPS: int = av.format.Flags.no_timestamps.value
_OPTIONS = {
    "rtsp_transport": "tcp",  # UDP loses packets, and each loss spoils every frame up to the next key frame
    "allowed_media_types": "video",
    "protocol_whitelist": "tcp,tls,rtp,http,https,httpproxy,rtmp,rtmps,crypto",  # a playlist can't name our files
    "analyzeduration": "500000",  # microseconds; the decoder learns the rest from the first key frame
    "fpsprobesize": "0",
    "live_start_index": "-1",  # HLS starts at its newest segment
}
_FETCHED = {"http_persistent": "0", "http_multiple": "0"}  # both need FFmpeg's own HTTP
_LONGEST_SEGMENT = 20.0  # seconds for which HLS may rightly send nothing
_LONGEST_RECORDING = 1e9  # seconds
_REMEMBERED = 2000  # packets of HLS, which is more than a segment
_RECORDING = "it is a recording, and not a live stream. Download it, and pass the file."
_REFUSALS = LoginRefused | av.HTTPUnauthorizedError | av.HTTPForbiddenError
_REASONS: dict[type[Exception], str] = {
    av.HTTPNotFoundError: "it has no stream at that path.",
    av.InvalidDataError: "what it sends is not video.",
}


class NetworkCamera:
    """Makes one connection after another to an address. No connection gives again what an earlier one gave."""

    def __init__(
        self, address: Address, connection: Connection, nvdec: int | None, on_login: Callable[[], None]
    ) -> None:
        self._address = address
        self._connection = connection
        self._nvdec = nvdec
        self._on_login = on_login
        self._is_hls = urlsplit(address.target).path.lower().endswith((".m3u8", ".m3u"))
        self._fetcher: Fetcher | None = None
        self._recent = deque[_Mark](maxlen=_REMEMBERED)
        self._start_of_recording: _Mark | None = None

    @property
    def _patience(self) -> float:
        """The seconds to wait for video."""
        return self._connection.timeout + (_LONGEST_SEGMENT if self._is_hls else 0)

    def packets(self) -> Generator[Packet, None, None]:
        """Connect, and give packets until the stream ends or fails."""
        if problem := login_problem(self._address.target):
            raise self._error(problem)
        is_open = False
        try:
            with self._open() as container:
                is_open = True
                self._on_login()
                if problem := _why_unusable(container):
                    raise self._error(problem)
                yield from self._positioned(self._video_packets(container), container)
            return
        except (av.FFmpegError, TimeoutError) as error:
            failure = self._explained(error, is_open)
        raise failure  # out here, so that it has no link to PyAV's error, which holds the URL

    def _open(self) -> InputContainer:
        """Open the stream. One that turns out to be HLS is opened again, with the settings that HLS needs."""
        url = self._address.target
        options = _OPTIONS | self._connection.ffmpeg_options(url)
        if self._is_hls and is_secure(url):
            fetcher = self._fetcher = Fetcher(url, self._connection)
            options |= _FETCHED
            return open_container(fetcher.url, options, timeout=self._patience, format="hls", io_open=fetcher)
        container = open_container(url, options, timeout=self._patience)
        if container.format.name != "hls" or self._is_hls:
            return container
        container.close()
        self._is_hls = True
        return self._open()

    def _explained(self, error: av.FFmpegError | TimeoutError, is_open: bool) -> InputError:
        """Put a failure into our own words, which never quote the URL."""
        url = self._address.target
        fetched = self._fetcher.failure if self._fetcher else None
        if not is_open and isinstance(fetched or error, _REFUSALS):
            return LoginRefused(self._address.shown, why_unauthorized(url, self._connection))
        if fetched:
            return self._error(fetched.reason)
        if isinstance(error, av.ExitError | TimeoutError):
            return self._error(f"it sent no video for {self._patience:g} s.")
        certificate = None if is_open else certificate_problem(url, self._connection)
        return self._error(certificate or _REASONS.get(type(error), f"{error.strerror}."))

    def _error(self, reason: str) -> InputError:
        return InputError(self._address.shown, reason)

    def _positioned(self, packets: Iterator[Packet], container: InputContainer) -> Iterator[Packet]:
        """Say where each packet is in its stream, if another process would be given some of them again."""
        if self._is_hls:
            start = Position("hls", 0, _LONGEST_SEGMENT)
        elif _has_length(container):
            start = Position(f"{container.size} bytes", 0, _LONGEST_RECORDING)
        else:
            return packets
        return (
            packet if packet.stamp is None else packet._replace(position=start._replace(seconds=packet.stamp))
            for packet in packets
        )

    def _video_packets(self, container: InputContainer) -> Iterator[Packet]:
        video = container.streams.video[0]
        packets = _stamped_packets(container, self._patience)
        if self._is_hls:
            packets = self._without_repeats(packets)
        elif self._address.target.startswith("http"):
            packets = self._only_once(packets, has_length=_has_length(container))
        if video.codec_context.name == "mjpeg":  # each JPEG stands alone, so even decoding can wait
            aspect = PixelAspect(video).now(video.codec_context)
            return (Packet.whole(stamp, bytes(packet), aspect) for stamp, packet in packets)
        decoder = Decoder(video, self._nvdec)
        return (Packet(stamp, packet.is_keyframe, partial(decoder.decode, packet)) for stamp, packet in packets)

    def _without_repeats(self, packets: Iterator[_Stamped]) -> Iterator[_Stamped]:
        """Skip the packets that the last connection gave, since a playlist still lists the segment that it ended on."""
        given = set(self._recent)
        for stamp, packet in packets:
            if (mark := _mark(stamp, packet)) not in given:
                given.clear()
                self._recent.append(mark)
                yield stamp, packet

    def _only_once(self, packets: Iterator[_Stamped], has_length: bool) -> Iterator[_Stamped]:
        """Let a file on a web server play once. It is known by its length or its speed, and then by the same start."""
        began = time.monotonic()
        first = None
        for stamp, packet in packets:
            if first is None and stamp is not None:
                first = _mark(stamp, packet)
                if first == self._start_of_recording:
                    raise self._error(_RECORDING)
            yield stamp, packet
            if first and stamp is not None and (played := stamp - (first[0] or 0)):
                is_far_ahead = played - (time.monotonic() - began) > min(max(played / 2, 1), MOST_AHEAD / 2)
                self._start_of_recording = first if has_length or is_far_ahead else None


def _why_unusable(container: InputContainer) -> str | None:
    """Say why an open stream can't serve as a camera, if it can't."""
    if not container.streams.video or container.streams.video[0].codec_context is None:
        return "it sends no video that FFmpeg can decode."
    if container.format.name.startswith(("mov", "matroska", "avi", "hls")) and container.duration:
        return _RECORDING
    if container.format.name in ("h264", "hevc", "mjpeg") and _has_length(container):  # with no times to play it by
        return _RECORDING
    return None


def _has_length(container: InputContainer) -> bool:
    """Tell whether the server says where the stream ends. Some cameras state a huge length for one that never does."""
    return 0 < (container.size or 0) < 10**9


def _stamped_packets(container: InputContainer, patience: float) -> Iterator[_Stamped]:
    """Yield the video's packets, each with its time in seconds if the camera states one."""
    video = container.streams.video[0]
    for other in container.streams:
        if other is not video and hasattr(other, "discard"):  # or HLS fetches every size on offer, as on PyAV 17
            other.discard = av.stream.Discard.all
    is_stamped = not container.format.flags & _NO_TIMESTAMPS  # else FFmpeg makes them up
    last = time.monotonic()
    for packet in packets_of(container):
        if packet.stream is video and packet.size:
            yield float(packet.dts * packet.time_base) if is_stamped and packet.dts is not None else None, packet
            last = time.monotonic()
        elif time.monotonic() - last > patience:  # sound alone keeps a read from timing out
            raise TimeoutError


def _mark(stamp: float | None, packet: "av.Packet[Any]") -> _Mark:
    return stamp, zlib.crc32(bytes(packet))
