"""An HTTP POST for each message."""

from base64 import b64encode
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, OpenerDirector, Request, build_opener

from foveate.errors import OutputError
from foveate.version import __version__
from foveate.watch.output_config import WebhookConfig
from foveate.watch.outputs.sender import MessageRefusal, tls_context
from foveate.watch.state_file import Message

_TIMEOUT = 10.0  # seconds
_ABOUT_THE_MESSAGE = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
# These and redirects say nothing against the message. Any other answer, such as 409 or 500, may mean either.
_ABOUT_THE_SERVER = (
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.METHOD_NOT_ALLOWED,
    HTTPStatus.PROXY_AUTHENTICATION_REQUIRED,
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


class _NoRedirects(HTTPRedirectHandler):
    """Follows no redirect, which would turn the POST into a GET and take our headers to another host."""

    def redirect_request(self, *details: object) -> None:
        return None


class Webhook:
    """Sends each message as a POST, on a connection of its own."""

    batch_size = 1
    complaint = ""

    def __init__(self, config: WebhookConfig) -> None:
        url = config.url
        self._url = quote(url.without_login(), safe="%/:?&=@+,;[]!$'()*")
        self._host = urlsplit(self._url).netloc  # all that is shown: many services put the secret in the path
        self._config = config
        self._opener: OpenerDirector | None = self._open()
        self._headers = {"Content-Type": "application/json", "User-Agent": f"foveate/{__version__}"}
        if url.user or url.password:
            login = b64encode(f"{url.user}:{url.password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        self._headers |= config.headers

    def send(self, messages: Sequence[Message]) -> dict[str, MessageRefusal]:
        return {message.id: refusal for message in messages if (refusal := self._post(message))}

    def _post(self, message: Message) -> MessageRefusal | None:
        request = Request(self._url, message.body, self._headers | {"Idempotency-Key": message.id})
        try:
            self._opener = self._opener or self._open()
            self._opener.open(request, timeout=_TIMEOUT).close()
        except HTTPError as error:
            error.close()
            answer = f"{self._host} answered {error.code}."
            if error.code < HTTPStatus.BAD_REQUEST or error.code in _ABOUT_THE_SERVER:
                raise OutputError(answer) from None
            return MessageRefusal(answer, is_certain=error.code in _ABOUT_THE_MESSAGE)
        except HTTPException:
            raise OutputError(f"{self._host} does not answer in HTTP.") from None
        except OSError as error:
            self._opener = None  # a new one picks up a renewed certificate
            raise OutputError(f"{self._host}: {getattr(error, 'reason', error)}.") from None
        return None

    def close(self) -> None:
        """Do nothing, since no connection is kept."""

    def _open(self) -> OpenerDirector:
        return build_opener(_NoRedirects, HTTPSHandler(context=tls_context(self._config)))
