"""Progress on standard error: a live bar on a terminal, and in a log a plain line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from tqdm import tqdm

_LOG_EVERY = 10  # seconds


@contextmanager
def counting(unit: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a function that is told how many are done, and of how many if that is known."""
    last_line = time.monotonic()

    def log(done: int, total: int | None) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _LOG_EVERY:
            last_line = time.monotonic()
            click.echo(f"{done} of {total} {unit} done." if total else f"{done} {unit} done.", err=True)

    def draw(done: int, total: int | None) -> None:
        bar.total = total
        bar.update(done - bar.n)

    if not sys.stderr.isatty():
        yield log
        return
    with tqdm(unit=f" {unit}", leave=False) as bar:
        yield draw
