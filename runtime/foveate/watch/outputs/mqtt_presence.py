"""Which topic holds a process's MQTT status, when several on one box have the same broker and `topic`."""

import errno
import hashlib
import logging
import secrets
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

from foveate.errors import OutputError
from foveate.files import save
from foveate.watch.outputs.names import plain_name

_claims: list[socket.socket] = []  # held until the process ends

log = logging.getLogger(__name__)


@cache
def status_root(broker: str, topic: str, state: Path) -> str:
    """Return the topic under which this process says whether it is online.

    It is `topic` itself, unless another process has that. Then this one takes a name below it, and keeps the name in
    its state folder, so that the two never swap.
    """
    name_file = state / "mqtt-name"
    name = ""
    with suppress(OSError):
        name = plain_name(name_file.read_text(errors="replace").strip()[:60])
    if not name:
        if _claim(broker, topic):
            return topic
        name = f"watch-{secrets.token_hex(3)}"
        with suppress(OutputError):
            save(name_file, f"{name}\n".encode())
    log.info("Another process had the MQTT topic, so our status is under %s/%s: see %s.", topic, name, name_file)
    return f"{topic}/{name}"


def _claim(broker: str, topic: str) -> bool:
    """Take a topic, unless another process on this box has it. An abstract socket's name goes with its process."""
    digest = hashlib.sha256(ascii((broker, topic)).encode()).hexdigest()
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0foveate-{digest[:32]}")  # it never listens
    except OSError as error:
        claim.close()
        return error.errno != errno.EADDRINUSE
    _claims.append(claim)
    return True
