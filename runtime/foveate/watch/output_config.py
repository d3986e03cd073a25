"""The `outputs` section of a config."""

import re
import socket
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PrivateAttr

from foveate.errors import OptionError
from foveate.sources.addresses import Url, expand
from foveate.watch.sections import File, Section, from_text, path_from


def _topic(text: str, _: Path) -> str:
    topic = expand(text).rstrip("/")
    if not re.fullmatch(r"[^$+#][^+#]*", topic) or not topic.isprintable():
        raise OptionError("A topic is plain text with no + or #, such as foveate/gatehouse.")
    return topic


def _header(text: str, _: Path) -> str:
    value = expand(text).strip()
    if not (value.isascii() and value.isprintable()):
        raise OptionError("A header's value must be one line of ASCII.")
    return value


class RetentionConfig(Section):
    """The limits of an output's files, beyond which the oldest are deleted."""

    max_mb: PositiveFloat = 1000
    max_days: PositiveFloat = 30


class JsonConfig(RetentionConfig):
    main_key = "path"

    path: Annotated[Path | None, from_text(lambda text, folder: None if text == "-" else path_from(text, folder))]
    frames: bool = True


class FolderConfig(RetentionConfig):
    main_key = "folder"

    folder: File


class Remote(Section):
    """The settings that MQTT and the webhook share."""

    main_key = "url"

    url: Url
    frames: bool = False
    spool_mb: PositiveFloat = 100
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None

    @property
    def tls_files(self) -> list[Path]:
        return [path for path in (self.ca_file, self.cert_file, self.key_file) if path]


class MqttConfig(Remote):
    url: Annotated[Url, from_text(lambda text, _: Url.parse(text, ("mqtt", "mqtts")))]
    topic: Annotated[str, from_text(_topic)] = Field(default_factory=lambda: f"foveate/{socket.gethostname()}")
    client_id: Annotated[str, from_text(lambda text, _: expand(text))] | None = None


class WebhookConfig(Remote):
    url: Annotated[Url, from_text(lambda text, _: Url.parse(text, ("http", "https")))]
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], Annotated[str, from_text(_header)]] = Field(
        default={}, repr=False
    )


class OutputsConfig(Section):
    json_lines: JsonConfig | None = Field(default=None, alias="json")  # pydantic keeps that name for itself
    video: FolderConfig | None = None
    snapshots: FolderConfig | None = None
    mqtt: MqttConfig | None = None
    webhook: WebhookConfig | None = None
    status: File | None = None
    status_every: PositiveFloat = 10
    _owner: str = PrivateAttr("")

    @property
    def owner(self) -> str:
        """What tells this process from others that write to the same folders, and is the same after a restart."""
        return self._owner

    def owned_by(self, owner: str) -> "OutputsConfig":
        owned = self.model_copy()
        owned._owner = owner
        return owned
