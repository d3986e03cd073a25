"""Memory, a cold start, and the size of a plain install."""

import re
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np

from benchmarks.report import Verdicts, show_table
from benchmarks.workspace import RECTANGLE, Workspace
from foveate.cache import cache_folder
from foveate.graph.cached import PLANS

_MODEL, _RUNS = "yolo26n-seg", 3
_OURS = "import foveate; foveate.load({model!r}, device='cpu')({photo!r})"
_THEIRS = (
    "from ultralytics import YOLO; "
    "YOLO({model!r}, task='segment')({photo!r}, retina_masks=True, device='cpu', verbose=False)"
)
# The clock stops here, at the first result, and not when the process has finished tidying up.
_REPORT = "; import time; print('at', time.time(), open('/proc/self/status').read())"


def run(workspace: Workspace, verdicts: Verdicts) -> None:
    photo = str(workspace.photos()[0])
    setups = {
        "foveate": (_OURS, workspace.our_export(_MODEL)),
        "Ultralytics, PyTorch": (_THEIRS, workspace.checkpoint(_MODEL)),
        "Ultralytics, rectangular ONNX": (_THEIRS, workspace.stock_export(_MODEL, RECTANGLE)),
    }
    programs = [program.format(model=str(model), photo=photo) for program, model in setups.values()]
    shutil.rmtree(cache_folder(PLANS), ignore_errors=True)
    runs = [[_start(program) for program in programs] for _ in range(1 + _RUNS)]
    seconds, megabytes = np.median(runs[1:], axis=0).T  # the first round warms every cache
    rows = [[name, f"{wait:.2f}", f"{peak:.0f}"] for name, wait, peak in zip(setups, seconds, megabytes, strict=True)]
    rows.insert(1, ["foveate, empty cache", f"{runs[0][0][0]:.2f}", f"{runs[0][0][1]:.0f}"])
    show_table("Process start to first result, YOLO26n-seg", ["Set-up", "Seconds", "Peak memory, MB"], rows)
    verdicts.at_least("Memory, against its leanest", megabytes[1:].min() / megabytes[0], 3)
    verdicts.under("Plain install", _installed_megabytes(workspace.folder / "plain"), 600, "MB")


def _start(program: str) -> tuple[float, float]:
    """Seconds to the first result, and the peak of resident megabytes."""
    began = time.time()
    output = subprocess.run([sys.executable, "-c", program + _REPORT], check=True, capture_output=True, text=True)
    [(finished, kibibytes)] = re.findall(r"(?ms)^at (\S+) .*VmHWM:\s+(\d+)", output.stdout)
    return float(finished) - began, int(kibibytes) * 1024 / 1e6


def _installed_megabytes(folder: Path) -> float:
    """The whole virtual environment, pip and compiled files included."""
    venv.create(folder, with_pip=True, symlinks=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", Path(__file__).parents[1]], check=True)
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6
