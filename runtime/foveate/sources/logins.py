"""Trying a password seldom enough that a camera or recorder doesn't lock its account, as many do at five failures."""

import threading
from collections.abc import Iterator
from itertools import chain, repeat
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from foveate.errors import InputError

_WAITS = (300.0, 900.0, 1800.0)  # seconds after the first refusal in a row, the second, and so on
_MOST_IN_DOUBT = 2

_lock = threading.Lock()
_accounts: WeakValueDictionary[str, "_Account"] = WeakValueDictionary()


class LoginRefused(InputError):
    pass


class _Account:
    """One login at one host and port, which a recorder's channels share."""

    def __init__(self) -> None:
        self.accepted: set[Login] = set()
        self.trying: set[Login] = set()
        self.refused: set[Login] = set()
        self.waits = _waits()


class Login:
    """One camera's use of an account."""

    def __init__(self, url: str) -> None:
        place = urlsplit(url).netloc
        with _lock:
            self._account = _accounts.setdefault(place, _Account()) if "@" in place else _Account()

    def may_try(self) -> bool:
        """Ask for a turn. Until the login is seen to work, only a few of the cameras that share it get one."""
        account = self._account
        with _lock:
            if account.accepted or len(account.trying | account.refused) < _MOST_IN_DOUBT:
                account.trying.add(self)
            return self in account.trying

    def is_refused_to_others(self) -> bool:
        return len(self._account.refused) >= _MOST_IN_DOUBT

    def accepted(self) -> None:
        self._account.waits = chain([0], _waits())  # a camera that is booting may refuse a good login once
        self._move_to(self._account.accepted)

    def refused(self) -> float:
        """Note a refusal, and return the seconds to wait."""
        self._move_to(self._account.refused)
        return next(self._account.waits)

    def release(self) -> None:
        """End the turn, once the connection or the wait after a refusal is over."""
        self._move_to(set())

    def _move_to(self, group: set["Login"]) -> None:
        with _lock:
            for other in (self._account.accepted, self._account.trying, self._account.refused):
                other.discard(self)
            group.add(self)


def _waits() -> Iterator[float]:
    return chain(_WAITS, repeat(_WAITS[-1]))
