"""The one JSON object that `val` and `compare` write, to a file or to standard output for "-"."""

import json
from collections.abc import Iterable
from pathlib import Path

import click

from foveate.cli.outputs import refuse_json_over
from foveate.evaluation.report import Figures
from foveate.evaluation.saving import require_json_output
from foveate.files import save


def check_json(path: str, inputs: Iterable[str | None]) -> None:
    """Refuse, before the work starts, a file that can't be written or that must not be replaced."""
    if path != "-":
        refuse_json_over(path, inputs)
        require_json_output(Path(path))


def write_json(path: str, figures: Figures) -> None:
    text = json.dumps(figures, indent=1, allow_nan=False)
    if path == "-":
        click.echo(text)
    else:
        save(Path(path), f"{text}\n".encode())
