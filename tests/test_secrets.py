"""An address in the wrong place shows its password nowhere, and names no new file."""

import traceback
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import foveate
from foveate.cli.main import main
from foveate.demo.bundled import bundled_model
from support.cameras import numbered, web_camera
from support.watching import write_config, write_stream

MODEL = str(bundled_model())
ADDRESSES = [
    "rtsp://me:hunter2 it's@127.0.0.1:1/live",
    "https://127.0.0.1:1/hunter2hunter2hunter2/model.onnx",
    "me:hunter2@127.0.0.1/live",
    "triton://me:hunter2@127.0.0.1:1/model",
]


def assert_silent(arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code, arguments
    assert "hunter2" not in result.output + str(list(Path().rglob("*"))), arguments


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize("name", main.list_commands(None))
def test_no_argument_of_any_command_echoes_one(tmp_path, monkeypatch, name, address):
    monkeypatch.chdir(tmp_path)
    command = main.get_command(None, name)
    places = [MODEL for parameter in command.params if isinstance(parameter, click.Argument)]
    for place in range(len(places) + 1):
        if not (name == "watch" and place and "://" in address):  # there it belongs
            assert_silent([name, *places[:place], address, *places[place + 1 :]])
    for option in command.params:
        if isinstance(option, click.Option) and not option.is_flag and option.name != "token":
            assert_silent([name, *places, f"{option.opts[0]}={address}"])
    assert_silent([name, *places, f"--absent={address}"])
    assert_silent([address, name])


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize(
    "call",
    [
        lambda model, address: model(address),
        lambda model, address: model([address]),
        lambda model, address: model(numbered(0)).plot(address),
        lambda model, address: next(model.stream([address])),
        lambda model, address: next(model.stream(address)),
        lambda model, address: foveate.load(address),
        lambda model, address: foveate.load(address, spec=MODEL),
        lambda model, address: foveate.load(MODEL, spec=address),
        lambda model, address: foveate.build(address, "a.engine"),
        lambda model, address: foveate.build(MODEL, address),
        lambda model, address: foveate.evaluate(MODEL, address),
        lambda model, address: foveate.evaluate(address, "."),
        lambda model, address: foveate.compare(MODEL, address, [numbered(0)]),
        lambda model, address: foveate.compare(MODEL, MODEL, address),
        lambda model, address: foveate.quantize(address, "a.onnx", "."),
        lambda model, address: foveate.quantize(MODEL, address, address),
    ],
)
def test_no_function_echoes_one(tmp_path, monkeypatch, caplog, bundled, call, address, kind):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(foveate.FoveateError) as caught:
        call(bundled, kind(address))
    assert "hunter2" not in "".join([*traceback.format_exception(caught.value), caplog.text, repr(caught.value)])


@pytest.mark.parametrize("value", ["me:hunter2@cam/live", "cam/live/hunter2", "rtsp:/me:hunter2@cam"])
def test_a_mistyped_address_in_a_variable_is_not_echoed(tmp_path, monkeypatch, value):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAMERA", value)
    assert_silent(["watch", MODEL, "${CAMERA}"])
    with pytest.raises(foveate.InputError) as caught:
        next(foveate.load(MODEL).stream("${CAMERA}"))
    assert "hunter2" not in str(caught.value)


def test_the_path_of_an_address_in_a_variable_reaches_no_output(run, tmp_path, monkeypatch):
    content = write_stream(tmp_path / "clip.ts", [numbered(0)] * 30).read_bytes()
    with web_camera(lambda path: content if path == "/live/hunter2" else None) as port:
        monkeypatch.setenv("CAMERA", f"http://127.0.0.1:{port}/live/hunter2")
        log = run("watch", "--config", write_config(tmp_path, {"door": "${CAMERA}"}), "--duration", 3).output
    for text in (log, Path("out.jsonl").read_text(), Path("status.json").read_text()):
        assert (f"127.0.0.1:{port}/..." in text, "hunter2" in text) == (True, False)
