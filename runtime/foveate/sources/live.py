"""A camera's newest frame, for as long as it takes and through whatever happens to the camera.

One thread receives and another decodes. A slow decoder then queues packets here, where their age is known and they can
be skipped, and not out of sight in the network's buffers. Packets that arrive before their time wait here too.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from foveate.errors import InputError
from foveate.sources.addresses import Address
from foveate.sources.backoff import Backoff, pause
from foveate.sources.connection import Connection
from foveate.sources.feed import Feed, Packet, Shot
from foveate.sources.frame import Frame, decoded
from foveate.sources.logins import Login, LoginRefused
from foveate.sources.pacing import MOST_AHEAD, STALE, Pacer

if TYPE_CHECKING:
    from foveate.sources.network import NetworkCamera

_BEHIND = 0.3  # seconds of undecoded packets that a key frame may overtake
_MOST_PACKETS = 300  # undecoded
_LONGEST_BLIND = 60.0  # seconds of packets that give no picture; key frames are never this far apart
_STEADY = 2.0  # seconds that a connection must last to count as a success
_POLL = 0.1  # seconds
_REFUSED_TO_OTHERS = "it refused the user name or password to other cameras, so this one waits with them."

log = logging.getLogger(__name__)


class _Arrival(NamedTuple):
    packet: Packet
    moment: float
    number: int
    connection: int


class LiveFeed(Feed):
    """A feed that holds a camera's newest frame, and reconnects whenever the camera is lost."""

    is_live = True

    def __init__(
        self,
        address: Address,
        name: str = "",
        connection: Connection | None = None,
        nvdec: int | None = None,
    ) -> None:
        """`nvdec` is the GPU to decode on, if it can."""
        super().__init__("connecting")
        self._address = address
        self._settings = connection or Connection()
        self._nvdec = nvdec
        self._name = f"{name} ({address.shown})" if name else address.shown
        self._login = Login(address.target if address.kind == "network" else "")
        self._early = deque[_Arrival]()  # their moments are still to come
        self._backlog = deque[_Arrival]()
        self._connection = 0
        self._moment = -math.inf  # of the last packet
        self._last_picture = 0.0
        self._was_online = False

    def start(self, on_news: Callable[[], None]) -> None:
        self._on_news = on_news
        threading.Thread(target=self._stay_connected, name="foveate-receiver", daemon=True).start()
        threading.Thread(target=self._decode, name="foveate-decoder", daemon=True).start()

    def waiting(self) -> Shot | None:
        shot = self._shot
        return shot if shot and time.monotonic() - shot.moment < STALE else None

    def _stay_connected(self) -> None:
        backoff = Backoff(self._stopped)
        while self._wait_for_turn():
            began = self._last_picture = time.monotonic()
            try:
                self._receive()
            except LoginRefused as error:
                self._wait_out(error)
            except InputError as error:
                self._lose(error.reason)
            except Exception as error:  # only its type, since a library's message may quote the address
                self._lose(f"reading it failed with {type(error).__name__}.")
            self._login.release()
            if self._last_picture - began > _STEADY:
                backoff.reset()
            backoff.wait()

    def _wait_for_turn(self) -> bool:
        """Wait until the login may be tried. False once the feed is stopped."""
        while not self._stopped.is_set():
            if self._login.may_try():
                return True
            if self._login.is_refused_to_others() and self.error != _REFUSED_TO_OTHERS:
                self._lose(_REFUSED_TO_OTHERS)
            pause(_POLL, self._stopped)
        return False

    def _wait_out(self, refusal: LoginRefused) -> None:
        seconds = self._login.refused()
        notice = (
            f" The next try is in {seconds / 60:g} minutes, so that it doesn't lock the account." if seconds else ""
        )
        self._lose(refusal.reason + notice)
        pause(seconds, self._stopped)

    def _receive(self) -> None:
        pacer = Pacer(may_be_stored=self._address.target.startswith("http"))
        try:
            with closing(self._packets()) as packets:
                for packet in packets:
                    if self._stopped.is_set():
                        return
                    now = time.monotonic()
                    if now - self._last_picture > _LONGEST_BLIND:
                        raise InputError(self._address.shown, "nothing that it sends can be decoded.")
                    self._hold(packet, pacer.tick(packet.stamp, now))
                    pause(self._moment - now - MOST_AHEAD, self._stopped)
        finally:
            if self._early:  # what has arrived is played to its end
                pause(self._moment + _BEHIND - time.monotonic(), self._stopped)
        raise InputError(self._address.shown, "the stream ended.")

    def _packets(self) -> Generator[Packet, None, None]:
        if self._address.kind == "network":
            return self._camera.packets()
        from foveate.sources.local import local_packets

        return local_packets(self._address, self._settings.timeout)

    @cached_property
    def _camera(self) -> "NetworkCamera":
        from foveate.sources.network import NetworkCamera  # FFmpeg is slow to load

        return NetworkCamera(self._address, self._settings, self._nvdec, self._login.accepted)

    def _hold(self, packet: Packet, moment: float) -> None:
        with self._changed:
            self._moment = max(moment, self._moment)
            self._early.append(_Arrival(packet, self._moment, self.counts.received, self._connection))
            self.counts.received += 1
            self._queue_what_is_due()
            self._changed.notify()

    def _queue_what_is_due(self) -> None:
        now = time.monotonic()
        while self._early and self._early[0].moment <= now:
            arrival = self._early.popleft()
            behind = self._backlog and arrival.moment - self._backlog[0].moment > _BEHIND
            if (behind and arrival.packet.is_key) or len(self._backlog) >= _MOST_PACKETS:
                self._drop_backlog()
            self._backlog.append(arrival)

    def _drop_backlog(self) -> None:
        self.counts.dropped += len(self._backlog)
        self._backlog.clear()

    def _lose(self, reason: str) -> None:
        with self._changed:
            is_news = (self.state, self.error) != ("offline", reason)
            self._drop_backlog()
            self.counts.dropped += len(self._early) + (self._shot is not None)
            self._early.clear()
            self.error = reason
            self.state = "offline"
            self._shot = None
            self._connection += 1
        if is_news and not self._stopped.is_set():
            log.warning("%s is offline: %s", self._name, reason)
        self._on_news()

    def _decode(self) -> None:
        follows = None  # the connection and number of the only packet that can be decoded without being a key frame
        while arrival := self._next_arrival():
            after_gap = follows != (arrival.connection, arrival.number)
            try:
                frames = arrival.packet.decode(after_gap) if arrival.packet.is_key or not after_gap else None
            except Exception:  # whatever a stream does to the decoder, this thread must outlive it
                frames = None
            self.counts.damaged += not frames  # FFmpeg itself withholds an H.265 frame that lacks its reference
            if frames is not None:
                follows = arrival.connection, arrival.number + 1
                for frame in frames:
                    self._offer(arrival, frame)

    def _next_arrival(self) -> _Arrival | None:
        with self._changed:
            while not self._stopped.is_set():
                self._queue_what_is_due()
                if self._backlog:
                    return self._backlog.popleft()
                self._changed.wait(min(self._early[0].moment - time.monotonic(), STALE) if self._early else None)
            return None

    def _offer(self, arrival: _Arrival, frame: Frame) -> None:
        unix_time = time.time() - (time.monotonic() - arrival.moment)
        frame = frame.replace(source=self._address.shown, index=arrival.number, time=unix_time)
        shot = Shot(arrival.moment, frame, arrival.packet.position)
        with self._changed:
            self._last_picture = time.monotonic()
            if arrival.connection != self._connection:
                self.counts.dropped += 1
                return
            is_news = self.state != "online"
            self.counts.dropped += self._shot is not None
            self.counts.reconnects += is_news and self._was_online
            self.error = ""
            self.state = "online"
            self._shot = shot
            self._was_online = True
        if is_news:
            log.info("%s is online.", self._name)
        self._on_news()


def newest_frames(
    address: Address, nvdec: int | None = None, connection: Connection | None = None, stride: int = 1
) -> Generator[Frame | InputError, None, None]:
    """Yield the newest frame each time that one is asked for, and an error each time that the camera is lost.

    It never ends. Each frame comes at least `stride` frames after the one before.
    """
    feed = LiveFeed(address, connection=connection, nvdec=nvdec)
    news = threading.Event()
    told = ""
    due = 0  # the lowest index that the next frame may have
    feed.start(news.set)
    try:
        while True:
            news.wait()
            news.clear()
            if (error := feed.error) and error != told:
                yield InputError(address.shown, error)
            told = error
            shot = feed.take()
            # A decoder that is flushed may give several frames under one index.
            if shot and (stride == 1 or shot.frame.index >= due) and isinstance(frame := decoded(shot.frame), Frame):
                due = frame.index + stride
                yield frame
    finally:
        feed.stop()
