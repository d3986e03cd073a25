"""These tests have a process of their own, on the fake driver or, with FOVEATE_TEST_GPU=real, on a real GPU.

Those in offline/ need the fake driver, or the packages that fetch.sh gathers. Those in real/ need a GPU.
"""

import os
import sys
from pathlib import Path

import pytest

import foveate
from foveate.backends.choosing import usable_gpu
from gpu.stand_ins import REAL_GPU, driver, stand_in_tensorrt
from gpu.support import CONVEYOR, SMALL


@pytest.fixture(scope="session", autouse=True)
def _devices(tmp_path_factory):
    if not REAL_GPU:
        driver.install(tmp_path_factory.mktemp("driver"))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])  # for child processes


@pytest.fixture(scope="session")
def gpu(_devices):
    return usable_gpu(0)


@pytest.fixture(scope="session")
def load_on_gpu(_devices):
    """`foveate.load` with TensorRT where a real GPU has it, and with the stand-in anywhere else."""
    try:
        import tensorrt
    except ImportError:
        tensorrt = None
    tensorrt = tensorrt if tensorrt and REAL_GPU else stand_in_tensorrt()

    def load(path=CONVEYOR, **settings):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "tensorrt", tensorrt)
            return foveate.load(path, **{"device": "cuda", "backend": "tensorrt", "precision": "fp32", **settings})

    return load


@pytest.fixture
def trt(monkeypatch, tmp_path):
    """A new stand-in for TensorRT, and an empty cache."""
    monkeypatch.setenv("FOVEATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in := stand_in_tensorrt())
    return stand_in


@pytest.fixture(scope="session")
def on_cpu():
    return foveate.load(CONVEYOR, device="cpu", imgsz=SMALL)


@pytest.fixture(scope="session")
def on_gpu(load_on_gpu):
    return load_on_gpu(imgsz=SMALL)
