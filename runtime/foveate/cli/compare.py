"""foveate compare"""

from typing import Any

import click

from foveate.backends.choosing import BACKENDS, PRECISIONS
from foveate.cli.counting import counting
from foveate.cli.reports import check_json, write_json
from foveate.cli.shared import bit_depth_option, model_options, parse_size, show_fields
from foveate.engines import is_engine_file
from foveate.errors import AccuracyError
from foveate.evaluation import comparing
from foveate.loading import load

_FOR_B = ("device", "precision", "backend", "imgsz")


@click.command(short_help="Compare two models, or one on two devices.")
@click.argument("a")
@click.argument("b")
@click.argument("images", metavar="IMAGES...", nargs=-1, required=True)
@click.option("--json", "json_path", metavar="FILE", help="Write the figures; - for standard output.")
@click.option("--limit", type=click.IntRange(1), default=1000, show_default=True, help="The most images or frames.")
@click.option("--b-device", help="For B alone, in place of --device.")
@click.option("--b-precision", type=click.Choice(PRECISIONS), help="Likewise.")
@click.option("--b-backend", type=click.Choice(BACKENDS), help="Likewise.")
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
    model_a, model_b = (
        load(path, **{**given, "spec": given["spec"] if is_engine_file(path) else None})
        for path, given in ((a, settings), (b, settings | for_b))
    )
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


def _fields(figures: dict[str, float]) -> list[tuple[str, str]]:
    if "same_top1" in figures:
        fields = [("same top-1", f"{figures['same_top1']:.1%}; clearly different for {figures['only_a']} pictures")]
    else:
        fields = [("objects", "{matched} matched, {only_a} only in A, {only_b} only in B".format_map(figures))]
    lines = {
        "scores": ("score_gap", "{score_gap:.4f} apart, at most {largest_score_gap:.4f}; B's bias {score_bias:+.4f}"),
        "box IoU": ("box_iou", "{box_iou:.4f}, at least {least_box_iou:.4f}"),
        "mask IoU": ("mask_iou", "{mask_iou:.4f}, at least {least_mask_iou:.4f}; B's area bias {area_bias:+.2%}"),
    }
    return fields + [(name, text.format_map(figures)) for name, (key, text) in lines.items() if key in figures]
