"""Nothing leaves the box. Commands run under strace, in a network namespace with no interface that is up."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from foveate.demo.bundled import bundled_model
from support.clips import write_clip
from support.datasets import write_data_set
from support.needs import unavailable

ISOLATED = "unshare", "--net", "--map-root-user"
TRACED = "strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg"
# One process for all of a test's commands, since starting takes most of the time. It waits for late senders.
PROGRAM = """
import sys, time
from foveate.cli.main import main
for command in sys.argv[1:]:
    main(command.split(), standalone_mode=False)
time.sleep(1)
"""


@pytest.fixture
def attempts(tmp_path, belt):
    """attempts(*arguments) runs Python on them, and returns each traced call that names a network address."""
    if not all(map(shutil.which, ("strace", "unshare"))) or subprocess.run([*ISOLATED, *TRACED, "true"]).returncode:
        unavailable("strace and unshare are not installed, or may not be used")
    write_data_set(tmp_path / "data", 2)
    write_clip(tmp_path / "clip.mp4", [belt[:96, :96].copy()] * 3)
    shutil.copy(bundled_model(), tmp_path / "model.onnx")
    (tmp_path / "home").mkdir()
    # A new user's: no variable or settings file turns any library's telemetry off, or says that this is a test.
    environment = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "PYTHON"))}
    environment |= {"HOME": str(tmp_path / "home"), "CUDA_VISIBLE_DEVICES": ""}

    def trace(*arguments):
        command = *ISOLATED, *TRACED, "--output=trace.txt", sys.executable, "-c", *arguments
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        # A name may also be looked up through a local resolver's socket.
        return re.findall(r".*(?:AF_INET|/systemd/resolve).*", (tmp_path / "trace.txt").read_text())

    return trace


def test_the_trace_sees_a_connection_from_a_thread_of_a_child_process(attempts):
    child = (
        "import socket, threading as t; t.Thread(target=socket.socket().connect_ex, args=[('127.0.0.1', 9)]).start()"
    )
    [attempt] = attempts("import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])", child)
    assert "127.0.0.1" in attempt
    assert "ENETUNREACH" in attempt  # not even the loopback is up


def test_running_a_model_makes_no_connection(attempts, tmp_path):
    if not find_spec("openvino"):
        unavailable("OpenVINO is not installed")
    commands = [
        "predict model.onnx data clip.mp4 --save out --json found.jsonl --backend onnxruntime",
        "predict model.onnx data --backend openvino",
        "val model.onnx data --report report",
        "watch model.onnx clip.mp4 --json watched.jsonl --save video",
    ]
    assert attempts(PROGRAM, *(f"{command} --imgsz 96 --device cpu" for command in commands)) == []
    assert (tmp_path / "watched.jsonl").read_text().count("\n") == 3


def test_exporting_makes_no_connection(attempts, tmp_path, untrained):
    shutil.copy(untrained("yolov8n-cls"), tmp_path / "best.pt")
    assert attempts(PROGRAM, "export best.pt") == []
    assert (tmp_path / "best.onnx").exists()
