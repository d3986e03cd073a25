"""Running an app on a thread of its own, so that the main one stays free to load models and take signals."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from foveate.errors import FoveateError
from foveate.serve.access import Access
from foveate.serve.connections import IDLE_SECONDS, Impatient, Lingering

log = logging.getLogger(__name__)


@contextmanager
def listening(app: FastAPI, access: Access, drain: int) -> Iterator[None]:
    """Serve an app inside the block. After it, requests in hand get `drain` seconds, and new ones are refused."""
    try:
        family, *_, address = socket.getaddrinfo(access.host, access.port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise FoveateError(
            f"Can't listen on {access.host} port {access.port}: {getattr(error, 'strerror', error)}. "
            "Choose another --host or --port."
        ) from error
    # Connections inherit this. Without it, a small answer waits 40 ms for the caller to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        Lingering(app),
        http=Impatient,
        ws="none",
        lifespan="off",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=drain,
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
    )
    # Out of descriptors, asyncio would log a traceback for each try, thousands a second.
    logging.getLogger("asyncio").addFilter(lambda record: "socket.accept()" not in str(record.msg))
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="foveate-http", daemon=True)
    thread.start()
    host = f"[{access.host}]" if ":" in access.host else access.host
    log.info("Listening on http://%s:%d/", host, listener.getsockname()[1])
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(drain + 1)
