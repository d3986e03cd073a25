"""What a camera and a recording have in common: a frame that waits to be taken, and counts of what became of others."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, Protocol, TypeAlias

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


class Feed(Protocol):
    """It reads on threads of its own, and says when it has news."""

    is_live: bool
    state: State
    error: str  # why it is offline, or ended early
    counts: Counts

    def start(self, on_news: Callable[[], None]) -> None: ...

    def waiting(self) -> Shot | None:
        """Return what `take` would give, and leave it there."""

    def take(self) -> Shot | None:
        """Give the waiting shot, once. This never blocks."""

    def stop(self) -> None:
        """Stop reading. The threads end when their current read does."""
