"""Trying a password seldom enough that a camera or recorder doesn't lock its account, as many do at five failures."""

import threading
from collections.abc import Iterator
from itertools import chain, repeat
from operator import countOf
from typing import Literal
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from foveate.errors import InputError

_WAITS = (300.0, 900.0, 1800.0)  # seconds after the first refusal in a row, the second, and so on
_MOST_IN_DOUBT = 2  # cameras that may use a login at once, until it is seen to work

_lock = threading.Lock()
_accounts: WeakValueDictionary[str, "_Account"] = WeakValueDictionary()


class LoginRefused(InputError):
    """A camera did not take the user name and password."""


class _Account:
    """One login at one host and port, which a recorder's channels share."""

    def __init__(self) -> None:
        self.turns: dict[Login, Literal["trying", "accepted", "refused"]] = {}  # the cameras that have one
        self.waits = _waits()


class Login:
    """One camera's use of an account."""

    def __init__(self, url: str) -> None:
        place = urlsplit(url).netloc
        with _lock:
            self._account = _accounts.setdefault(place, _Account()) if "@" in place else _Account()

    def may_try(self) -> bool:
        """Ask for a turn. Until the login is seen to work, only a few of the cameras that share it get one."""
        turns = self._account.turns
        with _lock:
            if "accepted" in turns.values() or len(turns) < _MOST_IN_DOUBT:
                turns[self] = "trying"
            return turns.get(self) == "trying"

    def is_refused_to_others(self) -> bool:
        """Tell whether the turns are all held by cameras that wait after a refusal."""
        with _lock:
            return countOf(self._account.turns.values(), "refused") >= _MOST_IN_DOUBT

    def accepted(self) -> None:
        """Note that the login works, which gives every camera that shares it a turn."""
        with _lock:
            self._account.turns[self] = "accepted"
            self._account.waits = chain([0], _waits())  # a camera that is booting may refuse a good login once

    def refused(self) -> float:
        """Note a refusal, and return the seconds to wait."""
        with _lock:
            self._account.turns[self] = "refused"
            return next(self._account.waits)

    def release(self) -> None:
        """End the turn, once the connection or the wait after a refusal is over."""
        with _lock:
            self._account.turns.pop(self, None)


def _waits() -> Iterator[float]:
    return chain(_WAITS, repeat(_WAITS[-1]))
