"""MQTT, through paho. The courier's thread drives the client, so there is one place where it waits and retries."""

import hashlib
import selectors
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from foveate.errors import FoveateError, OutputError
from foveate.watch.output_config import MqttConfig
from foveate.watch.outputs.courier import Refused, tls_context
from foveate.watch.outputs.retention import plain_name
from foveate.watch.store import Message

try:
    from paho.mqtt.client import Client, MQTTMessageInfo
    from paho.mqtt.enums import CallbackAPIVersion
except ImportError as error:
    raise FoveateError(f"MQTT needs paho-mqtt 2 ({error}). In foveate's folder: pip install '.[serve]'") from error

_KEEPALIVE = 15  # seconds; the broker publishes our will after one and a half of these in silence
_LOST = "the connection was lost"
_MOST_HANG_UPS = 3
_PATIENCE = 10.0  # seconds to wait for the broker's next answer


class Mqtt:
    batch_size = 100

    def __init__(self, config: MqttConfig, state: Path) -> None:
        self._config = config
        tls_context(config)  # so that a mistake shows now
        # The same after a power cut, so that the broker ends the old session before it hears that we are online.
        digest = hashlib.sha256(ascii((socket.gethostname(), state.absolute(), config.topic)).encode()).hexdigest()
        self._id = config.client_id or f"foveate{digest[:16]}"
        self._client: Client | None = None
        self._refusal = ""
        self._hang_ups = 0  # in a row, each after it had let us in
        self._stats: bytes | None = None

    def offer_stats(self, body: bytes) -> None:
        """From any thread. Only the newest is sent, and none is spooled."""
        self._stats = body

    def send(self, messages: Sequence[Message]) -> None:
        # A broker refuses a message that is too large by hanging up. Frames may go for that, but events never do.
        wanted = [it for it in messages if it.is_event] if self._hang_ups >= _MOST_HANG_UPS else messages
        client = None
        try:
            client = self._client or self._connect()
            if stats := self._stats:
                self._stats = None
                client.publish(f"{self._config.topic}/stats", stats, retain=True)
            self._await(client, [client.publish(self._topic(message), message.body, qos=1) for message in wanted])
        except (OSError, RuntimeError) as error:  # paho raises the latter for a message that it could not send
            self._hang_ups = self._hang_ups + 1 if client else 0
            self._hang_up()
            raise OutputError(f"{self._config.url.shown}: {self._refusal or _reason(error)}.") from error
        self._hang_ups = 0
        if len(wanted) < len(messages):
            largest = max(len(message.body) for message in messages)
            refusal = Refused(f"The broker hangs up on frames of up to {largest} bytes. Raise its limit on size.")
            refusal.count = len(messages) - len(wanted)
            raise refusal

    def close(self) -> None:
        """Without saying goodbye, so that the broker publishes the will, and "offline" comes by one way only."""
        self._hang_up()

    def _topic(self, message: Message) -> str:
        return f"{self._config.topic}/{plain_name(message.camera)}/{'events' if message.is_event else 'frames'}"

    def _connect(self) -> Client:
        url, status = self._config.url, f"{self._config.topic}/status"
        tls = tls_context(self._config)  # anew each time, which picks up a renewed certificate
        self._client = client = Client(CallbackAPIVersion.VERSION2, self._id, reconnect_on_failure=False)
        self._refusal, client.on_connect = "", self._on_connect
        if url.user:
            client.username_pw_set(url.user, url.password or None)
        if tls:
            client.tls_set_context(tls)
        client.will_set(status, "offline", qos=1, retain=True)
        server = urlsplit(url.without_login())
        client.connect(server.hostname or "", server.port or (8883 if tls else 1883), _KEEPALIVE)
        _serve_until(client, client.is_connected)
        self._await(client, [client.publish(status, "online", qos=1, retain=True)])
        return client

    def _on_connect(self, client: Client, userdata: object, flags: object, reason: object, properties: object) -> None:
        self._refusal = "" if client.is_connected() else f"it refused us ({reason})"

    def _await(self, client: Client, sent: Sequence[MQTTMessageInfo]) -> None:
        _serve(client, 0)
        for message in sent:
            _serve_until(client, message.is_published)

    def _hang_up(self) -> None:
        client, self._client = self._client, None
        if client and (connection := client.socket()):
            connection.close()


def _serve(client: Client, seconds: float) -> None:
    """In place of paho's `loop`, which listens on a port for a moment, and fails once 1024 files are open."""
    if not isinstance(connection := client.socket(), socket.socket):
        raise ConnectionError(_LOST)
    has_decrypted = isinstance(connection, ssl.SSLSocket) and connection.pending()
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ | selectors.EVENT_WRITE * client.want_write())
        selector.select(0 if has_decrypted else seconds)
    if client.loop_read() or client.loop_write() or client.loop_misc():  # none of them blocks
        raise ConnectionError(_LOST)


def _serve_until(client: Client, done: Callable[[], bool]) -> None:
    end = time.monotonic() + _PATIENCE
    while not done():
        if time.monotonic() > end:
            raise TimeoutError("it does not answer")
        _serve(client, 0.2)


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).rstrip(".")
