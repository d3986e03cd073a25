"""foveate attach"""

from pathlib import Path
from typing import Any, get_args

import click

from foveate.arrays import Size
from foveate.cli.info import info
from foveate.cli.names import names_option
from foveate.cli.shared import parse_size
from foveate.errors import OptionError
from foveate.files import save
from foveate.loading import reading_model
from foveate.spec import Channels, Filter, Resize, known_layouts


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="It may be MODEL itself.")
@names_option(required=True)
@click.option("--imgsz", callback=parse_size, metavar="N|WxH", help="Needed unless the file fixes it.")
@click.option("--layout", type=click.Choice(known_layouts()), help="Needed where the shapes fit more than one.")
@click.option("--keep", multiple=True, metavar="OUTPUT", help="Keep only this output; may be repeated.")
@click.option("--resize", type=click.Choice(get_args(Resize)), help="[default for a detector: letterbox]")
@click.option("--crop-fraction", type=float, help="The share of the resized edge that is kept.  [default: 1]")
@click.option("--filter", type=click.Choice(get_args(Filter)), help="[default: bilinear]")
@click.option("--channels", type=click.Choice(get_args(Channels)), help="[default: rgb, or grey for one channel]")
@click.option("--mean", type=float, nargs=3, help="Of values from 0 to 1.  [default for a detector: 0 0 0]")
@click.option("--std", type=float, nargs=3, help="Likewise.  [default for a detector: 1 1 1]")
def attach(
    model: Path,
    output: Path,
    names: tuple[str, ...],
    imgsz: Size | None,
    layout: str | None,
    keep: tuple[str, ...],
    **recipe: Any,
) -> None:
    """Describe an ONNX file that has no metadata.

    The task, layout and stride are read off the graph, and the names are checked against it. No graph says how its
    pictures were prepared, so a classifier needs --resize, --mean and --std.
    """
    from foveate.graph.attach import attach_spec  # imports onnx

    if output.suffix.lower() != ".onnx":
        raise OptionError(f"The output must be an .onnx file, not {output}.")
    given = {name: value for name, value in recipe.items() if value is not None}
    with reading_model(model) as content:
        described = attach_spec(content, names, given, imgsz=imgsz, layout=layout, keep=keep, source=model.name)
    save(output, described)
    click.get_current_context().invoke(info, model=str(output))
