"""The options of the commands that listen, and the extra that they need."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from foveate.cli.shared import with_options
from foveate.errors import FoveateError

_ACCESS = ("host", "port", "token", "no_auth", "allow_host")


def access_options(default_port: int | None, port_help: str) -> Callable[[Any], Any]:
    """Return a decorator that adds the options for where a command listens, and for who may ask."""
    options = [
        click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token."),
        click.option("--port", type=click.IntRange(0, 65535), default=default_port, help=port_help),
        click.option("--token", envvar="FOVEATE_TOKEN", show_envvar=True, help="A secret that callers must send."),
        click.option("--no-auth", is_flag=True, help="Let the whole network in without a token."),
        click.option("--allow-host", multiple=True, metavar="NAME", help="Without a token: a name to answer to."),
    ]
    return lambda command: with_options(command, options)


def take_access(settings: dict[str, Any]) -> dict[str, Any]:
    """Take the keywords of `Access` out of a command's. A secret from a file often ends in a new line, which goes."""
    access = {name: settings.pop(name) for name in _ACCESS}
    return {**access, "token": access["token"] and access["token"].strip()}


@contextmanager
def serve_extra() -> Iterator[None]:
    """Report a missing module as the need for the `serve` extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FoveateError(f"Serving needs {error.name}. In foveate's folder: pip install '.[serve]'") from error
