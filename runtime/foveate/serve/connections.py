"""What uvicorn leaves to us: callers that say nothing, and callers that are refused while they are still sending."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

IDLE_SECONDS = 60
_LINGER_SECONDS = 10


class Impatient(H11Protocol):
    """Closes a connection that brings no whole request for a minute.

    uvicorn's own timer starts only after an answer, and stops at the next byte. Peers that vanish at any other moment
    would use up our descriptors.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()


@dataclass(frozen=True)
class Lingering:
    """Reads and throws away the rest of a body before it answers on a connection that will close.

    Closing on an unread body resets the connection, and the answer is lost.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        closes = scope["http_version"] == "1.0" or "close" in headers.get("connection", "").lower()
        is_coming = "expect" not in headers  # or else it waits until it is asked for

        async def next_part() -> Message:
            nonlocal is_coming
            message = await receive()
            is_coming = message.get("more_body", False)
            return message

        async def discard() -> None:
            while is_coming:
                await next_part()

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(discard(), _LINGER_SECONDS)
            await send(message)

        if closes and scope["method"] == "POST":
            await self.app(scope, next_part, answer)
        else:
            await self.app(scope, receive, send)
