"""How things stand at one moment, as plain data and as lines for people."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from foveate.sources.feed import State
from foveate.tracking.events import captions


@dataclass(frozen=True)
class CameraStatus:
    source: str
    state: State
    error: str
    fps: float  # results a second, lately
    delay: float | None  # seconds from capture to result, for a live camera's last one
    received: int
    processed: int  # including those reused
    reused: int
    dropped: int
    damaged: int
    failed: int  # the model gave an error
    reconnects: int
    occupancy: dict[str, dict[str, int]]
    totals: dict[str, Any]

    def __str__(self) -> str:
        parts = [f"{self.fps:.1f} fps"] if self.fps else []
        if self.fps and self.delay is not None:
            parts.append(f"{1000 * self.delay:.0f} ms behind")
        parts.append(f"{self.processed} frames")
        counted = ("reused", "dropped", "damaged", "failed", "reconnects")
        parts += [f"{getattr(self, name)} {name}" for name in counted if getattr(self, name)]
        places = [f"{place}: {text}" for place, text in captions(self.totals["counts"]).items()]
        return "; ".join([f"{self.state}, {', '.join(parts)}", *places])


@dataclass(frozen=True)
class OutputStatus:
    error: str
    waiting: int
    dropped: int

    def __str__(self) -> str:
        return f"{self.dropped} dropped, {self.waiting} waiting"


@dataclass(frozen=True)
class EventOutputStatus(OutputStatus):
    """The status of an output that carries events."""

    lost_events: int  # of those dropped
    set_aside: int = 0  # of those waiting: they were refused, and hold up no others

    def __str__(self) -> str:
        counts = {"set aside": self.set_aside, "events lost": self.lost_events}
        return ", ".join([super().__str__(), *(f"{count} {words}" for words, count in counts.items() if count)])


@dataclass(frozen=True)
class UnusedOutputStatus(EventOutputStatus):
    """The status of an output that has left the config while messages still wait for it."""


@dataclass(frozen=True)
class Status:
    time: float
    model: str  # its hash
    device: str
    cameras: dict[str, CameraStatus]
    outputs: dict[str, OutputStatus]

    def lines(self) -> Iterator[str]:
        """Yield a line for each camera, and for each output that has had trouble."""
        yield from (f"{name}: {camera}." for name, camera in self.cameras.items())
        for name, output in self.outputs.items():
            if output.dropped or output.error:
                yield f"The {name} output: {output}. {output.error}".rstrip()

    def failed_outputs(self, was_stopped: bool) -> list[str]:
        """Name the outputs that make a run a failure. After a signal to stop, only those that lost events do."""
        return [name for name, output in self.outputs.items() if _has_failed(output, was_stopped)]


def _has_failed(output: OutputStatus, was_stopped: bool) -> bool:
    if was_stopped or isinstance(output, UnusedOutputStatus):
        return isinstance(output, EventOutputStatus) and output.lost_events > 0
    return bool(output.dropped or (output.error and output.waiting))
