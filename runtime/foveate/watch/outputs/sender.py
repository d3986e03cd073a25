"""What MQTT and the webhook have in common: how they take messages, and TLS."""

import ssl
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from foveate.errors import OptionError
from foveate.watch.output_config import Remote
from foveate.watch.state_file import Message


class MessageRefusal(NamedTuple):
    """A receiver's answer that it will not take a message."""

    reason: str
    is_certain: bool = True  # that the fault is the message's, and not the receiver's


class Sender(Protocol):
    """The protocol by which a `RemoteOutput` reaches its receiver. An outage is an exception."""

    batch_size: int

    @property
    def complaint(self) -> str:
        """A fault that holds up no message, or "" if there is none."""

    def send(self, messages: Sequence[Message]) -> dict[str, MessageRefusal]:
        """Send messages, and return the refusals by id once all are answered. With none, keep the connection alive."""

    def close(self) -> None: ...


def tls_context(config: Remote) -> ssl.SSLContext | None:
    """Return a context that checks the server's certificate and name, or None for a URL without TLS."""
    is_secure = config.url.scheme.endswith("s")
    if config.tls_files and not is_secure:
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
            f"Can't load {', '.join(map(str, config.tls_files))} as PEM with no password: {error.strerror}."
        ) from error
    return context
