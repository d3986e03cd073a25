"""foveate quantize"""

from pathlib import Path
from typing import Any

import click

from foveate.cli.counting import counting
from foveate.cli.shared import bit_depth_option, load_option, parse_size
from foveate.cli.val import keyword_options
from foveate.errors import OptionError
from foveate.evaluation.settings import DataKeywords
from foveate.quantization import search


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="[default: the model's name, with -int8]")
@click.option("--calib", multiple=True, required=True, metavar="IMAGES", help="Images or video of real scenes.")
@click.option("--data", type=click.Path(path_type=Path), help="Labelled images, as for val, to measure the loss on.")
@click.option("--max-drop", type=float, default=1, show_default=True, metavar="POINTS", help="What may be lost.")
@keyword_options(DataKeywords.__annotations__)
@bit_depth_option
@click.option("--imgsz", callback=parse_size, metavar="N|WxH", help="The size that it will run at.  [default: its own]")
@load_option("threads")
def quantize(model: Path, output: Path | None, **settings: Any) -> None:
    """Make an INT8 copy of an ONNX file, if it stays accurate.

    The loss is in mAP or top-1 with --data, and otherwise in agreement with the float model. The most sensitive layers
    stay in float until it is within --max-drop. If it never is, nothing is written, and the exit status is 3.
    """
    if not settings["data"] and any(settings[name] for name in DataKeywords.__annotations__):
        raise OptionError("--split, --images, --names, --by-id and --skip-bad describe labelled data. Add --data.")
    output = output or Path(f"{model.stem}-int8.onnx")
    with counting("steps") as progress:
        result = search.quantize(model, output, progress=progress, **settings)
    click.echo(f"{result}\nWrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
