"""What a forked child needs, since it inherits its parent's sessions and locks but none of its threads."""

import ctypes
import os
import threading
import weakref

import cv2

_sessions: "weakref.WeakSet[object]" = weakref.WeakSet()
_locks: "weakref.WeakSet[ForkSafeLock]" = weakref.WeakSet()


class ForkSafeLock:
    """A lock that is free in a forked child, whichever of the parent's threads held it."""

    def __init__(self) -> None:
        self.renew()
        _locks.add(self)

    def renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()


def never_close_in_a_child(session: object) -> None:
    """Keep a forked child from closing `session`, which would wait for ever for threads that aren't there."""
    _sessions.add(session)


def _after_fork() -> None:
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
    for lock in _locks:
        lock.renew()
    # One of OpenCV's threads may have held its lock. With 0 its pool is left alone, where 1 would wait for them.
    cv2.setNumThreads(0)


if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)
