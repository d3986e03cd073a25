"""Sending by MQTT: topics, the process's status, and telling a refusal from an outage."""

import logging
import math
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from foveate.errors import OutputError
from foveate.watch.output_config import MqttConfig
from foveate.watch.outputs.mqtt_connection import Connection, HungUp, WrongVersion
from foveate.watch.outputs.mqtt_presence import status_root
from foveate.watch.outputs.names import plain_name
from foveate.watch.outputs.sender import MessageRefusal, tls_context
from foveate.watch.state_file import Message

_STALE_WILL = 40.0  # seconds within which a broker has published the will of a process that lost its power
_REMEMBER_HANG_UP = 60.0  # seconds

log = logging.getLogger(__name__)


class Mqtt:
    """Speaks MQTT 5, in which a broker says when it refuses a message, and 3.1.1 to a broker that has no other."""

    batch_size = 100

    def __init__(self, config: MqttConfig, state: Path) -> None:
        tls_context(config)  # so that a mistake shows now
        self._config = config
        self._state = state.absolute()
        # Anything taken from the box or its files would be the same on every box that was flashed from one image.
        self._id = config.client_id or f"foveate{secrets.token_hex(8)}"
        self._connection: Connection | None = None
        self._root = config.topic
        self._has_version_5: bool | None = None
        self._may_listen = True
        self._online_again_at: float | None = None
        self._stats: bytes | None = None
        self._complaints: dict[str, str] = {}  # by topic
        self._hang_ups: dict[str, tuple[int, float]] = {}  # by topic: on what size, and when

    @property
    def complaint(self) -> str:
        return next(filter(None, self._complaints.values()), "")

    def offer_stats(self, body: bytes) -> None:
        """Have this status sent next, from any thread. Only the newest is sent, and none is spooled."""
        self._stats = body

    def send(self, messages: Sequence[Message]) -> dict[str, MessageRefusal]:
        try:
            self._connected().serve()
            self._send_status()
            answers = self._publish([(self._topic(message), message.body) for message in messages])
        except OSError as error:
            self.close()
            reason = (error.strerror or str(error)).rstrip(".")
            raise OutputError(f"{self._config.url.shown}: {reason}.") from error
        return {
            message.id: MessageRefusal(self._refusal_text(self._topic(message), answer))
            for message, answer in zip(messages, answers, strict=True)
            if answer
        }

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _topic(self, message: Message) -> str:
        return f"{self._config.topic}/{plain_name(message.camera)}/{'events' if message.is_event else 'frames'}"

    def _refusal_text(self, topic: str, answer: str) -> str:
        return f"{self._config.url.shown} refused {topic} ({answer}). Check its access list and its limits."

    def _publish(self, messages: list[tuple[str, bytes]], retain: bool = False) -> list[str]:
        """Send messages, and return why the broker refused each, or "" if it did not. Some refuse by hanging up."""
        if not any(self._would_hang_up(*message) for message in messages):
            try:
                return self._connected().publish(messages, retain)
            except HungUp:
                self.close()
        return [self._publish_alone(topic, payload, retain) for topic, payload in messages]

    def _publish_alone(self, topic: str, payload: bytes, retain: bool) -> str:
        """Send one message, to find out whether it is the one that the broker hangs up on."""
        if not self._would_hang_up(topic, payload):
            connection = self._connected()  # a broker that has gone fails here, and is not taken to have refused
            try:
                return connection.publish([(topic, payload)], retain)[0]
            except HungUp:
                self.close()
                self._connected()
                self._hang_ups[topic] = len(payload), time.monotonic()
        return f"it hangs up on {self._hang_ups[topic][0]} bytes"

    def _would_hang_up(self, topic: str, payload: bytes) -> bool:
        """Tell whether the broker lately hung up on no more than this. Each hang-up marks us offline for a moment."""
        size, moment = self._hang_ups.get(topic, (0, -math.inf))
        return len(payload) >= size and time.monotonic() - moment < _REMEMBER_HANG_UP

    def _send_status(self) -> None:
        """Send any new stats, and say "online" again if another's will may have said otherwise."""
        connection = self._connected()
        is_due = time.monotonic() >= (self._online_again_at or math.inf)
        if is_due or connection.heard == b"offline":
            self._say_online(connection)
        if is_due:
            self._online_again_at = math.inf
        if stats := self._stats:
            self._stats = None
            topic = f"{self._root}/stats"
            self._complain(topic, *self._publish([(topic, stats)], retain=True))

    def _say_online(self, connection: Connection) -> None:
        topic = f"{self._root}/status"
        connection.heard = None
        self._complain(topic, *connection.publish([(topic, b"online")], retain=True))

    def _complain(self, topic: str, answer: str) -> None:
        self._complaints[topic] = answer and self._refusal_text(topic, answer)

    def _connected(self) -> Connection:
        """Return the connection. If there is none, connect and say "online"."""
        if self._connection is None:
            self._root = status_root(self._config.url.without_login(), self._config.topic, self._state)
            self._connection = self._open()
            self._say_online(self._connection)
            # An earlier process had another client id, so its will may still come. Listening is not always allowed.
            self._online_again_at = self._online_again_at or time.monotonic() + _STALE_WILL
            if self._may_listen:
                self._may_listen = False  # and so it stays, with a broker that hangs up on subscribers
                self._connection.listen(f"{self._root}/status")
                self._may_listen = True
        return self._connection

    def _open(self) -> Connection:
        """Connect with MQTT 5, or else with 3.1.1."""
        will_topic = f"{self._root}/status"
        try:
            connection = Connection(self._config, self._id, will_topic, is_version_5=True)
        except (WrongVersion, HungUp) as error:
            if self._has_version_5 and isinstance(error, HungUp):  # it is restarting, and has not grown older
                raise
            connection = Connection(self._config, self._id, will_topic, is_version_5=False)
            if self._has_version_5 is not False:
                log.warning("%s has no MQTT 5, so it can't tell us if it discards a message.", self._config.url.shown)
            self._has_version_5 = False
        else:
            self._has_version_5 = True
        return connection
