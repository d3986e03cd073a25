"""Options and output that the commands share."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import click

from foveate.arrays import Size
from foveate.load_options import LOAD_OPTIONS, MODEL_OPTIONS, FrameSizes, NetworkSize, SpecSource
from foveate.options import ClassFilter, ClassThresholds, Options, size_from_text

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


def _parse_class_conf(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
    pairs = [pair.rpartition("=") for text in texts for pair in text.split(",") if pair.strip()]
    with suppress(ValueError):
        if all(name.strip() for name, _, _ in pairs):
            return {name.strip(): float(conf) for name, _, conf in pairs} or None
    raise click.BadParameter(f"{','.join(texts)!r} is not like person=0.5,car=0.3.")


# How the command line reads each type of option. One that has choices needs no entry.
_READ_AS: dict[object, dict[str, Any]] = {
    str: {},
    SpecSource: {},
    int | None: {"type": int},
    float | None: {"type": float},
    bool | None: {"is_flag": True, "default": None},
    NetworkSize: {"callback": parse_size},
    FrameSizes: {"multiple": True, "callback": _parse_sizes},
    ClassFilter: {"multiple": True, "callback": lambda context, parameter, values: values or None},
    ClassThresholds: {"multiple": True, "callback": _parse_class_conf},
}


def load_option(name: str) -> Callable[[Command], Command]:
    """Return the command line's form of one of the keywords of `foveate.load`."""
    annotation, option = LOAD_OPTIONS[name]
    flag = f"--{name.replace('_', '-')}"
    if getattr(Options, name, None) is True:  # a switch that starts on needs a way to turn it off
        flag += flag.replace("--", "/--no-")
    reading = {"type": click.Choice(option.choices())} if option.choices else _READ_AS[annotation]
    default: dict[str, Any] = {"default": option.default} if option.default else {}
    help = f"{option.help}  [default: {option.default_help}]" if option.default_help else option.help
    return click.option(flag, metavar=option.metavar, help=help.strip(), **reading, **default)


bit_depth_option = load_option("bit_depth")


def model_options(command: Command) -> Command:
    """Add the options of every command that runs a model. They arrive as the keywords of `foveate.load`."""
    return with_options(command, [load_option(name) for name in MODEL_OPTIONS])


def build_options(command: Command) -> Command:
    """Add the options of every command that writes an engine. They arrive as the keywords of `foveate.build`."""
    workspace = click.option("--workspace", type=int, metavar="MIB", help="Limit TensorRT's scratch memory.")
    return with_options(command, [*map(load_option, ("device", "precision", "frame_size", "batch")), workspace])


def with_options(command: Command, options: list[Callable[[Any], Any]]) -> Command:
    """Add options to a command, in the order in which its help shows them."""
    for option in reversed(options):
        command = option(command)
    return command


def show_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print names and values in two columns."""
    for name, value in fields:
        click.echo(f"{name:<15}{value}".replace("\n", "\n" + " " * 15))
