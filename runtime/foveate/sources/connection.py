"""How a network camera is reached: which certificates are trusted, and whether through a proxy."""

import os
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from foveate.errors import OptionError

TIMEOUT = 5.0  # seconds, to open and for each read
URL_SIGNS = "%/:?&=@+,;[]!$'()*"  # these stay as they are when a URL is quoted for a request

_PORTS = {"rtsp": 554, "rtsps": 322, "rtmp": 1935, "rtmps": 443, "http": 80, "https": 443}
_NO_PROXY = "direct"  # FFmpeg uses none unless the option starts with http://, and passes on no empty one
_environment = threading.Lock()


class _Certificate(NamedTuple):
    der: bytes
    fields: dict[str, Any]

    def host_name(self) -> str:
        """Return the first name or address that the certificate is for."""
        common = [pair for part in self.fields["subject"] for pair in part if pair[0] == "commonName"]
        names = [*self.fields.get("subjectAltName", ()), *common]
        return next((str(name) for kind, name in names if kind in ("DNS", "IP Address", "commonName")), "")


@dataclass(frozen=True)
class Connection:
    """The settings with which a camera is reached."""

    timeout: float = TIMEOUT
    ca_file: Path | None = None  # in place of the system's certificates
    verify: bool = True
    proxy: bool = False  # whether http_proxy applies

    def ffmpeg_options(self, url: str) -> dict[str, str]:
        """Return the options that make FFmpeg connect in this way. Its own defaults differ between versions."""
        options = {"tls_verify": str(int(self.verify))}
        if trusted := self.ca_file or _system_certificates():
            options["ca_file"] = str(trusted)
        if own := self._own_certificate(url):
            options["verifyhost"] = own.host_name()
        if not self.proxy:
            options["http_proxy"] = _NO_PROXY
            if url.startswith("rtsps:"):
                _exempt_from_proxy(urlsplit(url).hostname or "")
        return options

    def tls_context(self, url: str) -> ssl.SSLContext:
        """Return a context that trusts the same certificates, for Python's own connections to this address."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif own := self._own_certificate(url):
            context.check_hostname = False
            context.load_verify_locations(cadata=own.der)
        elif self.ca_file:
            context.load_verify_locations(self.ca_file)
        else:
            context.load_default_certs()
        return context

    def open(self, url: str, context: ssl.SSLContext | None = None) -> socket.socket:
        """Open a socket to the camera, over TLS if its address says so."""
        parts = urlsplit(url)
        place = parts.hostname, parts.port or _PORTS[parts.scheme]
        if not is_secure(url):
            return socket.create_connection(place, self.timeout)
        context = context or self.tls_context(url)  # first, since it may connect too, and a camera may take only one
        with socket.create_connection(place, self.timeout) as plain:  # TLS takes its descriptor over
            return context.wrap_socket(plain, server_hostname=parts.hostname)

    def _own_certificate(self, url: str) -> _Certificate | None:
        """Return the camera's certificate if `ca_file` holds that very certificate.

        Then the name needn't match the address, which is as well: a camera names itself before it has an address.
        """
        if not (self.ca_file and self.verify and is_secure(url)):
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        with suppress(OSError):  # the connection that follows reports it
            context.load_verify_locations(self.ca_file)
            with self.open(url, context) as secure:
                assert isinstance(secure, ssl.SSLSocket)
                raw = secure.getpeercert(binary_form=True) or b""
                if _squeezed(ssl.DER_cert_to_PEM_cert(raw)) in _squeezed(self.ca_file.read_text("latin-1")):
                    return _Certificate(raw, dict(secure.getpeercert() or {}))
        return None


def is_secure(url: str) -> bool:
    """Tell whether a URL's scheme is one of those over TLS."""
    return url.partition(":")[0].endswith("s")


def checked_ca_file(path: str | os.PathLike[str]) -> Path:
    """Return the path, or refuse it if its file holds no certificates."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise OptionError(f"The ca_file {path} holds no certificate in PEM form. Export it as PEM.") from None
    except OSError as error:
        raise OptionError(f"Can't read the ca_file {path}: {error.strerror}.") from None
    return Path(path)


def _system_certificates() -> str | Path | None:
    """Find the system's certificates. PyAV's FFmpeg looks for them only where Red Hat keeps them."""
    paths = ssl.get_default_verify_paths()
    bundle = Path(paths.capath or paths.openssl_capath, "ca-certificates.crt")  # Ubuntu 22.04 has no default file
    return paths.cafile or (bundle if bundle.is_file() else None)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _exempt_from_proxy(host: str) -> None:
    """Add the host to no_proxy. For RTSP over TLS, FFmpeg heeds only the environment."""
    with _environment:
        exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
        if "http_proxy" in os.environ:
            os.environ["no_proxy"] = ",".join(dict.fromkeys(filter(None, [*exempt.split(","), host])))
