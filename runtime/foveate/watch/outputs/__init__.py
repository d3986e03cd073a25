"""Where `watch` sends what it finds. Each output has a thread of its own, and nothing here waits but `close`."""

import math
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foveate.files import refuse_replacing_other_kind, require_writable, save
from foveate.sinks.records import Record, encoded
from foveate.watch.config import Config
from foveate.watch.output_config import Remote
from foveate.watch.outputs.courier import Courier, Entry, Journal, Transport
from foveate.watch.outputs.json_lines import Piped, Rotating, open_lines
from foveate.watch.outputs.outlet import Outlet, Output
from foveate.watch.outputs.pictures import Clips, Snapshots, View
from foveate.watch.outputs.webhook import Webhook
from foveate.watch.status import OutputStatus, Status
from foveate.watch.store import Message, Store

if TYPE_CHECKING:
    from foveate.watch.outputs.mqtt import Mqtt

_RECORDS, _PICTURES = 256, 16  # how many may wait for an output, and two more for each camera
_LAST_STATUS = 0.5  # seconds that its file may take, after the others have had their time


class Outputs:
    """Making one checks its settings, and writes nothing. After `start`, it is safe from many threads."""

    def __init__(self, config: Config) -> None:
        wanted = config.outputs
        self._needs = _needs(config)
        spare = 2 * len(config.cameras)
        self._room = _RECORDS + spare
        self._json: Outlet[bytes] | None = None
        self._lines: Piped | Rotating | None = None
        if lines := wanted.json_lines:
            self._lines = open_lines(lines)
            self._json = Outlet("json", self._lines, self._room)
        for pictures in filter(None, [wanted.video, wanted.snapshots]):
            require_writable(pictures.folder / "picture")
        self._video = wanted.video and Outlet("video", Clips(wanted.video, config.cameras), _PICTURES + spare)
        self._album = wanted.snapshots and Snapshots(wanted.snapshots, config.cameras)
        self._snapshots = self._album and Outlet("snapshots", self._album, _PICTURES + spare)
        self._status_file = wanted.status and Outlet("status", _Replaced(wanted.status), _RECORDS)
        self._status_at, self._status_every = -math.inf, wanted.status_every

        self._mqtt: Mqtt | None = None
        self._transports: dict[str, tuple[Remote, Transport]] = {}
        if wanted.mqtt:
            from foveate.watch.outputs import mqtt  # paho is an extra

            self._mqtt = mqtt.Mqtt(wanted.mqtt, config.state)
            self._transports["mqtt"] = wanted.mqtt, self._mqtt
        if wanted.webhook:
            self._transports["webhook"] = wanted.webhook, Webhook(wanted.webhook)
        self._journal: Outlet[Entry] | None = None
        self._couriers: list[Courier] = []

        self._sends_frames = any(remote.frames for remote, _ in self._transports.values())
        self._logs_frames = bool(lines and lines.frames)
        self.want_frames = self._sends_frames or self._logs_frames
        self.want_pictures = bool(self._video or self._snapshots)
        self.are_none = not (self._outlets() or self._transports)

    def suit(self, config: Config) -> bool:
        """Whether they can carry on under this config."""
        return self._needs == _needs(config)

    def start(self, store: Store | None) -> None:
        if store:
            self._couriers = [Courier(name, *parts, store) for name, parts in self._transports.items()]
            self._journal = Outlet("state", Journal(store, self._couriers), self._room)
        for output in self._all():
            output.thread.start()

    def frame(self, camera: str, record: Record) -> None:
        if self._json and self._logs_frames:
            self._json.put(encoded(record) + b"\n")
        if self._journal and self._sends_frames:
            self._journal.put(Entry(camera, [_message(camera, record | {"id": uuid.uuid4().hex})]))

    def count(self, camera: str, events: Sequence[Record], totals: object) -> None:
        """One frame's events, and their camera's totals after them."""
        messages = [_message(camera, event) for event in events]
        if self._json:
            self._json.put(b"".join(message.body + b"\n" for message in messages), precious=True)
        if self._journal:
            self._journal.put(Entry(camera, messages, totals), precious=True)

    def announce(self, camera: str, event: Record) -> None:
        """That a camera has come or gone. People read it in the log, so it is only sent."""
        if self._journal:
            self._journal.put(Entry(camera, [_message(camera, event)]), precious=True)

    def picture(self, view: View, has_events: bool) -> Path | None:
        """Returns where its snapshot will be, if it gets one."""
        if self._video:
            self._video.put(view)
        if has_events and self._album and self._snapshots:
            path = self._album.new_path(view.camera)
            return path if self._snapshots.put((path, view)) else None
        return None

    def are_crowded(self) -> bool:
        return any(outlet.is_crowded() for outlet in self._outlets())

    def have_caught_up(self) -> bool:
        return all(output.error or not output.waiting for output in self._all())

    def have_no_reader(self) -> bool:
        """Whether standard output was the only one, and has been closed, as `| head` does."""
        return isinstance(self._lines, Piped) and not self._lines.has_reader and self._all() == [self._json]

    def status(self) -> dict[str, OutputStatus]:
        return {output.name: output.status() for output in self._all()}

    def tick(self, status: Callable[[], Status]) -> None:
        """Each second."""
        if (self._mqtt or self._status_file) and time.monotonic() - self._status_at >= self._status_every:
            self._status_at, body = time.monotonic(), encoded(asdict(status()))
            if self._mqtt:
                self._mqtt.offer_stats(body)
            if self._status_file:
                self._status_file.put(body + b"\n")
        for output in self._all():
            output.tick()

    def close(self, deadline: float, status: Callable[[], Status] | None = None) -> bool:
        """Write and send what can be by that monotonic time. Returns whether every output has finished.

        With a `status`, its file comes last, and so tells how all the others ended.
        """
        others = [output for output in self._all() if output is not self._status_file]
        for outlet in self._outlets():
            if outlet in others:
                outlet.close()
        _wait(filter(None, [self._journal]), deadline)
        if status and self._mqtt:
            self._mqtt.offer_stats(encoded(asdict(status())))
        for courier in self._couriers:  # only now does the spool hold everything
            courier.close()
        _wait(others, deadline)
        for output in others:
            output.abandon()
        if self._status_file:
            if status:
                self._status_file.put(encoded(asdict(status())) + b"\n")
            self._status_file.close()
            _wait([self._status_file], time.monotonic() + _LAST_STATUS)
        return not any(output.thread.is_alive() for output in self._all())

    def _outlets(self) -> list[Outlet[Any]]:
        return [it for it in (self._json, self._video, self._snapshots, self._status_file, self._journal) if it]

    def _all(self) -> list[Output]:
        return [*self._outlets(), *self._couriers]


class _Replaced:
    """A file that holds only the newest item."""

    def __init__(self, path: Path) -> None:
        require_writable(path)
        refuse_replacing_other_kind(path, b'{"time":')
        self._path = path

    def write(self, items: Sequence[bytes]) -> None:
        save(self._path, items[-1], durable=False)

    def tidy(self) -> None:
        """There is only the one file."""

    def close(self) -> None:
        """It is always whole."""


def _needs(config: Config) -> object:
    return config.outputs, config.needs_state


def _message(camera: str, record: Record) -> Message:
    return Message(camera, "event" in record, record["id"], encoded(record))


def _wait(outputs: Iterable[Output], deadline: float) -> None:
    threads = [output.thread for output in outputs]
    while any(thread.is_alive() for thread in threads) and time.monotonic() < deadline:
        time.sleep(0.01)
