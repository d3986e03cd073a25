"""foveate export"""

import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import click

from foveate.arrays import Size
from foveate.backends.choosing import choose_target
from foveate.cli.build import build_and_report
from foveate.cli.info import heads_text
from foveate.cli.names import names_option
from foveate.cli.shared import build_options, parse_size
from foveate.engines import is_engine_file
from foveate.errors import ExportError, OptionError
from foveate.loading import read_plan
from foveate.tasks import task_of


@click.command()
@click.argument("source")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="An .onnx or .engine file.  [default: NAME.onnx]")
@click.option("--imgsz", callback=parse_size, metavar="N|WxH", help="[default: the size that it was trained at]")
@click.option("--head", type=click.Choice(["nms", "nms-free"]), help="Which of YOLO26's heads.  [default: nms]")
@click.option("--repo", type=click.Path(path_type=Path), help="Your checkout of the original YOLOv5 or v9 repository.")
@click.option("--weights", type=click.Path(path_type=Path), help="Your own state dict for a timm or torchvision model.")
@names_option(required=False)
@click.option("--check", "images", multiple=True, metavar="IMAGES", help="Also compare on these (the first 100).")
@click.option("--trust", is_flag=True, help="Let the checkpoint run code beyond the known layers.")
@build_options
def export(
    source: str,
    output: Path | None,
    imgsz: Size | None,
    head: Literal["nms", "nms-free"] | None,
    repo: Path | None,
    weights: Path | None,
    names: tuple[str, ...] | None,
    images: tuple[str, ...],
    trust: bool,
    **engine_settings: Any,
) -> None:
    """Turn a PyTorch model into a checked ONNX file.

    SOURCE is a checkpoint from Ultralytics or the original YOLOv5 or v9 repository, or a name such as
    timm:resnet18.a1_in1k, torchvision:resnet18 or hf:facebook/detr-resnet-50. Nothing is written unless the runtime
    gives the source's answers. With an .engine output it goes on as `foveate build` does, and the options from --device
    on apply.
    """
    stem = _stem(str(weights or source))
    output = output or Path(f"{stem}.onnx")
    if is_engine_file(output):
        choose_target(engine_settings["device"], "tensorrt", engine_settings["precision"])  # fail before the slow part
    elif given := [name for name, value in engine_settings.items() if value and value != "auto"]:
        option = given[0].replace("_", "-")
        raise OptionError(f"--{option} applies to engines. Name an .engine output, or pass it when you run the model.")
    with tempfile.TemporaryDirectory() as folder:
        onnx_path = Path(folder, f"{stem}.onnx") if is_engine_file(output) else output
        options = {"imgsz": imgsz, "head": head, "repo": repo, "trust": trust, "check": images}
        click.echo(exporter().export_checkpoint(source, onnx_path, weights=weights, names=names, **options))
        if is_engine_file(output):
            build_and_report(onnx_path, output, check=images, **engine_settings)
            return
    plan = read_plan(output)
    megabytes = output.stat().st_size / 1e6
    click.echo(f"Wrote {output} ({megabytes:.1f} MB): {plan.spec.task}, {len(plan.spec.names)} classes.")
    if task_of(plan.spec).roles:
        click.echo(f"Heads: {heads_text(plan)}.")


def exporter() -> ModuleType:
    """Import `foveate_export`, or raise an error that says how to install what it needs."""
    try:
        import foveate_export
    except ModuleNotFoundError as error:
        raise ExportError(
            f"Exporting needs {error.name}, which running a model doesn't. In foveate's folder: pip install '.[yolo]'. "
            "Or export on another machine, and copy the .onnx file here."
        ) from error
    return foveate_export


def _stem(source: str) -> str:
    """Return a file's name without its suffix, or all of a model's name after its library and owner."""
    return Path(source).stem if Path(source).is_file() else Path(source.rpartition(":")[2]).name
