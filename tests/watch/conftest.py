import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from foveate.demo.conveyor import clip
from support.servers import PATIENCE, CameraServer, Process
from support.watching import Watch, write_config, write_stream

# Each frame shows the time in stripes. This model reads them, and takes a fifth of a second.
SLOW_READER = """
import time
from foveate.pipelines.host import HostPipeline
from foveate.results import Detections

def run(self, frames, options):
    time.sleep(0.2)
    shown = sum(int(level > 127) << bit for bit, level in enumerate(frames[0][8, 4::8, 0][:32]))
    with open("delays.jsonl", "a") as file:
        print([time.monotonic(), (int(100 * time.monotonic()) - shown) % 2**32 / 100], file=file)
    return [Detections([], [], [])]

HostPipeline.run = run
"""


@pytest.fixture(scope="session")
def scenes():
    return list(clip(1, 30, (180, 320)))


@pytest.fixture(scope="session")
def stream(tmp_path_factory, scenes):
    """A three-second clip of the belt, encoded as a camera would."""
    return write_stream(tmp_path_factory.mktemp("stream") / "belt.mp4", [scene.image for scene in scenes], gop=5)


@pytest.fixture
def run(run, monkeypatch):
    """In this process, a thread that lingers must fail its test, and not make the command end the whole run."""
    monkeypatch.setattr("foveate.watch.process._STRAGGLERS", PATIENCE)
    monkeypatch.setattr("os._exit", lambda status: pytest.fail("A thread was left running."))
    return run


@pytest.fixture
def server(tmp_path):
    with CameraServer(tmp_path).start() as server:
        yield server


def striped_time():
    bits = int(100 * time.monotonic()) >> np.arange(32) & 1
    return np.tile(np.repeat(255 * bits, 8).astype(np.uint8)[:, None], (16, 1, 3))


@pytest.fixture(scope="session")
def overloaded(tmp_path_factory):
    """A camera that sends 30 frames a second, to a model that manages 5."""
    folder = tmp_path_factory.mktemp("overloaded")
    with CameraServer(folder).start() as server:
        server.show(striped_time, "public/clock", fps=30)
        write_config(folder, {"clock": server.url("public/clock")})
        with Watch(folder, prelude=SLOW_READER).start() as watch:
            yield watch, server


@pytest.fixture(scope="session")
def days(tmp_path_factory):
    command = sys.executable, Path(__file__).with_name("days.py"), tmp_path_factory.mktemp("days")
    with Process(*command, stdout=subprocess.PIPE, stderr=None).start() as days:
        yield days
