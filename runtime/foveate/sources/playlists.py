"""Fetching the playlists and segments of HLS over TLS, for FFmpeg, which gives those none of its TLS options."""

import re
import ssl
from http.client import HTTPException
from io import BytesIO
from urllib import request
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urljoin, urlsplit

from foveate.errors import InputError
from foveate.sources.connection import URL_SIGNS, Connection
from foveate.sources.logins import LoginRefused
from foveate.sources.refusals import untrusted

_LARGEST = 256 << 20  # bytes of one segment
_LINK = re.compile(r'^[^#\s].*?(?=\r?$)|(?<=URI=")[^"]+', re.MULTILINE)


class Fetcher:
    """Fetches each file that FFmpeg asks for, as the `io_open` of `av.open`.

    From the first `failure` on, FFmpeg gets empty files, and so gives up.
    """

    def __init__(self, url: str, connection: Connection) -> None:
        parts = urlsplit(url)
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self.failure: InputError | None = None
        self._timeout = connection.timeout
        logins = request.HTTPPasswordMgrWithPriorAuth()
        if parts.username is not None:
            login = unquote(parts.username), unquote(parts.password or "")
            logins.add_password(None, urljoin(self.url, "/"), *login, is_authenticated=True)
        self._opener = request.build_opener(
            request.ProxyHandler(None if connection.proxy else {}),
            request.HTTPSHandler(context=connection.tls_context(url)),
            request.HTTPBasicAuthHandler(logins),
            request.HTTPCookieProcessor(),
        )

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> BytesIO:
        try:
            return BytesIO(b"" if self.failure else self._fetch(url, options))
        except InputError as error:
            self.failure = InputError("", error.reason)
        except HTTPError as error:
            error.close()
            kind = LoginRefused if error.code in (401, 403) else InputError
            self.failure = kind("", f"it answered with HTTP status {error.code}.")
        except (OSError, HTTPException, ValueError) as error:
            self.failure = InputError("", _reason(getattr(error, "reason", error)))
        return BytesIO()

    def _fetch(self, url: str, options: dict[str, str]) -> bytes:
        if not url.startswith(("https://", "http://")):  # a playlist can't name our files
            raise InputError("", "its segments are encrypted, or not on the web. Use its RTSP address.")
        asked = request.Request(quote(url, safe=URL_SIGNS))
        if "end_offset" in options:
            asked.add_header("Range", f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}")
        with self._opener.open(asked, timeout=self._timeout) as answer:
            content: bytes = answer.read(_LARGEST)
        if not content.startswith(b"#EXTM3U"):
            return content
        # A playlist's links are made absolute, since FFmpeg doesn't know where a redirect has led.
        return _LINK.sub(lambda link: urljoin(answer.url, link[0]), content.decode(errors="replace")).encode()


def _reason(error: object) -> str:
    """Say why a fetch failed, but never in a library's own message, which may quote the address."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return untrusted(error)
    reason = getattr(error, "strerror", None) or f"fetching it failed with {type(error).__name__}"
    return f"{reason}."
