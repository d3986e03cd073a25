"""Closing a session waits for its threads. A forked child has none of them, and would hang as it exits."""

import ctypes
import os
import weakref

_open: "weakref.WeakSet[object]" = weakref.WeakSet()


def never_close_in_a_child(session: object) -> None:
    _open.add(session)


def _keep_all() -> None:
    for session in _open:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if os.name == "posix":
    os.register_at_fork(after_in_child=_keep_all)
