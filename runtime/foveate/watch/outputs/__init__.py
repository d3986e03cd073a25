"""Where `watch` sends what it finds. Each `Output` has a thread of its own, and nothing here waits but closing.

Pictures, JSON lines and the status file are `FileOutput`s, whose items wait in memory. The `Journal` commits each
camera's state and messages to the store, from whose spool a `RemoteOutput` sends to MQTT or the webhook.
"""

import logging
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from foveate.files import refuse_replacing_other_kind, require_writable, save
from foveate.sinks.records import Record, encoded
from foveate.watch.clock import wait_until
from foveate.watch.config import Config
from foveate.watch.output_config import FolderConfig, Remote
from foveate.watch.outputs.disk import Disk
from foveate.watch.outputs.journal import Journal, Route
from foveate.watch.outputs.json_lines import Piped, open_lines
from foveate.watch.outputs.json_output import JsonOutput
from foveate.watch.outputs.names import CameraSeries
from foveate.watch.outputs.output import Drops, FileOutput, Output, Writer
from foveate.watch.outputs.pictures import Snapshots, Videos, View
from foveate.watch.outputs.remote import RemoteOutput
from foveate.watch.outputs.retention import KeepAll, Retention
from foveate.watch.outputs.sender import Sender
from foveate.watch.outputs.webhook import Webhook
from foveate.watch.state_file import Message
from foveate.watch.status import OutputStatus, Status, UnusedOutputStatus
from foveate.watch.store import Store

if TYPE_CHECKING:
    from foveate.watch.outputs.mqtt import Mqtt

_RECORDS = 256  # how many may wait for an output, and two more for each camera
_PICTURES = 16  # likewise
_UNWRITTEN_BYTES = 100e6  # of events that the spool may hold for the JSON output on a full disk
_LAST_COMMIT = 0.5  # seconds of the time for closing that are kept for the state
_LAST_STATUS = 0.5  # seconds that its file may take, after the others have had their time
_FINISHING = 120.0  # more seconds that a job which has ended gives its files to close

log = logging.getLogger(__name__)


