"""foveate doctor"""

import os
import platform
from collections.abc import Iterator

import click
import cv2
import numpy as np

from foveate.backends import CpuTarget
from foveate.backends.choosing import choose_target
from foveate.backends.table import CPU_BACKENDS
from foveate.cache import cache_folder, usable_folder
from foveate.cli.doctor_gpu import gpu_fields
from foveate.cli.shared import show_fields
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene
from foveate.graph.cached import PLANS
from foveate.loading import load
from foveate.results import Detections
from foveate.sources.local import has_gstreamer
from foveate.version import __version__

# Each group installs into one folder, so its members overwrite each other, and removing one breaks the rest.
_CLASHING = (
    ("onnxruntime-gpu", "onnxruntime"),
    ("opencv-contrib-python", "opencv-python", "opencv-contrib-python-headless", "opencv-python-headless"),
    ("tensorrt-cu13", "tensorrt-cu12", "tensorrt-cu11"),
)
_CODECS = {"h264": "read H.264", "hevc": "read H.265", "libx264": "write H.264"}


@click.command()
def doctor() -> None:
    """Say what this machine can do, and how to fix what it can't."""
    problems = list(_clashes())
    # Some of these add to `problems` as they look.
    show_fields(
        [
            ("foveate", f"{__version__} on Python {platform.python_version()}, {platform.platform(terse=True)}"),
            ("libraries", _libraries()),
            *gpu_fields(problems),
            ("runs on", _runs_on()),
            ("video", _video(problems)),
            ("MQTT", _installed("paho-mqtt") or "not installed. In foveate's folder: pip install '.[serve]'"),
            ("export", _export()),
            ("cache", _cache()),
            ("self-test", _self_test(problems)),
        ]
    )
    for problem in problems:
        click.echo(f"\nProblem: {problem}")
    if problems:
        raise click.exceptions.Exit(1)


def _installed(*packages: str) -> str:
    """Return the names and versions of those packages that are installed, with commas between."""
    from importlib import metadata  # slow to import

    found = {name: next(iter(metadata.distributions(name=name)), None) for name in packages}
    return ", ".join(f"{name} {package.version}" for name, package in found.items() if package)


def _libraries() -> str:
    backends = [entry.package for entry in CPU_BACKENDS.values()]
    others = _installed("onnx", "onnxruntime-gpu", *backends, "av")
    return f"numpy {np.__version__}, OpenCV {cv2.__version__}, {others}"


def _runs_on() -> str:
    target = choose_target()
    return f"cpu ({target.threads_text})" if isinstance(target, CpuTarget) else str(target)


def _clashes() -> Iterator[str]:
    """Yield a problem for each group of packages that overwrite each other here."""
    for group in _CLASHING:
        present = [name for name in group if _installed(name)]
        if len(present) > 1:
            yield (
                f"{' and '.join(present)} overwrite each other's files. Keep one:\n"
                f"  pip uninstall -y {' '.join(present)} && pip install {present[0]}"
            )


def _video(problems: list[str]) -> str:
    try:
        import av
    except ImportError as error:
        problems.append(f"PyAV doesn't load ({error}), so video can't be read or written:\n  pip install av")
        return "none"
    missing = [ability for codec, ability in _CODECS.items() if codec not in av.codecs_available]
    if missing:
        problems.append(f"This PyAV can't {' or '.join(missing)}. Use its wheel:\n  pip install --only-binary av -U av")
    nvdec = "with" if "h264_cuvid" in av.codecs_available else "without"
    gstreamer = "with" if has_gstreamer() else "without"
    abilities = ", ".join(ability for ability in _CODECS.values() if ability not in missing) or "none"
    return f"{abilities}; PyAV built {nvdec} NVDEC, OpenCV {gstreamer} GStreamer"


def _export() -> str:
    if not _installed("torch"):
        return "not installed; running models doesn't need it. In foveate's folder: pip install '.[yolo]'"
    return _installed("torch", "ultralytics-opencv-headless", "ultralytics", "yolov5", "yolo9", "timm", "transformers")


def _cache() -> str:
    folder = usable_folder(PLANS)
    if folder and os.access(folder, os.W_OK):
        return str(folder.parent)
    return f"{cache_folder(PLANS).parent} can't be written, so each start is slower. Set FOVEATE_CACHE to another."


def _self_test(problems: list[str]) -> str:
    truth = scene(1, (540, 960))
    try:
        found = load(bundled_model(), device="cpu")(truth.image)
    except Exception as error:  # a broken install can fail in any way
        problems.append(f"The bundled model doesn't run: {error}\n  Reinstall foveate in a new virtual environment.")
        return "failed"
    assert isinstance(found, Detections)
    if abs(len(found) - len(truth.xyxy)) > len(truth.xyxy) / 4:
        problems.append("The bundled model gives wrong answers here. Reinstall onnxruntime, numpy and OpenCV.")
    return f"the bundled model finds {len(found)} parts in a scene of {len(truth.xyxy)}, on the CPU"
