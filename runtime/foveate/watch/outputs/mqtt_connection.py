"""One connection to an MQTT broker, through paho. The caller's thread drives it, and no call waits for long."""

import selectors
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

from foveate.errors import FoveateError
from foveate.watch.output_config import MqttConfig
from foveate.watch.outputs.sender import tls_context

try:
    from paho.mqtt.client import Client, MQTTMessage
    from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
    from paho.mqtt.reasoncodes import ReasonCode
except ImportError as error:
    raise FoveateError(f"MQTT needs paho-mqtt 2 ({error}). In foveate's folder: pip install '.[serve]'") from error

_KEEPALIVE = 15  # seconds; the broker publishes our will after one and a half of these in silence
_PATIENCE = 10.0  # seconds to wait for the broker's next answer
_MOST_IN_FLIGHT = 20  # messages
_HEADER = 10  # bytes that a PUBLISH packet needs at most, beside its topic and payload


class HungUp(ConnectionError):
    """The broker closed the connection, or answered with something that is not in the protocol."""

    def __init__(self) -> None:
        super().__init__("the connection was lost")


class WrongVersion(ConnectionError):
    """The broker says that it does not speak this version of MQTT."""


class Connection:
    """An open connection, whose last will is a retained "offline" on `status_topic`. Every failure is an OSError."""

    def __init__(self, config: MqttConfig, client_id: str, status_topic: str, is_version_5: bool) -> None:
        self.heard: bytes | None = None  # the last payload on the topic that it listens to
        self._config = config
        self._answers: dict[int, ReasonCode] = {}  # by packet id
        self._connect_answer: ReasonCode | None = None
        self._largest_packet = 2**28
        self._window = _MOST_IN_FLIGHT
        version = MQTTProtocolVersion.MQTTv5 if is_version_5 else MQTTProtocolVersion.MQTTv311
        self._client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False)
        self._client.on_connect = self._on_connect
        self._client.on_publish = self._on_publish
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_message
        self._client.will_set(status_topic, "offline", qos=1, retain=True)
        try:
            self._connect()
        except BaseException:
            self.close()
            raise

    def publish(self, messages: Sequence[tuple[str, bytes]], retain: bool = False) -> list[str]:
        """Send topics and payloads with QoS 1. Return, for each, why the broker refused it, or "" if it did not."""
        answers = []
        for start in range(0, len(messages), self._window):
            packet_ids = [
                self._client.publish(topic, payload, qos=1, retain=retain).mid if self._fits(topic, payload) else None
                for topic, payload in messages[start : start + self._window]
            ]
            answers += [self._refusal(packet_id) for packet_id in packet_ids]
        return answers

    def listen(self, topic: str) -> None:
        """Subscribe to a topic, if the broker allows it."""
        _, packet_id = self._client.subscribe(topic)
        self._serve_until(lambda: packet_id in self._answers)
        self._answers.clear()

    def serve(self, seconds: float = 0) -> None:
        """Read and write what can be. paho's `loop` listens on a port for a moment, and fails with 1024 files open."""
        client = self._client
        if not isinstance(connection := client.socket(), socket.socket):
            raise HungUp
        has_decrypted = isinstance(connection, ssl.SSLSocket) and connection.pending()
        with selectors.DefaultSelector() as selector:
            selector.register(connection, selectors.EVENT_READ | (selectors.EVENT_WRITE if client.want_write() else 0))
            selector.select(0 if has_decrypted else seconds)
        try:
            has_failed = client.loop_read() or client.loop_write() or client.loop_misc()  # none of them blocks
        except Exception as error:  # paho 2.1 raises many kinds for a packet that it can't read
            raise HungUp from error
        if has_failed:
            raise HungUp

    def close(self) -> None:
        """Hang up without saying goodbye, so that the broker publishes the will, and "offline" comes one way only."""
        if connection := self._client.socket():
            connection.close()

    def _connect(self) -> None:
        url = self._config.url
        if url.user:
            self._client.username_pw_set(url.user, url.password or None)
        if tls := tls_context(self._config):  # anew each time, which picks up a renewed certificate
            self._client.tls_set_context(tls)
        server = urlsplit(url.without_login())
        self._client.connect(server.hostname or "", server.port or (8883 if tls else 1883), _KEEPALIVE)
        try:
            self._serve_until(self._client.is_connected)
        except HungUp:
            if self._connect_answer is None or not self._connect_answer.is_failure:
                raise
            kind = WrongVersion if self._connect_answer == "Unsupported protocol version" else ConnectionRefusedError
            raise kind(f"it refused us ({self._connect_answer})") from None

    def _fits(self, topic: str, payload: bytes) -> bool:
        return _HEADER + len(topic.encode()) + len(payload) <= self._largest_packet

    def _refusal(self, packet_id: int | None) -> str:
        """Wait for the answer to a packet, and return why it was refused, or "". One without an id was too large."""
        if packet_id is None:
            return f"its limit is {self._largest_packet} bytes"
        self._serve_until(lambda: packet_id in self._answers)
        answer = self._answers.pop(packet_id)
        return str(answer) if answer.is_failure else ""

    def _serve_until(self, is_done: Callable[[], bool]) -> None:
        end = time.monotonic() + _PATIENCE
        while not is_done():
            if time.monotonic() > end:
                raise TimeoutError("it does not answer")
            self.serve(0.2)

    def _on_connect(self, client: Client, userdata: object, flags: object, reason: ReasonCode, limits: Any) -> None:
        self._connect_answer = reason
        self._largest_packet = getattr(limits, "MaximumPacketSize", self._largest_packet)
        self._window = min(self._window, getattr(limits, "ReceiveMaximum", self._window))

    def _on_publish(self, client: Client, userdata: object, packet_id: int, reason: ReasonCode, _: object) -> None:
        self._answers[packet_id] = reason

    def _on_subscribe(self, client: Client, userdata: object, packet_id: int, reasons: Any, _: object) -> None:
        self._answers[packet_id] = reasons[0]

    def _on_message(self, client: Client, userdata: object, message: MQTTMessage) -> None:
        self.heard = bytes(message.payload)
