"""The manual's `sh` and `python` blocks are run, each in a folder of stand-ins, unless not_run.py names them.

A named example must still compile, or parse as the real command does, and is then reported as skipped. Any other
example that can't be run fails. A new file name goes into stand_ins.py.
"""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import av
import click
import pytest
import yaml

from docs import stand_ins
from docs.not_run import NOT_RUN, reason_to_skip
from docs.pages import PAGES, Block, blocks_of, prose_of, spans_of, text_of
from foveate.cli.main import main
from support.needs import needs_torch, unavailable
from support.serving import Server

BLOCKS = [block for page in PAGES for block in blocks_of(page)]

_ADDRESS = "http://127.0.0.1:8000"
# An example that would listen, or reach a camera or another machine, fails before it starts.
_REACHES_OUT = re.compile(r"--host|--port|\w://|watch \S+ \d")
_NAME_IT = "The tests can't run this example. Name it in tests/docs/not_run.py, with the reason: {}"


def commands_in(code):
    """Return each shell command, without its comment, the variables that are set for it, or its program's folder."""
    bare = re.sub(r"^(\w+=\S+ )*(\.venv/bin/)?", "", code.replace("\\\n", " "), flags=re.MULTILINE)
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in bare.splitlines())
    return [line for line in lines if line]


def examples_in(block):
    """Return the examples that not_run.py can name: each command of a shell block, or a whole Python block."""
    if block.language == "sh":
        return commands_in(block.code)
    return [block.code] if block.language == "python" else []


def examples_to_run(block):
    return [example for example in examples_in(block) if not reason_to_skip(block.page, example)]


def blocks_to_run(language):
    blocks = [block for block in BLOCKS if block.language == language and examples_to_run(block)]
    return [pytest.param(block, id=block.place) for block in blocks]


def named_examples():
    return [
        pytest.param(block, example, id=f"{block.place} {example.splitlines()[0][:50]}")
        for block in BLOCKS
        for example in examples_in(block)
        if reason_to_skip(block.page, example)
    ]


def require_runnable(block):
    """Fail if the block has an example that is not named in not_run.py, and that the tests can't or mustn't run."""
    for example in examples_to_run(block):
        program = example.split()[0]
        if block.language == "sh" and program == "curl":
            assert shlex.split(example)[-1].startswith(f"{_ADDRESS}/"), _NAME_IT.format(example)
        else:
            assert block.language == "python" or program == "foveate", _NAME_IT.format(example)
            assert not _REACHES_OUT.search(example), _NAME_IT.format(example)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return stand_ins.write_files(tmp_path_factory.mktemp("manual"))


@pytest.fixture
def here(files, run):
    """Copy the stand-ins into the empty folder that `run` has moved to."""
    shutil.copytree(files, Path.cwd(), dirs_exist_ok=True)


@pytest.fixture(scope="module")
def exports():
    """The export commands that have passed. Each takes seconds, so one that stands on two pages is run once."""
    return []


@pytest.mark.parametrize("block", blocks_to_run("sh"))
def test_shell(block, here, run, exports, request):
    require_runnable(block)
    subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
    with ExitStack() as servers:
        server = None
        for program, *arguments in map(shlex.split, examples_to_run(block)):
            if program == "curl":
                assert curl(arguments, server)["detections"]
            elif arguments[0] == "serve":
                server = servers.enter_context(Server(Path.cwd(), *arguments[1:]))
            elif arguments[0] != "export":
                run(*arguments)
            elif arguments not in exports:
                export(arguments, run, request.getfixturevalue("untrained"))
                exports.append(arguments)


def export(arguments, run, untrained):
    for argument in arguments:
        stand_ins.write_checkpoint(argument, untrained)
    assert any(Path(it).suffix.startswith(".pt") and Path(it).exists() for it in arguments), "It would download."
    run(*arguments)


def curl(arguments, server):
    if not shutil.which("curl"):
        unavailable("curl is not installed")
    *options, url = arguments
    command = ["curl", "--silent", "--fail", "--noproxy", "*", *options, url.replace(_ADDRESS, server.address)]
    return json.loads(subprocess.check_output(command))


@pytest.mark.parametrize("block", blocks_to_run("python"))
def test_python(block, here, request):
    require_runnable(block)
    if "foveate_export" in block.code:
        needs_torch()
    for package in ("supervision", "ultralytics"):
        if re.search(rf"^(import|from) {package}", block.code, re.MULTILINE) and not find_spec(package):
            unavailable(f"{package} is not installed")
    for checkpoint in re.findall(r'"([\w-]+\.pt)"', block.code):
        stand_ins.write_checkpoint(checkpoint, request.getfixturevalue("untrained"))
        assert Path(checkpoint).exists(), "It would download."
    exec(compile(block.code, block.place, "exec"), stand_ins.variables(block.code))


@pytest.mark.parametrize(("block", "example"), named_examples())
def test_named_example(block, example):
    """Check its syntax, then skip it. FOVEATE_NO_SKIPS doesn't apply: that is for what a machine can install."""
    if block.language == "python":
        compile(example, block.place, "exec")
    else:
        subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
        if example.startswith("foveate "):
            _, name, *arguments = shlex.split(example)
            command = main.get_command(click.Context(main), name)
            assert command, f"There is no `foveate {name}`."
            command.make_context(name, arguments)
    pytest.skip(f"{block.place}, {example.splitlines()[0][:50]!r}: {reason_to_skip(block.page, example)}")


def test_every_entry_of_not_run_names_an_example():
    examples = [(block.page, example) for block in BLOCKS for example in examples_in(block)]
    unused = [
        (page, piece)
        for page, pieces in NOT_RUN.items()
        for piece in pieces
        if not any(where == page and piece in example for where, example in examples)
    ]
    assert not unused


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sh", "pip install foveate"),
        ("sh", "foveate info seg.onnx\ndocker ps"),
        ("sh", "foveate watch seg.onnx rtsp://cam/stream"),
        ("sh", "foveate serve seg.onnx --port 80"),
        ("sh", "curl http://gpu-box/"),
        ("python", 'foveate.load("triton://gpu-box:8000/parts")'),
    ],
)
def test_an_example_that_is_neither_run_nor_named_fails(language, code):
    block = Block("docs/new.md", 1, language, code)
    assert examples_to_run(block)
    with pytest.raises(AssertionError, match="Name it in"):
        require_runnable(block)


def test_the_readme_s_config_counts_crossings(here, run):
    [command] = [it for block in blocks_of("README.md") for it in commands_in(block.code) if "count.yaml" in it]
    output = run(*shlex.split(command)[1:]).output
    assert re.search(r"street: ended, 20 frames; middle: [1-9]\d* forward, 0 backward\.", output)
    assert '"event":"cross"' in Path("events.jsonl").read_text().replace(" ", "")


def test_the_ported_script_counts_and_saves_every_second_frame(here):
    [code] = [block.code for block in blocks_of("docs/migrating.md") if "Counter(" in block.code]
    variables = {}
    exec(code, variables)

    totals = variables["counter"].totals["gate"]  # everything in the clip slides to the right
    assert sum(totals["forward"].values()) > 0
    assert sum(totals["backward"].values()) == 0
    assert {int(path.stem) for path in Path("found").glob("*.txt") if path.read_text()} == set(range(0, 20, 2))
    with av.open("traffic.mp4") as source, av.open("counted.mp4") as saved:
        times = [frame.time for frame in source.decode(video=0)]
        assert [frame.time for frame in saved.decode(video=0)] == pytest.approx(times[::2], abs=0.001)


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
