"""foveate serve"""

import os
import time
from functools import partial
from pathlib import Path
from typing import Any

import click

from foveate.cli.network import access_options, serve_extra, take_access
from foveate.cli.shared import bit_depth_option, model_options
from foveate.errors import OptionError
from foveate.loading import is_remote, load, model_name
from foveate.watch.process import handling, logging_aside

_DRAIN = 25  # seconds; Kubernetes waits 30 before it kills
_POSITIVE = click.FloatRange(0, 1e4, min_open=True)


@click.command(short_help="Serve models over HTTP.")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@access_options(8000, "0 takes any that is free.  [default: 8000]")
@click.option("--queue", type=click.IntRange(1), default=32, show_default=True, help="Requests beyond this get a 503.")
@click.option("--max-body-mb", type=_POSITIVE, default=32, show_default=True, help="A larger upload gets a 413.")
@click.option("--max-megapixels", type=_POSITIVE, default=50, show_default=True, help="So does a larger picture.")
@click.option("--stall-after", type=_POSITIVE, default=120, show_default=True, help="Exit if a run takes this many s.")
@bit_depth_option
@model_options
def serve(
    models: tuple[str, ...], queue: int, max_body_mb: float, max_megapixels: float, stall_after: float, **settings: Any
) -> None:
    """Answer POST /predict/NAME, where NAME is a model file's name without its suffix.

    The body is an image file. Open the address in a browser to try it, or /docs for the API.
    """
    with serve_extra():
        from foveate.serve.access import Access
        from foveate.serve.listening import listening
        from foveate.serve.service import Service
        from foveate.serve.uploads import Limits
    access = Access(**take_access(settings))
    loaders = {_name(path): partial(load, path, **settings) for path in models}
    if len(loaders) < len(models):
        raise OptionError("Two of the models have the same name, which is how requests choose. Rename one file.")
    service = Service(loaders, Limits(max_body_mb, max_megapixels, queue, stall_after))
    signals: list[None] = []  # unlike an Event, a list is safe in a signal handler
    stop = partial(signals.append, None)
    with (
        handling(SIGTERM=stop, SIGINT=stop, SIGHUP=stop),
        logging_aside(),
        listening(service.app(access), access, _DRAIN),
    ):
        service.load_in_background(lambda: click.echo(f"Ready: {', '.join(loaders)}.", err=True))
        while not (problem := service.problem()) and not signals:
            time.sleep(0.05)
    problem = problem or service.problem()
    if not service.is_idle:  # a thread is inside a build or a stalled run, and Python's own exit could crash on that
        click.echo(f"Error: {problem}" if problem else "Stopped.", err=True)
        os._exit(bool(problem))
    if problem:
        raise problem


def _name(path: str) -> str:
    return model_name(path) if is_remote(path) else Path(path).stem
