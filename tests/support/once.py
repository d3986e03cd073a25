"""Files that take long to make, made once for all the test processes of a run."""

import hashlib
import shutil
import sysconfig
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_SOURCES = ("export", "runtime", "tests/support")


def made_once(store, destination, make, *inputs):
    """Put at `destination` a copy of the file that `make(path)` writes, and return `destination`.

    Only the first process to ask makes it, while the others wait. `inputs` are the values that it depends on, besides
    its name, the project's code and the installed packages. As each process has a copy, no test spoils another's file.
    """
    from filelock import FileLock  # the plain installs of tests/stacks lack it, and make nothing

    key = hashlib.sha256(repr((_code_digest(), destination.name, inputs)).encode()).hexdigest()
    done = store / key
    with FileLock(store / f"{key}.lock"):
        if not done.exists():
            make(destination)
            # The rename comes last, so that a process which is killed leaves nothing that passes for whole.
            shutil.copyfile(destination, store / f"{key}.part").rename(done)
            return destination
    return shutil.copyfile(done, destination)


def digest_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def _code_digest():
    sources = sorted(path for folder in _SOURCES for path in (_ROOT / folder).rglob("*.py"))
    packages = sorted(Path(sysconfig.get_path("purelib")).glob("*.dist-info"))  # their names hold their versions
    return hashlib.sha256(repr((sources, list(map(digest_of, sources)), packages)).encode()).hexdigest()
