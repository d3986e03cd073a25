"""foveate triton"""

from pathlib import Path
from typing import Any

import click

from foveate.backends.choosing import needs_gpu, require_precision
from foveate.cli.shared import model_options
from foveate.engines import ENGINE_FILE_BACKEND, is_engine_file
from foveate.loading import load, read_plan, reading_model, require_engine_settings
from foveate.options import Options, overrides_in
from foveate.triton.repository import add_version

_FOLDER = click.Path(file_okay=False, path_type=Path)
_ON_ANY_CPU: dict[str, Any] = {"device": "cpu", "backend": "auto", "precision": "auto", "frame_size": None}


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option("-o", "--output", "repository", type=_FOLDER, required=True, help="The repository to add it to.")
@click.option("--name", help="What clients call it.  [default: the file's name, without its suffix]")
@model_options
def triton(model: Path, repository: Path, name: str | None, **settings: Any) -> None:
    """Put a model into a Triton model repository.

    The server loads it with the options given here, and other commands then take triton://HOST:PORT/NAME as their
    MODEL. Each run adds a version, and Triton serves the newest.
    """
    name = model.stem if name is None else name
    from_engine = is_engine_file(model)
    backend = ENGINE_FILE_BACKEND if from_engine else settings["backend"]
    if needs_gpu(settings["device"], backend, settings["precision"]) and settings["device"] == "auto":
        settings["device"] = "cuda"
    given = {key: value for key, value in settings.items() if value not in (None, "auto", [])}
    # A model that fails to load takes the whole server down, so find out here as much as can be without its GPU.
    if from_engine:
        _check_engine(model, given)
    else:
        require_precision(settings["precision"], read_plan(model).quantised)
        load(model, **given | _ON_ANY_CPU)
    version = add_version(repository, name, model, given)
    click.echo(
        f"Wrote {click.format_filename(version)}. Once Triton serves it, its address is triton://HOST:8000/{name}"
    )


def _check_engine(path: Path, settings: dict[str, Any]) -> None:
    """Check an engine's header, and the options against its model, without opening the engine."""
    from foveate.engines.file import unpack

    require_engine_settings(path, settings.get("backend", "auto"), settings.get("batch"))
    with reading_model(path) as content:
        header = unpack(content).header
    described = read_plan(settings["spec"]) if "spec" in settings else header
    if described:
        Options.of(described.spec).updated(overrides_in(settings), described.spec)
