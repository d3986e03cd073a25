"""F5, in the plain install that check.sh makes."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

import foveate
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene

assert find_spec("torch") is None
assert Path(foveate.__file__).is_relative_to(sys.prefix)
assert Path(foveate.__file__).with_name("cuda").joinpath("kernels", "masks.cu").is_file()

truth = scene(1, (540, 960))
found = foveate.load(bundled_model())(truth.image)
assert sorted(found.class_ids) == sorted(truth.class_ids), found
assert abs(found.masks.areas.sum() / truth.masks.sum() - 1) < 0.05

export = subprocess.run([sys.executable, "-m", "foveate", "export", "model.pt"], capture_output=True, text=True)
assert export.returncode == 1
assert "pip install '.[yolo]'" in export.stderr
print(f"The wheel works without torch: {found}")

# Measuring needs no torch either, and the report's template must be in the wheel.
Path("data").mkdir()
cv2.imwrite("data/belt.png", truth.image)
corners = truth.xyxy / ((960, 540) * 2)
np.savetxt(
    "data/belt.txt", np.c_[truth.class_ids, (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]
)
result = foveate.evaluate(bundled_model(), "data")
assert result["box"]["map50"] > 0.9, result
assert result.save_report("report").stat().st_size > 5000
assert callable(foveate.quantize)
