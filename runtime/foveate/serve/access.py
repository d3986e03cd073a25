"""Who may ask. With a token, whoever has it. Without, any program, but no web page other than our own."""

import hmac
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foveate.errors import OptionError
from foveate.serve.refusal import Refusal

_PROBES = ("/healthz", "/readyz")  # a supervisor has no token, and calls us by whatever name it likes
_SHORTEST_TOKEN = 16
_NO_SECRETS = ("/page/", "/docs", "/openapi.json", "/static-offline-docs/")  # the page itself asks for the token
_SAFETY = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Access:
    """Where a server listens, and who may ask it."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    no_auth: bool = False
    allow_host: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        token = self.token
        if token is not None and not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.split() == [token]):
            raise OptionError(
                f"A token needs {_SHORTEST_TOKEN} or more ASCII characters, and no spaces. Make one with "
                "`openssl rand -hex 16`."
            )
        for name in self.allow_host:
            if not _name_in(name) or "/" in name or "*" in name:
                raise OptionError("--allow-host takes one whole name, such as cams.example.com. Repeat it for more.")
        if token and self.no_auth:
            raise OptionError("Both a token and --no-auth are given. Leave one out.")
        if not (token or self.no_auth or _is_loopback(self.host)):
            raise OptionError(
                f"On {self.host or 'every address'}, anyone on the network could use this server. Set FOVEATE_TOKEN to "
                "a secret that callers must send, or pass --no-auth."
            )

    def check(self, path: str, headers: Headers) -> None:
        """Raise a `Refusal` unless this request may be answered."""
        if path in _PROBES:
            return
        if self.token is None:
            self._refuse_other_sites(path, headers)
        elif path != "/" and not path.startswith(_NO_SECRETS):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self.token.encode()):
                raise Refusal(401, "Send the server's token as the header `Authorization: Bearer TOKEN`.")

    def _refuse_other_sites(self, path: str, headers: Headers) -> None:
        """Refuse a request from another site's page.

        A page can point a name of its own at our address, so only numbers and names that we know will do.
        """
        host = headers.get("host", "").lower()
        name = _name_in(host)
        allowed = set(map(_name_in, self.allow_host))
        if not (_address(name) or name in {"localhost", self.host.lower(), *allowed}):
            raise Refusal(403, "This server has no token, so call it by its IP address, or start it with --allow-host.")
        # A browser says whose page a request is from, even where it sends no Origin. Over plain HTTP it may not.
        site = headers.get("sec-fetch-site")
        origin = _host_of(headers.get("origin", f"//{host}"))
        is_our_origin = origin == host or _name_in(origin) in allowed
        is_our_page = site in ("same-origin", "none") if site else is_our_origin
        if not is_our_page and path not in ("/", "/docs"):
            raise Refusal(
                403,
                "Another site's page may not use this server. Call it from a program. If this is its own page behind "
                "a proxy, have the proxy pass on the Host header, with its port.",
            )


@dataclass(frozen=True)
class Guard:
    """Checks access as middleware, so that a refused request's body is never read."""

    app: ASGIApp
    access: Access
    on_refusal: Callable[[int], None]  # told the status

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY)
            await send(message)

        try:
            self.access.check(scope["path"], Headers(scope=scope))
        except Refusal as refusal:
            self.on_refusal(refusal.status)
            await refusal.response()(scope, receive, send_safely)
        else:
            await self.app(scope, receive, send_safely)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def _name_in(host: str) -> str:
    """Return the name or address in a Host header, without its port, brackets, capitals or last dot."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _host_of(origin: str) -> str:
    try:
        return urlsplit(origin.lower()).netloc
    except ValueError:
        return ""
