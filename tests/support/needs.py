import os
from importlib.util import find_spec

import pytest


def unavailable(reason):
    """Skip, except in CI, where nothing may be missing."""
    (pytest.fail if os.environ.get("FOVEATE_NO_SKIPS") else pytest.skip)(reason)


def needs_torch():
    if find_spec("torch") is None:
        unavailable("torch is not installed")
