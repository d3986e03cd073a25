"""What a camera and a recording have in common: a frame that waits to be taken, and counts of what became of others."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from foveate.sources.frame import Frame, StillImage
from foveate.sources.images import Picture

State: TypeAlias = Literal["connecting", "online", "offline", "ended"]


class Position(NamedTuple):
    """Where a frame is in a stream that a new connection plays from further back, as HLS and a file on a server do."""

    stream: str
    seconds: float
    replayed: float  # how many seconds may come again; a greater step back means that the stream has started anew

    def repeats(self, last: "Position") -> bool:
        """Tell whether this frame was played before the `last` one of an earlier connection, or is that one."""
        return self.stream == last.stream and 0 <= last.seconds - self.seconds <= self.replayed


class Packet(NamedTuple):
    """One frame's worth of a camera's stream, as it arrived."""

    stamp: float | None  # seconds by the camera's own clock
    is_key: bool  # it needs no earlier packet
    decode: Callable[[bool], list[Frame]]  # is told whether packets before it are missing; raises if it is damaged
    position: Position | None = None

    @classmethod
    def whole(cls, stamp: float | None, picture: Picture, aspect: Fraction = Fraction(1)) -> "Packet":
        """Make a packet that is a picture by itself."""
        return cls(stamp, True, lambda after_gap: [Frame(StillImage(picture), pixel_aspect=aspect)])


class Shot(NamedTuple):
    """A frame that a feed has ready."""

    moment: float  # of capture, in seconds on a clock that never steps
    frame: Frame  # reading its image raises InputError if it turns out damaged
    position: Position | None = None


@dataclass
class Counts:
    received: int = 0
    dropped: int = 0  # overtaken by a newer frame, or too old
    damaged: int = 0  # or lacking the frame that they refer to
    reconnects: int = 0


class Feed(ABC):
    """A source that reads on threads of its own, and holds one shot until it is taken."""

    is_live: bool

    def __init__(self, state: State) -> None:
        self.state = state
        self.error = ""  # why it is offline, or ended early
        self.counts = Counts()
        self._shot: Shot | None = None
        self._changed = threading.Condition()
        self._stopped = threading.Event()

    @abstractmethod
    def start(self, on_news: Callable[[], None]) -> None:
        """Start reading, and call `on_news` whenever there is a new shot or a camera is lost."""

    def waiting(self) -> Shot | None:
        """Return what `take` would give, and leave it there."""
        return self._shot

    def take(self) -> Shot | None:
        """Give the waiting shot, once. This never blocks."""
        with self._changed:
            if shot := self.waiting():
                self._shot = None
            return shot

    def stop(self) -> None:
        """Stop reading. The threads end when their current read does."""
        self._stopped.set()
        with self._changed:
            self._changed.notify()
