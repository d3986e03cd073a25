"""From the spool to a broker or a server: in order, and at least once."""

import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from foveate.errors import OptionError, OutputError
from foveate.sources.backoff import Backoff
from foveate.watch.output_config import Remote
from foveate.watch.outputs.outlet import Output
from foveate.watch.store import Message, Store


class Refused(OutputError):
    """The other side will never take this message, so it must not hold up the rest."""

    count = 1  # of the batch; any others were delivered


class Transport(Protocol):
    batch_size: int

    def send(self, messages: Sequence[Message]) -> None:
        """Returns once all are acknowledged. With none, it keeps the connection alive."""

    def close(self) -> None: ...


class Courier(Output):
    def __init__(self, name: str, config: Remote, transport: Transport, store: Store) -> None:
        super().__init__(name)
        self.config, self._transport, self._store = config, transport, store
        self._sent = 0  # the last message's number; a full disk may keep the spool from forgetting it
        self._abandoned = False

    @property
    def waiting(self) -> int:
        return self._store.waiting[self.name]

    def abandon(self) -> None:
        """What is left stays in the spool, for the next courier."""
        self._abandoned = True

    def _work(self) -> None:
        backoff = Backoff(self._closing)
        while True:
            is_last = self._closing.is_set()
            try:
                while not self._abandoned and self._send_some():
                    backoff.reset()
            except Exception as error:  # of any kind: a dead thread would take the output with it for good
                self._note(error)
                backoff.wait()
            else:
                if not is_last:
                    self._sleep()
            if is_last:
                return self._transport.close()

    def _send_some(self) -> bool:
        messages = self._store.oldest(self.name, self._sent, self._transport.batch_size)
        try:
            self._transport.send(list(messages.values()))
        except Refused as error:
            self.drop(error.count, str(error))
        self._note(None)
        if messages:
            self._sent = max(messages)
            with suppress(OutputError):
                self._store.delivered(self.name, self._sent)
        return bool(messages)


class Entry(NamedTuple):
    camera: str
    messages: Sequence[Message]
    totals: object = None  # the camera's, with these events counted


class Journal:
    """Saves totals, and messages for each courier that wants them. Whatever has gathered shares one commit."""

    def __init__(self, store: Store, couriers: Sequence[Courier]) -> None:
        self._store, self._couriers = store, couriers

    def write(self, entries: Sequence[Entry]) -> None:
        totals = {entry.camera: entry.totals for entry in entries if entry.totals}
        new = [message for entry in entries for message in entry.messages]
        messages = {
            courier.name: [message for message in new if message.is_event or courier.config.frames]
            for courier in self._couriers
        }
        evicted = self._store.save(totals, messages, {it.name: 1e6 * it.config.spool_mb for it in self._couriers})
        for courier in self._couriers:
            courier.drop(evicted[courier.name], "Its spool is full: see spool_mb.")
            courier.wake()

    def tidy(self) -> None:
        """The spool is kept within its size as it is written."""

    def close(self) -> None:
        """The store belongs to the watcher."""


def tls_context(config: Remote) -> ssl.SSLContext | None:
    """It always checks the server's certificate and name."""
    is_secure = config.url.scheme.endswith("s")
    files = [path for path in (config.ca_file, config.cert_file, config.key_file) if path]
    if files and not is_secure:
        raise OptionError("Certificates are for a URL that starts with mqtts:// or https://.")
    if config.key_file and not config.cert_file:
        raise OptionError("key_file needs its cert_file.")
    if not is_secure:
        return None
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file, password="")  # or OpenSSL would ask for one
    except OSError as error:
        raise OptionError(
            f"Can't load {', '.join(map(str, files))} as PEM with no password: {error.strerror}."
        ) from error
    return context
