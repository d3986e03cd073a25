"""Options and output that the commands share."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args

import click

from foveate.arrays import Size
from foveate.backends.choosing import BACKENDS, PRECISIONS
from foveate.options import MaskRecipe, size_from_text

Command = TypeVar("Command", bound=Callable[..., Any])


def parse_size(context: click.Context, parameter: click.Parameter, text: str | None) -> Size | None:
    size = None if text is None else size_from_text(text)
    if text is not None and size is None:
        raise click.BadParameter(f"{text!r} is not a size. Give one number, such as 640, or WIDTHxHEIGHT.")
    return size


def _parse_shard(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r} is not K/N with K from 1 to N, such as 2/8.")
    return int(match[1]), int(match[2])


def shard_option(help: str) -> Callable[[Command], Command]:
    return click.option("--shard", default="1/1", callback=_parse_shard, metavar="K/N", help=help)


def _parse_sizes(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[Size | None]:
    return [parse_size(context, parameter, text) for text in texts]


def _or_none(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...] | None:
    return values or None


def _parse_class_conf(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
    pairs = [pair.rpartition("=") for text in texts for pair in text.split(",") if pair.strip()]
    try:
        if all(name.strip() for name, _, _ in pairs):
            return {name.strip(): float(conf) for name, _, conf in pairs} or None
    except ValueError:
        pass
    raise click.BadParameter(f"{','.join(texts)!r} is not like person=0.5,car=0.3.")


def _switch(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, is_flag=True, default=None, help=help)


_ENGINE_OPTIONS = [
    click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N."),
    click.option("--precision", type=click.Choice(PRECISIONS), default="auto", help="auto: FP32, or FP16 on a GPU."),
    click.option(
        "--frame-size",
        multiple=True,
        callback=_parse_sizes,
        metavar="WxH",
        help="Tune for such frames; may be repeated.",
    ),
    click.option("--batch", type=int, help="The most frames that a GPU runs at once.  [default: 4]"),
]
_MODEL_OPTIONS = [
    click.option("--conf", type=float, help="Keep scores above this.  [default: the model's, usually 0.25]"),
    click.option("--class-conf", multiple=True, callback=_parse_class_conf, help="For some classes: person=0.5,2=0.3"),
    click.option("--iou", type=float, help="NMS drops overlaps above this.  [default: 0.7; 0.45 for YOLOv5]"),
    click.option("--classes", multiple=True, callback=_or_none, help="Keep only these names or ids: person,2"),
    click.option("--max-det", type=int, help="Keep at most this many objects in a frame.  [default: 300]"),
    click.option("--max-nms", type=int, help="The best this many boxes go into NMS.  [default: 30000]"),
    _switch("--multi-label", "Let a box have every class that passes, and not only its best."),
    _switch("--agnostic", "Let boxes of different classes suppress each other."),
    _switch("--merge", "Make each kept box the weighted mean of those that overlap it."),
    click.option("--redundant/--no-redundant", default=None, help="With --merge, drop lone boxes.  [default: drop]"),
    click.option("--mask-recipe", type=click.Choice(get_args(MaskRecipe)), help="[default: source, the sharper]"),
    click.option("--resize", type=click.Choice(["letterbox"]), help="Show a classifier the whole picture, uncropped."),
    click.option("--imgsz", callback=parse_size, metavar="N|WxH", help="Network size.  [default: the model's]"),
    click.option("--tile", type=int, metavar="N", help="Find small objects: also run on tiles of N by N pixels."),
    *_ENGINE_OPTIONS,
    click.option("--backend", type=click.Choice(BACKENDS), default="auto", help="auto: the fastest installed."),
    click.option("--spec", metavar="MODEL.onnx", help="For an engine with no header: the file that it was built from."),
    click.option("--threads", type=int, help="CPU threads.  [default: the cores that this process may use]"),
]


def model_options(command: Command) -> Command:
    """The options of every command that runs a model. They arrive as the keywords of `foveate.load`."""
    return with_options(command, _MODEL_OPTIONS)


bit_depth_option = click.option(
    "--bit-depth", type=int, metavar="N", help="The bits in use in a camera's 16-bit images: 9 to 16."
)


def build_options(command: Command) -> Command:
    """Those of every command that writes an engine. They arrive as the keywords of `foveate.build`."""
    workspace = click.option("--workspace", type=int, metavar="MIB", help="Limit TensorRT's scratch memory.")
    return with_options(command, [*_ENGINE_OPTIONS, workspace])


def with_options(command: Command, options: list[Callable[[Any], Any]]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def show_fields(fields: Iterable[tuple[str, object]]) -> None:
    for name, value in fields:
        click.echo(f"{name:<15}{value}".replace("\n", "\n" + " " * 15))
