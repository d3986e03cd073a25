"""The addresses of cameras and servers: one form to connect with, and one that is safe to show."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

from foveate.errors import OptionError

CAMERA_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# The password runs to the last @, so that it may hold any character.
_URL = re.compile(r"(?P<scheme>[A-Za-z]\w*)://(?:(?P<user>[^:/?]*)(?::(?P<password>.*))?@)?(?P<rest>.*)", re.DOTALL)
_DEVICE = re.compile(r"[0-9]{1,3}|/dev/(video[0-9]+|v4l/.+)")
_NOT_IN_A_LOGIN = re.compile(r"[\x00-\x20\x7f%/?#@\[\]\udc80-\udcff]")

# Each of these finds where a secret may start in a path and its query.
# Some makers take the password in the path or the query. What follows it goes too: it may be the password's own "&".
_SECRET = re.compile(r"((?:pas|psw|pw|token|key|secret|auth|sig)\w*=).*", re.IGNORECASE | re.DOTALL)
_NOT_A_CHANNEL = re.compile(r"([?&][^?&=]*=)(?![0-9]{1,2}(?:&|$)).*", re.DOTALL)  # whatever the parameter is called
_BARE_QUERY = re.compile(r"([?&])[^?&=]{12,}(?:&.*)?$", re.DOTALL)  # a key with no name
_LOGIN = re.compile(r":.*@", re.DOTALL)
# A part of a path that looks random, as the keys of UniFi, Wowza and streaming services do, and all after it.
_KEY = re.compile(r"(?<=/)(?!\$\{)(?:[^/?]*[A-Za-z0-9]{16}|(?=[^/?]{12})(?:[^/?0-9]*[0-9]+(?![0-9])){4}).*", re.DOTALL)
_STREAM_KEY = re.compile(r"^(/[^/?]*/)(?!\$\{\w+\}$).+", re.DOTALL)  # in RTMP, what follows the application's name

_escaped = partial(quote, safe="", errors="surrogateescape")


@dataclass(frozen=True)
class Url:
    """A URL in its parts. Only `shown` and `scheme` are safe to put in a message."""

    shown: str
    scheme: str
    location: str = field(repr=False)  # host, port, path and query
    user: str = field(repr=False)
    password: str = field(repr=False)

    @classmethod
    def parse(cls, text: str, schemes: tuple[str, ...]) -> "Url":
        """Take a URL apart, or refuse it. `${NAME}` stands for an environment variable, which needs no escaping."""
        parts = _URL.fullmatch(_unwrapped(text))
        if not parts or (scheme := parts["scheme"].lower()) not in schemes:
            raise OptionError(f"The URL must start with one of {', '.join(f'{name}://' for name in schemes)}.")
        if re.match(r"[0-9]+[/?]", parts["password"] or ""):
            raise OptionError(
                "The URL can be read in two ways. Write an @ in its path as %40, a / in a password as %2F."
            )
        host, path = re.split(r"(?=[/?]|$)", parts["rest"], maxsplit=1)
        folders, mark, query = path.partition("?")
        location = expand(host) + expand(folders, partial(_escaped, safe="/")) + mark + expand(query, _escaped)
        if (bare := re.fullmatch(r"\$(\w+)", parts["password"] or "")) and bare[1] in os.environ:
            raise OptionError("A variable needs braces, as in ${NAME}. Write a password's own first $ as %24.")
        if not _is_usable(location):
            raise OptionError(f"The URL must look like {scheme}://USER:PASSWORD@HOST:PORT/PATH, or leave out a part.")
        user, password = (expand(unquote(parts[name] or "")) for name in ("user", "password"))
        is_typed = _unwrapped(text) == text.strip()
        shown = _shown_path(scheme, path) if is_typed or path in ("", "/") else "/..."
        return cls(f"{scheme}://{host}{shown}", scheme, location, user, password)

    def without_login(self) -> str:
        """Return the URL for a client that takes the user and password apart from it."""
        return f"{self.scheme}://{self.location}"

    def with_login(self) -> str:
        """Return the whole URL. The login is escaped no more than it must be, since FFmpeg has little room for it."""
        user = _escaped_login(self.user).replace(":", "%3A")
        login = f"{user}:{_escaped_login(self.password)}@" if self.user or self.password else ""
        return f"{self.scheme}://{login}{self.location}"


@dataclass(frozen=True)
class Address:
    """Where a camera's frames, or a recording's, come from."""

    kind: Literal["network", "usb", "gstreamer", "file"]
    shown: str  # for messages
    target: str = field(repr=False)  # to open, with any password

    @classmethod
    def parse(cls, source: str) -> "Address":
        """Tell a USB camera, a URL, a GStreamer pipeline and a file apart. A path that exists is a file."""
        text = _unwrapped(source)
        if _DEVICE.fullmatch(text) and not os.path.isfile(text) and not os.path.isdir(text):  # noqa: PTH112, PTH113
            return cls("usb", text, text)
        if os.path.lexists(source):
            return cls("file", source, source)
        if _URL.fullmatch(text):
            url = Url.parse(source, CAMERA_SCHEMES)
            return cls("network", url.shown, url.with_login())
        if re.search(r"!\s*appsink\b", text):
            quotable = partial(re.sub, r'(["\\])', r"\\\1")
            return cls("gstreamer", re.split(r"[\s!:=]", text)[0], expand(text, quotable))
        return cls("file", text, text)


def expand(text: str, escape: Callable[[str], str] = str) -> str:
    """Replace each `${NAME}` with that environment variable's value, passed through `escape`."""

    def value(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise OptionError(f"The environment variable {variable[1]} is not set.")
        return escape(os.environ[variable[1]].rstrip("\r\n"))  # as a secret made from a file often ends

    return _VARIABLE.sub(value, text)


def _unwrapped(text: str) -> str:
    """Expand a variable that holds a whole address, or its start, so that it is taken apart as if it were typed."""
    text = text.strip()
    if not (first := _VARIABLE.match(text)):
        return text
    value = expand(first[0])
    rest = text[first.end() :]
    return value + rest if not rest or _URL.fullmatch(value) else text


def _is_usable(location: str) -> bool:
    """Tell whether a URL's text from its host on has a host, a valid port if any, and no control characters."""
    try:
        parts = urlsplit(f"//{location}")
        return bool(parts.hostname) and parts.port != 0 and location.isprintable()
    except ValueError:
        return False


def _escaped_login(text: str) -> str:
    return _NOT_IN_A_LOGIN.sub(lambda character: _escaped(character[0]), text)


def _shown_path(scheme: str, path: str) -> str:
    """Cut a path and its query off where a secret may start. A variable's name is no secret."""
    shown = _LOGIN.sub(":...@", path)
    for pattern in (_SECRET, _NOT_A_CHANNEL, _BARE_QUERY):
        shown = pattern.sub(r"\1...", shown)
    if scheme.startswith("rtmp"):
        shown = _STREAM_KEY.sub(r"\1...", shown)
    return _KEY.sub("...", shown)