class Outputs:
    """All the outputs of one config.

    Making them checks their settings, and writes nothing. After `start`, they are safe from many threads.
    """

    def __init__(self, config: Config) -> None:
        wanted = config.outputs
        self._needs = _needs(config)
        self._is_finite = is_finite(config)
        self._disks: dict[int, Disk] = {}  # by device
        spare = 2 * len(config.cameras)
        self._room = _RECORDS + spare
        self._lines = wanted.json_lines and open_lines(wanted.json_lines, self._disk_of, self._is_finite)
        self._json = self._lines and JsonOutput(self._lines, self._room)
        self._series: list[CameraSeries] = []
        videos = wanted.video and Videos(self._retention(wanted.video, ".mp4", config))
        self._video = videos and FileOutput[View]("video", videos, _PICTURES + spare)
        self._jpegs = wanted.snapshots and Snapshots(self._retention(wanted.snapshots, ".jpg", config))
        self._snapshots = self._jpegs and FileOutput[tuple[Path, View]]("snapshots", self._jpegs, _PICTURES + spare)
        self._status_file = wanted.status and FileOutput[bytes]("status", _StatusFile(wanted.status), _RECORDS)
        self._status_at = -math.inf
        self._status_every = wanted.status_every

        self._mqtt: Mqtt | None = None
        self._remotes: dict[str, tuple[Remote, Sender]] = {}
        if wanted.mqtt:
            from foveate.watch.outputs import mqtt  # paho is an extra

            self._mqtt = mqtt.Mqtt(wanted.mqtt, config.state)
            self._remotes["mqtt"] = wanted.mqtt, self._mqtt
        if wanted.webhook:
            self._remotes["webhook"] = wanted.webhook, Webhook(wanted.webhook)
        self._store: Store | None = None
        self._journal: Journal | None = None
        self._remote_outputs: list[RemoteOutput] = []
        self._drops = defaultdict[str, Drops](Drops)  # of every output that this process has had

        self._event_destinations = [*self._remotes, *(["json"] if self._json else [])]
        self._frame_destinations = [name for name, (remote, _) in self._remotes.items() if remote.frames]
        self._logs_frames = bool(wanted.json_lines and wanted.json_lines.frames)
        self.want_frames = bool(self._frame_destinations) or self._logs_frames
        self.want_pictures = bool(self._video or self._snapshots)
        self.are_none = not (self._all() or self._remotes)

    def suit(self, config: Config) -> bool:
        """Tell whether these outputs can carry on under this config."""
        return self._needs == _needs(config)

    def start(self, store: Store | None) -> None:
        """Start every output, and warn of messages that wait for one that has left the config."""
        if store:
            self._attach(store)
        for output in self._all():
            output.start(self._drops[output.name])
        for name, unused in self._unused().items():
            if unused.waiting:
                log.warning("The spool holds %d messages for the %s output. %s", unused.waiting, name, unused.error)

    def hand_over(self, successor: "Outputs", store: Store | None, deadline: float) -> None:
        """Close these outputs by that monotonic time, and start others in their place.

        What is not yet saved carries over, and so do the counts of drops.
        """
        self._close_all_but_state(deadline)
        if self._status_file:
            self._status_file.close()
        if self._journal:
            self._journal.flush().wait(_LAST_COMMIT)
        successor._journal = self._journal
        successor._drops = self._drops
        successor.start(store)

    def frame(self, camera: str, record: Record) -> None:
        """Pass on a frame's record to the outputs that take frames."""
        if self._json and self._logs_frames:
            self._json.put_frame(encoded(record))
        if self._journal and self._frame_destinations:
            self._journal.add([_message(camera, record | {"id": uuid.uuid4().hex})], self._frame_destinations)

    def count(self, camera: str, events: Sequence[Record], saved: object) -> None:
        """Save a camera's state together with the events that it counts, and then pass those on.

        Without events it is a checkpoint, which a newer one may replace. `saved` must not be changed afterwards.
        """
        messages = [_message(camera, event) for event in events]
        commit_was_tried = (
            self._journal.add(messages, self._event_destinations, {camera: saved}) if self._journal else None
        )
        if self._json and messages:
            self._json.put_events(messages, commit_was_tried)

    def announce(self, camera: str, event: Record) -> None:
        """Send word that a camera has come or gone. People read it in the log, so it is not written."""
        if self._journal and self._remotes:
            self._journal.add([_message(camera, event)], list(self._remotes))

    def picture(self, view: View, has_events: bool) -> Path | None:
        """Queue a frame for the video and the snapshots. Return where its snapshot will be, if it gets one."""
        if self._video:
            self._video.put(view)
        if has_events and self._jpegs and self._snapshots:
            path = self._jpegs.new_path(view.camera)
            return path if self._snapshots.put((path, view)) else None
        return None

    def are_crowded(self) -> bool:
        return any(output.is_crowded() for output in self._all())

    def have_caught_up(self) -> bool:
        return all(output.has_caught_up() for output in self._all())

    def have_no_reader(self) -> bool:
        """Tell whether standard output was the only output, and has been closed, as `| head` does."""
        return isinstance(self._lines, Piped) and not self._lines.has_reader and self._all() == [self._json]

    def status(self) -> dict[str, OutputStatus]:
        return {output.name: output.status() for output in self._all()} | self._unused()

    def tick(self, status: Callable[[], Status]) -> None:
        """Pass on the status if it is due, and wake each output. Call this each second."""
        if (self._mqtt or self._status_file) and time.monotonic() - self._status_at >= self._status_every:
            self._status_at = time.monotonic()
            body = encoded(asdict(status()))
            if self._mqtt:
                self._mqtt.offer_stats(body)
            if self._status_file:
                self._status_file.put(body)
        for output in self._all():
            output.tick()

    def close(self, deadline: float, status: Callable[[], Status] | None = None) -> bool:
        """Write and send what can be by that monotonic time. Return whether every output has finished.

        With a `status`, its file comes last, and so tells how all the others ended.
        """
        if self._is_finite and status and self.have_caught_up() and _have_ended(status()):
            deadline += _FINISHING
        self._close_all_but_state(deadline - _LAST_COMMIT, status)
        if self._journal:
            self._journal.close()
            _wait([self._journal], deadline)
            self._journal.abandon()
        if self._status_file:
            if status:
                self._status_file.put(encoded(asdict(status())))
            self._status_file.close()
            _wait([self._status_file], time.monotonic() + _LAST_STATUS)
        return not any(output.thread.is_alive() for output in self._all())

    def _disk_of(self, folder: Path) -> Disk:
        """Return a folder's disk, which is the same one for all folders on its file system."""
        return self._disks.setdefault(folder.stat().st_dev, Disk(folder))

    def _retention(self, pictures: FolderConfig, suffix: str, config: Config) -> KeepAll:
        """Return what looks after the files of a folder of pictures or videos."""
        require_writable(pictures.folder / "picture")
        if config.needs_state:  # no other process can have that folder
            series = CameraSeries(pictures.folder, suffix, config.cameras, config.state, owner="")
        else:
            series = CameraSeries(pictures.folder, suffix, config.cameras, pictures.folder, config.outputs.owner)
        self._series.append(series)
        disk = self._disk_of(pictures.folder)
        return KeepAll(series, disk) if self._is_finite else Retention(series, disk, pictures)

    def _attach(self, store: Store) -> None:
        """Make the outputs that need the store, and tell the journal which of them take messages from its spool."""
        self._store = store
        for series in self._series:
            series.adopt(store.totals.copy())
        self._journal = self._journal or Journal(store, self._room)
        routes = {}
        for name, (remote, sender) in self._remotes.items():
            self._remote_outputs.append(RemoteOutput(name, sender, store))
            most_bytes = math.inf if self._is_finite else 1e6 * remote.spool_mb
            routes[name] = Route(self._remote_outputs[-1], most_bytes, is_firm="spool_mb" in remote.model_fields_set)
        if self._json:
            self._json.attach(store, self._journal)
            routes["json"] = Route(self._json, math.inf if self._is_finite else _UNWRITTEN_BYTES)
        self._journal.routes = routes

    def _close_all_but_state(self, deadline: float, status: Callable[[], Status] | None = None) -> None:
        """Close all but the journal, which the others need to the end, and the status file."""
        files = [output for output in (self._json, self._video, self._snapshots) if output]
        for file in files:
            file.close()
        if self._journal:
            self._journal.flush().wait(max(deadline - time.monotonic(), 0))
        if status and self._mqtt:
            self._mqtt.offer_stats(encoded(asdict(status())))
        for remote in self._remote_outputs:  # only now does the spool hold everything
            remote.close()
        _wait([*files, *self._remote_outputs], deadline)
        for output in (*files, *self._remote_outputs):
            output.abandon()

    def _unused(self) -> dict[str, OutputStatus]:
        """Return the status of outputs that have left the config with messages still waiting or with events lost."""
        waiting = dict(self._store.waiting) if self._store else {}
        unused: dict[str, OutputStatus] = {}
        for name in (waiting.keys() | self._drops.keys()) - {output.name for output in self._all()}:
            drops = self._drops.get(name, Drops())
            if waiting.get(name) or drops.events:
                error = "It is no longer in the config. Put it back, and what waits for it is delivered."
                unused[name] = UnusedOutputStatus(error, waiting.get(name, 0), drops.count, drops.events)
        return unused

    def _all(self) -> list[Output]:
        local = self._json, self._video, self._snapshots, self._status_file, self._journal
        return [output for output in (*local, *self._remote_outputs) if output]


class _StatusFile(Writer[bytes]):
    """Writes a file that holds only the newest status."""

    def __init__(self, path: Path) -> None:
        require_writable(path)
        refuse_replacing_other_kind(path, b'{"time":')
        self._path = path

    def write(self, items: Sequence[bytes]) -> None:
        save(self._path, items[-1] + b"\n", durable=False)


def is_finite(config: Config) -> bool:
    """Tell whether every source is a file, so that the run ends by itself."""
    return all(camera.source.kind == "file" for camera in config.cameras.values())


def _needs(config: Config) -> object:
    """Return all of a config that the outputs depend on."""
    return config.outputs, config.needs_state, is_finite(config)


def _have_ended(status: Status) -> bool:
    return all(camera.state == "ended" for camera in status.cameras.values())


def _message(camera: str, record: Record) -> Message:
    return Message(camera, "event" in record, record["id"], encoded(record))


def _wait(outputs: Sequence[Output], deadline: float) -> None:
    """Wait until the outputs' threads have ended, or until that monotonic time."""
    wait_until(lambda: not any(output.thread.is_alive() for output in outputs), deadline)
