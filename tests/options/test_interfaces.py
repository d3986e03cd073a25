"""Every declared option reaches Python, the command line, a config file, a Triton repository and, if allowed, HTTP."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import click
import pytest

import foveate
from foveate.cli.shared import bit_depth_option, model_options
from foveate.demo.bundled import bundled_model
from foveate.load_options import LOAD_OPTIONS, checked_load_options
from foveate.options import OVERRIDES, Options
from foveate.serve.schema import Choices
from foveate.triton.repository import add_version, read_version
from foveate.watch.config_file import read_config

# Each option on the command line, in YAML, and the value that `load` or the model then works with.
SAMPLES = {
    "conf": ("--conf 0.4", "0.4", 0.4),
    "class_conf": ("--class-conf bolt=0.6", "{bolt: 0.6}", ((2, 0.6),)),
    "iou": ("--iou 0.3", "0.3", 0.3),
    "classes": ("--classes bolt,1", "bolt, 1", (1, 2)),
    "max_det": ("--max-det 7", "7", 7),
    "max_nms": ("--max-nms 99", "99", 99),
    "multi_label": ("--multi-label", "true", True),
    "agnostic": ("--agnostic", "true", True),
    "merge": ("--merge", "true", True),
    "redundant": ("--no-redundant", "false", False),
    "mask_recipe": ("--mask-recipe yolov5", "yolov5", "yolov5"),
    "resize": ("--resize letterbox", "letterbox", "letterbox"),
    "imgsz": ("--imgsz 320x192", "320x192", (192, 320)),
    "tile": ("--tile 640", "640", 640),
    "device": ("--device cuda:1", "cuda:1", "cuda:1"),
    "precision": ("--precision fp16", "fp16", "fp16"),
    "frame_size": ("--frame-size 64x48 --frame-size 32", "[64x48, 32]", ((48, 64), (32, 32))),
    "batch": ("--batch 2", "2", 2),
    "backend": ("--backend openvino", "openvino", "openvino"),
    "spec": ("--spec spec.onnx", "spec.onnx", "spec.onnx"),
    "threads": ("--threads 3", "3", 3),
    "bit_depth": ("--bit-depth 12", None, 12),  # a config is for video, which has no use for it
}


@pytest.fixture
def value_in_use(bundled):
    def value(name, keywords):
        checked = checked_load_options(keywords)[name]
        if name in OVERRIDES:
            return getattr(bundled.options.updated({name: checked}, bundled.spec), name)
        return Path(checked).name if name == "spec" else checked

    return value


def from_command_line(arguments):
    command = click.command()(bit_depth_option(model_options(lambda **keywords: keywords)))
    return command.main(arguments.split(), standalone_mode=False)


def test_every_option_has_a_sample_and_every_override_a_value():
    assert SAMPLES.keys() == LOAD_OPTIONS.keys()
    assert {field.name for field in dataclasses.fields(Options)} == OVERRIDES.keys()


def test_an_empty_command_line_gives_pythons_defaults():
    assert checked_load_options(from_command_line("")) == checked_load_options({}) | {"frame_size": ()}


@pytest.mark.parametrize("name", SAMPLES)
def test_an_option_reaches_load_from_the_command_line_and_through_a_triton_repository(name, value_in_use, tmp_path):
    arguments, _, expected = SAMPLES[name]
    keywords = from_command_line(arguments)
    assert value_in_use(name, keywords) == expected
    if name == "spec":
        keywords["spec"] = str(bundled_model())
    _, stored = read_version(add_version(tmp_path, "belt", bundled_model(), keywords))
    assert value_in_use(name, stored) == expected


@pytest.mark.parametrize("name", [name for name, (_, text, _) in SAMPLES.items() if text])
def test_an_option_reaches_load_from_a_config(name, value_in_use, tmp_path):
    _, text, expected = SAMPLES[name]
    path = tmp_path / "site.yaml"
    path.write_text(f"model:\n  path: m.onnx\n  {name}: {text}\ncameras: {{door: 0}}\n")
    keywords = read_config(path).model.keywords()
    assert list(keywords) == [name]
    assert value_in_use(name, keywords) == expected


def test_a_request_sets_only_the_options_that_are_open_to_it(bundled):
    query = {"conf": "0.4", "iou": "0.3", "classes": ["bolt,1"], "max_det": "7", "agnostic": "true", "bit_depth": "12"}
    choices = Choices.model_validate(query)
    in_use = vars(choices.applied_to(bundled)) | {"bit_depth": choices.bit_depth}
    for name, (_, text, expected) in SAMPLES.items():
        if name in query:
            assert in_use[name] == expected
        else:
            with pytest.raises(ValueError, match="extra_forbidden"):
                Choices.model_validate({name: text})


def test_load_lists_its_options_when_given_another():
    with pytest.raises(foveate.OptionError, match=r"no option 'devise'.*conf, .*device, "):
        foveate.load(bundled_model(), devise="cpu")


def test_the_declarations_need_no_library_of_any_interface():
    program = "import sys, foveate; assert not {'click', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
