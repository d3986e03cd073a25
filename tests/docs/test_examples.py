"""The manual's `sh` and `python` blocks are run, each in a folder of stand-ins, unless a table here says why not.

What is not run must still compile, or parse as the real command does. A new file name goes into stand_ins.py.
"""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import click
import pytest
import yaml

from docs import stand_ins
from docs.pages import PAGES, blocks_of, prose_of, spans_of, text_of
from foveate.cli.main import main
from support.needs import needs_torch, unavailable
from support.serving import Server

# Shell commands that are not run: they install, train, fuzz or run tests, or they belong to other software.
OTHER_PROGRAMS = {
    *("pip", "python", "python3", "make", "sudo", "sudoedit", "export", "cd"),
    *("docker", "kubectl", "openssl", "sqlite3", "tritonserver"),
}
# A foveate command or a Python block that matches one of these is not run.
CANT_RUN = {
    r"\.engine\b|foveate build": "it needs a GPU",
    r"--host|--port": "it would listen where something else may",
    r"\w://|watch \S+ \d": "it needs a camera or another machine",
}

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
_ADDRESS = "http://127.0.0.1:8000"


def examples(language):
    return [pytest.param(block.code, id=block.place) for block in BLOCKS if block.language == language]


def can_run(code):
    return not any(re.search(pattern, code) for pattern in CANT_RUN)


def commands_in(code):
    """Each line's words, from its program's name on: without variables that are set for it, or its folder."""
    bare = re.sub(r"^(\w+=\S+ )*(\.venv/bin/)?", "", code.replace("\\\n", " "), flags=re.MULTILINE)
    return [words for line in bare.splitlines() if (words := shlex.split(line, comments=True))]


def parse(name, *arguments):
    command = main.get_command(click.Context(main), name)
    assert command, f"There is no `foveate {name}`."
    command.make_context(name, list(arguments))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return stand_ins.write_files(tmp_path_factory.mktemp("manual"))


@pytest.fixture
def here(files, run):
    """`run` has moved to an empty folder."""
    shutil.copytree(files, Path.cwd(), dirs_exist_ok=True)


@pytest.fixture(scope="module")
def exports():
    """The commands that have passed. Each takes seconds, so one that stands on two pages is run once."""
    return []


@pytest.mark.parametrize("code", examples("sh"))
def test_shell(code, here, run, exports, request):
    subprocess.run(["bash", "-n"], input=code, text=True, check=True)
    with ExitStack() as servers:
        server = None
        for program, *arguments in commands_in(code):
            if program in OTHER_PROGRAMS:
                continue
            if program == "curl":
                assert curl(arguments, server)["detections"]
                continue
            assert program == "foveate", f"Run {program} here, or add it to OTHER_PROGRAMS."
            parse(*arguments)
            if not can_run(" ".join([program, *arguments])) or arguments in exports:
                continue
            if arguments[0] == "serve":
                server = servers.enter_context(Server(Path.cwd(), *arguments[1:]))
            elif arguments[0] == "export":
                export(arguments, run, request.getfixturevalue("untrained"))
                exports.append(arguments)
            else:
                run(*arguments)


def export(arguments, run, untrained):
    for argument in arguments:
        stand_ins.write_checkpoint(argument, untrained)
    assert any(Path(it).suffix.startswith(".pt") and Path(it).exists() for it in arguments), "It would download."
    run(*arguments)


def curl(arguments, server):
    if not shutil.which("curl"):
        unavailable("curl is not installed")
    *options, url = arguments
    assert url.startswith(f"{_ADDRESS}/")
    command = ["curl", "--silent", "--fail", "--noproxy", "*", *options, url.replace(_ADDRESS, server.address)]
    return json.loads(subprocess.check_output(command))


@pytest.mark.parametrize("code", examples("python"))
def test_python(code, here):
    compiled = compile(code, "the example", "exec")
    if "foveate_export" in code:
        needs_torch()
    if can_run(code):
        exec(compiled, stand_ins.variables(code))


def test_the_readme_s_config_counts_crossings(here, run):
    [command] = [it for block in blocks_of("README.md") for it in commands_in(block.code) if "count.yaml" in it]
    assert re.search(r"street: ended, 20 frames; middle: [1-9]\d* forward, 0 backward\.", run(*command[1:]).output)
    assert '"event":"cross"' in Path("events.jsonl").read_text().replace(" ", "")


def test_data_blocks_parse_and_no_block_hides_under_another_language():
    readers = {"json": json.loads, "yaml": yaml.safe_load}
    readers |= dict.fromkeys(["sh", "python", "dockerfile", "nginx", "text"], str)
    for block in BLOCKS:
        if block.language:
            readers[block.language](block.code)
        else:
            assert not re.search(r"^(foveate|import) ", block.code, re.MULTILINE), block.place


def test_targets_extras_commands_and_options_exist_wherever_they_are_named():
    spans = [span for page in PAGES if page.name != "troubleshooting.md" for span in spans_of(prose_of(page))]
    code = "\n".join([*(block.code for block in BLOCKS if block.language == "sh"), *spans])
    targets = re.findall(r"^([a-z-]+):", text_of("Makefile"), re.MULTILINE)
    assert set(re.findall(r"(?:^|&& )make ([a-z-]+)", code, re.MULTILINE)) <= set(targets)
    extras = re.findall(r"^(\w+) = \[", text_of("pyproject.toml"), re.MULTILINE)
    assert {it for group in re.findall(r"'(?:\.|foveate)\[(.+?)]'", code) for it in group.split(",")} <= set(extras)
    for name, rest in re.findall(r"^foveate ([a-z]+)([^#\n]*)", code, re.MULTILINE):
        command = main.get_command(click.Context(main), name)
        assert command, name
        flags = {flag for option in command.params for flag in [*option.opts, *option.secondary_opts]}
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= flags, f"foveate {name}{rest}"
