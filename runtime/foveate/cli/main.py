"""The command group, and how errors become messages and exit statuses."""

import logging
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from foveate.errors import AccuracyError, FoveateError, OptionError
from foveate.masking import is_address, masked, refuse_addresses
from foveate.version import __version__

# Each is a module of this package, imported only when it is wanted, so that no command starts slower for the others.
_COMMANDS = (
    "export",
    "attach",
    "build",
    "quantize",
    "predict",
    "watch",
    "serve",
    "triton",
    "val",
    "compare",
    "info",
    "bench",
    "doctor",
    "demo",
)
# The commands and parameters that judge an address themselves. So does any that is given one of Triton's.
_TAKE_ADDRESSES = {("watch", "model"), ("watch", "sources"), ("predict", "sources")}


class _AccuracyFailure(click.ClickException):
    exit_code = 3


class _Commands(click.Group):
    """The group, which finds commands lazily, keeps addresses out of messages, and gives each error its status."""

    def list_commands(self, context: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"foveate.cli.{name}"), name) if name in _COMMANDS else None

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        with _masking(arguments):
            return super().parse_args(context, arguments)

    def resolve_command(
        self, context: click.Context, arguments: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        with _masking(arguments):
            name, command, rest = super().resolve_command(context, arguments)
            if command and not context.resilient_parsing and any(map(is_address, rest)):
                _refuse_misplaced_addresses(command, rest)
        return name, command, rest

    def invoke(self, context: click.Context) -> Any:
        with _masking(context.args):
            try:
                return super().invoke(context)
            except OptionError as error:
                raise click.UsageError(str(error)) from error  # exit status 2
            except AccuracyError as error:
                raise _AccuracyFailure(str(error)) from error
            except FoveateError as error:
                raise click.ClickException(str(error)) from error  # exit status 1

    def main(self, *arguments: Any, **settings: Any) -> Any:
        sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115, PTH123 (we were started without one)
        try:
            return super().main(*arguments, **settings)
        except OSError as error:  # such as a full disk behind standard output
            sys.exit(f"Error: {error}")
        finally:
            _settle_stdout()


def _refuse_misplaced_addresses(command: click.Command, arguments: list[str]) -> None:
    """Stop before an address, and its password, can become the name of an output or part of a message."""
    given, _, _ = command.make_parser(click.Context(command)).parse_args(list(arguments))
    for parameter in command.params:
        # A token may be any text, and --allow-host has a better refusal of its own.
        if (command.name, parameter.name) in _TAKE_ADDRESSES or parameter.name in ("token", "allow_host"):
            continue
        values = given.get(parameter.name or "")
        name = parameter.opts[-1] if isinstance(parameter, click.Option) else parameter.human_readable_name
        for value in values if isinstance(values, list | tuple) else [values]:
            if not re.fullmatch(r"(?i)triton://[^@]*", str(value)):
                refuse_addresses(**{name: value})


@contextmanager
def _masking(arguments: list[str]) -> Iterator[None]:
    """Take addresses out of click's own messages, which quote the argument that they refuse."""
    addresses = sorted(filter(is_address, arguments), key=len, reverse=True)
    try:
        yield
    except click.UsageError as error:
        message = error.format_message()
        for address in addresses:
            for quoted in (address, repr(address)[1:-1]):
                message = message.replace(quoted, masked(address))
        if message == error.format_message():
            raise
        raise click.UsageError(message, error.ctx) from None


def _settle_stdout() -> None:
    """Flush standard output, and drop what it can't take.

    That failure has been reported. Python would try again at its exit, and complain.
    """
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _ToStderr(logging.Handler):
    """Logs to whatever standard error is at the time."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="foveate")
def main() -> None:
    """Export vision models to ONNX and TensorRT, and run them fast without torch."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that outputs are closed
    log = logging.getLogger("foveate")
    log.setLevel(logging.INFO)
    log.handlers = [_ToStderr()]
    log.propagate = False
