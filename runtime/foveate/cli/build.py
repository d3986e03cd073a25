"""foveate build"""

from pathlib import Path
from typing import Any

import click

from foveate import loading
from foveate.cli.shared import build_options, load_option


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="[default: the model's name, as .engine]")
@load_option("imgsz")
@click.option("--check", multiple=True, metavar="IMAGES", help="Also compare on these (the first 100).")
@build_options
def build(model: Path, output: Path | None, **settings: Any) -> None:
    """Turn an ONNX file into a checked TensorRT engine.

    Run it on the machine that will use the engine: one works only with the GPU model and the TensorRT version that
    built it. It needs no torch.
    """
    build_and_report(model, output or Path(f"{model.stem}.engine"), **settings)


def build_and_report(model: Path, output: Path, **settings: Any) -> None:
    """Build an engine file, and print its check and what it was built for."""
    from foveate.engines.file import unpack

    click.echo(loading.build(model, output, **settings))
    content = output.read_bytes()
    header = unpack(content).header
    assert header
    click.echo(f"Wrote {output} ({len(content) / 1e6:.1f} MB): {header.precision}, for {header.built_for}.")
