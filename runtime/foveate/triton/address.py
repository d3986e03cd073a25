"""Where a served model is, and how to ask it."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from foveate.errors import OptionError

NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")  # the same text in a path and in a URL

_PORT = 8000  # Triton's own, for HTTP
_LIMITS = {"timeout": (0.1, 3600), "patience": (0, 86400), "in_flight": (1, 256)}


@dataclass(frozen=True)
class TritonAddress:
    """The parts of triton://HOST:PORT/NAME, and the settings that may follow a question mark."""

    host: str
    port: int
    name: str
    timeout: float = 20  # seconds of silence before a request counts as lost
    patience: float = 60  # seconds for which lost requests are sent again
    in_flight: int = 8

    @classmethod
    def parse(cls, url: str) -> "TritonAddress":
        if "@" in url:  # and it is not repeated, in case that was a password
            raise OptionError("Triton takes no user or password. Give triton://HOST:PORT/NAME.")
        wrong = OptionError(f"{url!r} is not like triton://HOST:PORT/NAME, with letters, digits, _, . or - in NAME.")
        try:
            parts = urlsplit(url)
            host = (parts.hostname or "").encode("idna").decode()
            port = parts.port
        except ValueError as error:
            raise wrong from error
        name = parts.path.strip("/")
        if not re.fullmatch(r"[\w.:%-]+", host) or not NAME.fullmatch(name) or port == 0:
            raise wrong
        given = {key: _number(key, text) for key, text in parse_qsl(parts.query, keep_blank_values=True)}
        in_flight = int(given.pop("in_flight", cls.in_flight))
        return cls(host, port or _PORT, name, **given, in_flight=in_flight)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"triton://{host}:{self.port}/{self.name}"


def _number(key: str, text: str) -> float:
    """Return the checked value of one of an address's settings."""
    if key not in _LIMITS:
        raise OptionError(f"A triton:// address has no setting {key!r}. Use {', '.join(_LIMITS)}.")
    least, most = _LIMITS[key]
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not least <= float(text) <= most:
        raise OptionError(f"{key} must be a number from {least} to {most}, not {text!r}.")
    return float(text)
