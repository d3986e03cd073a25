"""The table of backends: a new one needs only its class and its entry."""

import sys
import time
import types

import click
import onnxruntime
import pytest

import foveate
from foveate.backends import CpuBackend
from foveate.backends.onnxruntime import OnnxRuntimeSession
from foveate.backends.table import CPU_BACKENDS, BackendEntry
from foveate.cli.shared import model_options
from foveate.demo.bundled import bundled_model
from support.compare import assert_same

_STAMP = b"prepared by the toy"


def load(**options):
    return foveate.load(bundled_model(), imgsz=256, threads=1, **options)


@pytest.fixture
def toy(monkeypatch, tmp_path):
    """A CPU backend that foveate has never heard of, in the table as "toy"."""

    class Toy(CpuBackend):
        prepared = 0
        runs = 0
        scale = 1

        def prepare(self, graph):
            Toy.prepared += 1
            return _STAMP + graph

        def open(self, graph, target):
            assert graph.startswith(_STAMP)
            session = onnxruntime.InferenceSession(graph.removeprefix(_STAMP))
            names = [output.name for output in session.get_outputs()]

            def run(tensors):
                Toy.runs += 1
                return {name: Toy.scale * it for name, it in zip(names, session.run(names, tensors), strict=True)}

            return types.SimpleNamespace(run=run)

    monkeypatch.setitem(sys.modules, "toy_backend", types.SimpleNamespace(Toy=Toy))
    monkeypatch.setitem(CPU_BACKENDS, "toy", BackendEntry("Toy", "pytest", ("fp32",), "toy_backend.Toy"))
    monkeypatch.setenv("FOVEATE_CACHE", str(tmp_path))
    return Toy


@pytest.fixture
def slow_onnx_runtime(monkeypatch):
    """The choice is left to a trial, in which OpenVINO is not installed and ONNX Runtime is slow."""
    monkeypatch.delenv("FOVEATE_CPU_BACKEND")
    monkeypatch.setitem(CPU_BACKENDS, "openvino", CPU_BACKENDS["openvino"]._replace(package="not_installed"))
    run = OnnxRuntimeSession.run
    monkeypatch.setattr(OnnxRuntimeSession, "run", lambda *arguments: time.sleep(0.1) or run(*arguments))


def test_a_new_backend_runs_a_model_and_prepares_it_once(toy, belt):
    model = load(backend="toy")
    assert str(model.target) == "cpu (toy, fp32, 1 thread)"
    found = model(belt)
    assert len(found)
    assert toy.runs == 1
    assert_same(found, load(backend="onnxruntime")(belt), px=0.01, score=1e-4, iou=0.99)
    load(backend="toy")
    assert toy.prepared == 1


def test_the_environment_can_name_a_new_backend(toy, monkeypatch):
    monkeypatch.setenv("FOVEATE_CPU_BACKEND", "toy")
    assert load().target.backend == "toy"


def test_a_new_backend_wins_the_trial_if_it_is_faster(toy, slow_onnx_runtime):
    assert load().target.backend == "toy"
    runs = toy.runs
    assert load().target.backend == "toy"
    assert toy.runs == runs


def test_a_new_backend_loses_the_trial_if_it_is_wrong_until_it_is_mended(toy, slow_onnx_runtime, caplog):
    toy.scale = 1.02
    assert load().target.backend == "onnxruntime"
    assert "Not using Toy" in caplog.text
    toy.scale = 1
    assert load().target.backend == "toy"


@pytest.mark.parametrize("options", [{"precision": "bf16"}, {"precision": "fp16"}, {"device": "cuda"}])
def test_a_new_backend_is_held_to_its_device_and_its_precisions(toy, options):
    with pytest.raises(foveate.DeviceError, match=r"don't go together.*toy on the CPU has fp32;"):
        load(backend="toy", **options)


def test_the_commands_know_a_new_backend(toy, run):
    command = click.command()(model_options(lambda **options: options["backend"]))
    assert command.main(["--backend", "toy"], standalone_mode=False) == "toy"
    assert f"pytest {pytest.__version__}" in run("doctor").stdout  # the toy's library
