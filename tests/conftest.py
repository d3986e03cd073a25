import os
from functools import cache
from pathlib import Path

import onnx
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import foveate
from foveate.cli.main import main
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene
from foveate.spec import SPEC_KEY
from support.clock import Clock
from support.needs import needs_torch, unavailable
from support.once import digest_of, made_once

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", NNCF_CI="1")

settings.register_profile(
    "foveate", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow], print_blob=True
)
settings.load_profile("foveate")


@pytest.fixture(scope="session", autouse=True)
def _devices():
    """Outside gpu/, the tests are of the CPU path, on any machine. Which backend wins a trial would depend on that."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", FOVEATE_CPU_BACKEND="onnxruntime")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["FOVEATE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def assets():
    """The folder of real weights and data that docs/development.md describes."""
    folder = os.environ.get("FOVEATE_ASSETS")
    if not folder or not Path(folder, "weights").is_dir():
        unavailable("FOVEATE_ASSETS doesn't name a folder of real weights and data")
    return Path(folder)


@pytest.fixture(scope="session")
def coco(assets):
    photos = sorted((assets / "data" / "coco").rglob("*.jpg"))
    assert len(photos) == 300
    return photos


@pytest.fixture(scope="session")
def model_store(tmp_path_factory):
    """Where this run keeps the models that it has made. .ci/run names one folder for all of its lanes."""
    if shared := os.environ.get("FOVEATE_TEST_MODELS"):
        return Path(shared)
    own = tmp_path_factory.getbasetemp()
    store = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "model-store"
    store.mkdir(exist_ok=True)
    return store


@pytest.fixture(scope="session")
def exported(tmp_path_factory, model_store):
    """exported(checkpoint, **options) -> the path of its export, which is made once."""
    needs_torch()

    @cache
    def export(checkpoint, **options):
        def make(path):
            from foveate_export import export_checkpoint

            export_checkpoint(checkpoint, path, **options)

        given = sorted((name, value) for name, value in options.items() if value is not None)
        path = tmp_path_factory.mktemp("export") / f"{checkpoint.stem}.onnx"
        return made_once(model_store, path, make, checkpoint.name, digest_of(checkpoint), given)

    return export


@pytest.fixture(scope="session")
def untrained(tmp_path_factory, model_store):
    """untrained("yolo11n-seg", ...) -> the path of a checkpoint with lively random weights, which is made once."""
    needs_torch()

    @cache
    def build(architecture, **options):
        def make(path):
            from support.untrained import save_checkpoint

            save_checkpoint(path, architecture, **options)

        path = tmp_path_factory.mktemp("untrained") / f"{architecture}.pt"
        return made_once(model_store, path, make, sorted(options.items()))

    return build


@pytest.fixture(scope="session")
def bundled():
    return foveate.load(bundled_model())


@pytest.fixture(scope="session")
def belt():
    """A picture in which the bundled model finds parts of every class."""
    image = scene(1, (540, 960)).image
    image.flags.writeable = False
    return image


@pytest.fixture
def clock(tmp_path_factory):
    """A clock to move: `clock.install(monkeypatch.setattr)` for this process, or `clock.prelude` for another."""
    return Clock(tmp_path_factory.mktemp("clock") / "jumps")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """run(*arguments, status=0) runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def renamed(tmp_path):
    """renamed(old, new, ...) -> the bundled model, with that text replaced in its spec."""

    def save(*pairs):
        model = onnx.load(bundled_model())
        [entry] = [entry for entry in model.metadata_props if entry.key == SPEC_KEY]
        for old, new in zip(pairs[::2], pairs[1::2], strict=True):
            assert old in entry.value
            entry.value = entry.value.replace(old, new)
        onnx.save(model, path := tmp_path / "renamed.onnx")
        return path

    return save
