"""foveate compare"""

from typing import Any

import click

from foveate.backends.table import PRECISIONS, backend_choices
from foveate.cli.counting import counting
from foveate.cli.reports import check_json, write_json
from foveate.cli.shared import bit_depth_option, model_options, parse_size, show_fields
from foveate.engines import is_engine_file
from foveate.errors import AccuracyError
from foveate.evaluation import comparing
from foveate.loading import load
from foveate.model import Model

_FOR_B = ("device", "precision", "backend", "imgsz")
# The lines that show the figures: one of the first two, and each of the others whose key is among them.
_TOP_1 = "same top-1", "{same_top1:.1%}; clearly different for {only_a} pictures"
_OBJECTS = "objects", "{matched} matched, {only_a} only in A, {only_b} only in B"
_LINES = {
    "score_gap": ("scores", "{score_gap:.4f} apart, at most {largest_score_gap:.4f}; B's bias {score_bias:+.4f}"),
    "box_iou": ("box IoU", "{box_iou:.4f}, at least {least_box_iou:.4f}"),
    "mask_iou": ("mask IoU", "{mask_iou:.4f}, at least {least_mask_iou:.4f}; B's area bias {area_bias:+.2%}"),
}


@click.command(short_help="Compare two models, or one on two devices.")
@click.argument("a")
@click.argument("b")
@click.argument("images", metavar="IMAGES...", nargs=-1, required=True)
@click.option("--json", "json_path", metavar="FILE", help="Write the figures; - for standard output.")
@click.option("--limit", type=click.IntRange(1), default=1000, show_default=True, help="The most images or frames.")
@click.option("--b-device", help="For B alone, in place of --device.")
@click.option("--b-precision", type=click.Choice(PRECISIONS), help="Likewise.")
@click.option("--b-backend", type=click.Choice(backend_choices()), help="Likewise.")
@click.option("--b-imgsz", callback=parse_size, metavar="N|WxH", help="Likewise.")
@bit_depth_option
@model_options
def compare(a: str, b: str, images: tuple[str, ...], json_path: str | None, limit: int, **settings: Any) -> None:
    """Say how far two models, precisions or backends agree, with no labels.

    The exit status is 0 if they agree, 3 if they differ, and 1 if neither found anything to compare.
    """
    if json_path:
        check_json(json_path, [a, b, *images, settings["spec"]])
    for_b = {name: value for name in _FOR_B if (value := settings.pop(f"b_{name}"))}
    model_a = _load(a, settings)
    model_b = _load(b, settings | for_b)
    with counting("images") as progress:
        result = comparing.compare(model_a, model_b, images, limit, progress)

    if json_path:
        write_json(json_path, {"a": a, "b": b, **result.to_dict()})
    if json_path != "-":
        ms_a, ms_b = result.milliseconds
        click.echo(click.format_filename(f"{result.report}\n" if result.report.overall else ""))
        sides = [("A", f"{a} on {model_a.target}"), ("B", f"{b} on {model_b.target}")]
        speed = f"A {ms_a:.2f} ms, B {ms_b:.2f} ms: B is {ms_a / ms_b:.2f}x as fast"
        show_fields([*sides, *_fields(result.figures), ("speed", speed), ("verdict", result.verdict)])
    if result.verdict == "differ":
        raise AccuracyError(f"The two differ beyond the limits ({', '.join(result.report.failures)}).")
    if result.verdict == "inconclusive":
        raise click.ClickException("Inconclusive: neither model found anything. Use images of what they should find.")


def _load(path: str, settings: dict[str, Any]) -> Model:
    """Load one side. --spec describes an engine, so an ONNX file on the other side goes without it."""
    return load(path, **(settings if is_engine_file(path) else {**settings, "spec": None}))


def _fields(figures: dict[str, float]) -> list[tuple[str, str]]:
    """Return a name and a text for each kind of figure that the two models have."""
    lines = [line for key, line in _LINES.items() if key in figures]
    return [(name, text.format_map(figures)) for name, text in [_TOP_1 if "same_top1" in figures else _OBJECTS, *lines]]
