"""The --names option: a text file with one class name on each line."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from foveate.datasets.text import read_names
from foveate.errors import InputError


def names_option(
    required: bool, help: str = "A text file of class names, one on each line, in the model's order."
) -> Callable[[Any], Any]:
    """Return the option. Its command gets the names themselves."""
    kind = click.Path(exists=True, dir_okay=False, path_type=Path)
    return click.option("--names", type=kind, required=required, callback=_read, help=help)


def _read(context: click.Context, parameter: click.Parameter, path: Path | None) -> tuple[str, ...] | None:
    try:
        return read_names(path) if path else None
    except InputError as error:
        raise click.BadParameter(str(error)) from error
