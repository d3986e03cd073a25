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
# Some makers take the password in the path or the query. What follows it goes too: it may be the password's own "&".
_SECRET = re.compile(r"((?:pas|psw|pw|token|key|secret|auth|sig)\w*=).*", re.IGNORECASE | re.DOTALL)
_NOT_A_CHANNEL = re.compile(r"([?&][^?&=]*=)(?![0-9]{1,2}(?:&|$)).*", re.DOTALL)  # whatever the parameter is called
_BARE_QUERY = re.compile(r"([?&])[^?&=]{12,}(?:&.*)?$", re.DOTALL)  # a key with no name
_LOGIN = re.compile(r":.*@", re.DOTALL)
# A part of a path that looks random, as the keys of UniFi, Wowza and streaming services do, and all after it.
_KEY = re.compile(r"(?<=/)(?!\$\{)(?:[^/?]*[A-Za-z0-9]{16}|(?=[^/?]{12})(?:[^/?0-9]*[0-9]+(?![0-9])){4}).*", re.DOTALL)
_STREAM_KEY = re.compile(r"^(/[^/?]*/)(?!\$\{\w+\}$).+", re.DOTALL)  # in RTMP, what follows the application's name
_DEVICE = re.compile(r"[0-9]{1,3}|/dev/(video[0-9]+|v4l/.+)")

_escaped = partial(quote, safe="", errors="surrogateescape")
_NOT_IN_A_LOGIN = re.compile(r"[\x00-\x20\x7f%/?#@\[\]\udc80-\udcff]")


@dataclass(frozen=True)
class Url:
    shown: str
    scheme: str
    location: str = field(repr=False)  # host, port, path and query
    user: str = field(repr=False)
    password: str = field(repr=False)

    @classmethod
    def parse(cls, text: str, schemes: tuple[str, ...]) -> "Url":
        """`${NAME}` stands for an environment variable's value, which needs no escaping."""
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
        try:
            usable = (split := urlsplit(f"//{location}")).hostname and split.port != 0
        except ValueError:
            usable = False
        if not usable or not location.isprintable():
            raise OptionError(f"The URL must look like {scheme}://USER:PASSWORD@HOST:PORT/PATH, or leave out a part.")
        user, password = (expand(unquote(parts[name] or "")) for name in ("user", "password"))
        is_typed = _unwrapped(text) == text.strip()
        shown = _shown_path(scheme, path) if is_typed or path in ("", "/") else "/..."
        return cls(f"{scheme}://{host}{shown}", scheme, location, user, password)

    def without_login(self) -> str:
        return f"{self.scheme}://{self.location}"

    def with_login(self) -> str:
        """Escaped no more than it must be, since FFmpeg has little room for a login."""
        login = f"{_escaped_login(self.user).replace(':', '%3A')}:{_escaped_login(self.password)}@"
        return f"{self.scheme}://{login if self.user or self.password else ''}{self.location}"


@dataclass(frozen=True)
class Address:
    """Where a camera's frames, or a recording's, come from."""

    kind: Literal["network", "usb", "gstreamer", "file"]
    shown: str
    target: str = field(repr=False)

    @classmethod
    def parse(cls, source: str) -> "Address":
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
    """With each `${NAME}` replaced by that environment variable."""

    def value(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise OptionError(f"The environment variable {variable[1]} is not set.")
        return escape(os.environ[variable[1]].rstrip("\r\n"))  # as a secret made from a file often ends

    return _VARIABLE.sub(value, text)


def _unwrapped(text: str) -> str:
    """A variable that holds a whole address, or its start, is taken apart as if it had been typed."""
    text = text.strip()
    if not (first := _VARIABLE.match(text)):
        return text
    value = expand(first[0])
    rest = text[first.end() :]
    return value + rest if not rest or _URL.fullmatch(value) else text


def _escaped_login(text: str) -> str:
    return _NOT_IN_A_LOGIN.sub(lambda character: _escaped(character[0]), text)


def _shown_path(scheme: str, path: str) -> str:
    """A path and its query, cut off where a secret may start. A variable's name is no secret."""
    shown = _NOT_A_CHANNEL.sub(r"\1...", _SECRET.sub(r"\1...", _LOGIN.sub(":...@", path)))
    shown = _BARE_QUERY.sub(r"\1...", shown)
    if scheme.startswith("rtmp"):
        shown = _STREAM_KEY.sub(r"\1...", shown)
    return _KEY.sub("...", shown)
