"""docs/cli.md, made from the commands themselves. Run this file to write it anew."""

import inspect
import re
from pathlib import Path

import click

from foveate.cli.main import main
from foveate.cli.shared import model_options

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
REGENERATE = "python tests/docs/cli_page.py"

_RANGE = re.compile(r"\[[\d.<=]*x[\d.<>=]+]|; [\d.<=]*x[\d.<>=]+(?=])")  # such as [0<x<=1000000000.0]
_HEAD = f"""\
<!-- Generated from the commands' own help. To update it: {REGENERATE} -->
# Command line

This page lists every command and option, as `foveate COMMAND --help` does. Sizes are `WIDTHxHEIGHT`.
Logs and progress go to standard error.

| Exit status | Means |
|---|---|
| 0 | Success |
| 1 | Something failed. Look the message up in [Troubleshooting](troubleshooting.md) |
| 2 | The command was used wrongly |
| 3 | `val --baseline`, `compare` or `quantize` found too large a loss |

| Variable | Sets |
|---|---|
| `FOVEATE_CACHE` | The folder of [the cache](usage.md#the-cache) |
| `FOVEATE_DEVICE` | The device to use in place of `auto` |
| `FOVEATE_CPU_BACKEND` | The [CPU's backend](cpu.md) to use in place of `auto` |
| `FOVEATE_TOKEN` | The [token](serving.md#access) of `serve` and `watch --port` |
"""


def cli_page():
    root = click.Context(main, info_name="foveate")
    commands = {name: main.get_command(root, name) for name in main.list_commands(root)}
    shared = _rows(click.Context(click.command()(model_options(lambda: None))))
    index = [(f"[`{name}`](#{name})", command.get_short_help_str(200)) for name, command in commands.items()]
    sections = [_section(click.Context(command, root, name), shared) for name, command in commands.items()]
    last = f"## Model options\n\n[Running models](usage.md#options) says more about each.\n\n{_table('Option', shared)}"
    return "\n".join([_HEAD, _table("Command", index), *sections, last])


def _section(context, shared):
    command, rows = context.command, _rows(context)
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    parts = [f"## {context.info_name}\n", f"    {usage}\n", inspect.cleandoc(command.help).replace("\b\n", "") + "\n"]
    runs_a_model = set(shared) <= set(rows)
    if own := [row for row in rows if not (runs_a_model and row in shared)]:
        parts.append(_table("Option", own))
    if runs_a_model:
        parts.append("It takes all the [model options](#model-options).\n")
    return "\n".join(parts)


def _rows(context):
    records = [it.get_help_record(context) for it in context.command.params if isinstance(it, click.Option)]
    return [
        (f"`{flags.removesuffix(' RANGE')}`", " ".join(_RANGE.sub("", text).split()))
        for flags, text in filter(None, records)
    ]


def _table(title, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows]
    return f"| {title} | |\n|---|---|\n" + "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(cli_page(), encoding="utf-8")
