"""Getting a request to the server and its reply back, through restarts and overload.

This uses http.client, and not urllib3, which could replace only the few lines that keep connections. Its `Retry` counts
attempts and sees only a status, where we go by time and by Triton's words. Its pool has a lock, which a fork can leave
held. And every install would carry it, and every client import it at its start.
"""

import json
import logging
import math
import os
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse

from foveate.errors import DeviceError, ModelError
from foveate.sources.backoff import Backoff
from foveate.triton.address import TritonAddress
from foveate.triton.kserve import JSON_LENGTH, read_body, write_body
from foveate.triton.wire import UNREADABLE, Tensors

_PASSING_STATUSES = (404, 408, 429, 502, 503, 504)  # a model that is being loaded again is not found
_PASSING_REASONS = ("unknown model", "is not healthy")  # Triton's words, whatever status a version gives them
_LARGEST_REPLY = 2**30
_LONGEST_ERROR = 2000
_SAME_OUTAGE = 5  # seconds after one request gave up, in which those that queued behind it don't wait all over again

log = logging.getLogger(__name__)


class _Unavailable(Exception):
    """A request failed in a way that may pass, so it is worth sending again."""


class InferenceEndpoint:
    """The URL that runs one model.

    It is safe to use from many threads: a request has a connection to itself, which is then kept for the next.
    """

    def __init__(self, address: TritonAddress) -> None:
        self._address = address
        self._idle = deque[HTTPConnection]()
        self._process = os.getpid()
        self._is_down = False
        # A request that starts before this time fails at once. So does the first, as its address may be mistyped.
        self._patient_from = math.inf
        weakref.finalize(self, _close, self._idle)

    def exchange(self, tensors: Tensors) -> Tensors:
        """Send a request, and return its reply. Inference changes nothing, so a lost request is sent again."""
        parts = write_body(tensors)
        start = time.monotonic()
        patience = self._address.patience if start > self._patient_from else 0
        backoff = Backoff(threading.Event())
        while True:
            try:
                reply = self._attempt(parts)
                break
            except _Unavailable as problem:
                if time.monotonic() - start >= patience:
                    self._patient_from = max(self._patient_from, time.monotonic() + _SAME_OUTAGE)
                    raise DeviceError(
                        f"Can't reach {self._address}: {problem}. "
                        "Check that Triton is running and has loaded the model, and that this is its HTTP port."
                    ) from problem
                if not self._is_down:
                    self._is_down = True
                    log.warning("Lost %s: %s. Trying for %g s.", self._address, problem, patience)
            backoff.wait()
        self._patient_from = -math.inf
        if self._is_down:
            self._is_down = False
            log.info("%s is back.", self._address)
        return reply

    def _attempt(self, parts: list[memoryview]) -> Tensors:
        """Send a request once, on a kept connection or on a new one."""
        if self._process != os.getpid():  # on its parent's connections, a forked child could get the parent's replies
            _close(self._idle)
            self._process = os.getpid()
        try:
            # With none kept, or one that the other end has since closed, a new one is no retry.
            with suppress(ConnectionError):
                if kept := _take(self._idle):
                    return self._post(kept, parts)
            return self._post(HTTPConnection(self._address.host, self._address.port, self._address.timeout), parts)
        except TimeoutError as error:
            _close(self._idle)  # they lead to the same silence
            raise _Unavailable(f"no answer in {self._address.timeout:g} s") from error
        except OSError as error:
            raise _Unavailable(error.strerror or "the connection was closed") from error
        except HTTPException as error:
            raise _Unavailable("its answer was cut short, or is not HTTP") from error

    def _post(self, connection: HTTPConnection, parts: list[memoryview]) -> Tensors:
        headers = {
            JSON_LENGTH: str(parts[0].nbytes),
            "Content-Length": str(sum(part.nbytes for part in parts)),
            "Content-Type": "application/octet-stream",
        }
        try:
            connection.request("POST", f"/v2/models/{self._address.name}/infer", parts, headers)
            with connection.getresponse() as response:
                reply = self._read(response)
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return reply

    def _read(self, response: HTTPResponse) -> Tensors:
        if response.status != 200:
            reason = _reason(response)
            if response.status in _PASSING_STATUSES or any(words in reason for words in _PASSING_REASONS):
                raise _Unavailable(reason)
            raise ModelError(f"{self._address} refused a request: {reason}.")
        json_length = response.getheader(JSON_LENGTH)
        if json_length is None or (response.length or 0) > _LARGEST_REPLY:
            raise ValueError("it is not KServe's")
        return read_body(response.read(None if response.length else _LARGEST_REPLY), int(json_length))


def _reason(response: HTTPResponse) -> str:
    """Return the server's error on one line, and with no control characters for a terminal to obey."""
    try:
        text = str(json.loads(response.read(_LONGEST_ERROR))["error"])
    except UNREADABLE:
        return f"HTTP status {response.status}"
    return "".join(letter if letter.isprintable() else " " for letter in text).rstrip(". ")


def _take(idle: deque[HTTPConnection]) -> HTTPConnection | None:
    try:
        return idle.pop()
    except IndexError:
        return None


def _close(idle: deque[HTTPConnection]) -> None:
    while connection := _take(idle):
        connection.close()
