"""The command group, and how errors become messages and exit statuses."""

import logging
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from foveate.errors import AccuracyError, FoveateError, OptionError
from foveate.version import __version__

# Each is a module of this package, imported only when it is wanted, so that no command starts slower for the others.
_NAMES = (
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


class _Worse(click.ClickException):
    exit_code = 3


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(_NAMES)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"foveate.cli.{name}"), name) if name in _NAMES else None

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except OptionError as error:
            raise click.UsageError(str(error)) from error  # exit status 2
        except AccuracyError as error:
            raise _Worse(str(error)) from error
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


def _settle_stdout() -> None:
    """What it could not take has been reported. Python would try that again at its exit, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="foveate")
def main() -> None:
    """Export vision models to ONNX and TensorRT, and run them fast without torch."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that outputs are closed
    log = logging.getLogger("foveate")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_ToStderr()], False
