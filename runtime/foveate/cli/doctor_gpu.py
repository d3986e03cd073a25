"""The GPU's part of foveate doctor."""

import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from foveate.backends.choosing import gpu_target, has_nvidia_driver, usable_gpu
from foveate.backends.table import GPU_BACKENDS
from foveate.errors import DeviceError

ROOT = Path("/")

_JETPACKS = {"35": 5, "36": 6, "38": 7, "39": 7}  # by the L4T release

Field = tuple[str, str]


def gpu_fields(problems: list[str]) -> Iterator[Field]:
    """Yield lines for the report. Whatever keeps a GPU that is here from being used goes into `problems`."""
    jetson = list(_jetson(problems))
    yield from jetson
    if not jetson and not has_nvidia_driver():
        yield "GPU", "none: there is no NVIDIA driver"
        return
    try:
        yield from _cuda(problems)
    except DeviceError as error:
        problems.append(str(error))
        yield "CUDA", "can't be used"


def _cuda(problems: list[str]) -> Iterator[Field]:
    gpu = usable_gpu(0)
    from foveate.cuda.compiler import Kernels, nvrtc_version

    shared = ", shared with the host" if gpu.integrated else ""
    memory = f"{gpu.memory / 2**30:.0f} GiB{shared}"
    yield "GPU", f"{gpu.name} ({gpu.architecture}, {gpu.processors} multiprocessors, {memory})"
    release = re.search(r"\b\d+\.\d+(\.\d+)?\b", _read("proc/driver/nvidia/version"))
    yield "driver", f"{release[0] if release else 'unknown release'}, for CUDA up to {gpu.cuda_version}"
    with gpu.current():
        Kernels(gpu)
    yield "NVRTC", f"{nvrtc_version()}: the kernels compile and load"
    reasons = []
    for backend in GPU_BACKENDS:
        try:
            yield backend, f"{gpu_target(0, backend, 'auto').engines.version}, on the GPU"
        except DeviceError as error:
            reasons.append(str(error))
            yield backend, "not on the GPU"
    if len(reasons) == len(GPU_BACKENDS):
        problems.append("No backend can use the GPU. " + "\nOr else: ".join(reasons))


def _jetson(problems: list[str]) -> Iterator[Field]:
    release = re.match(r"# R(\d+) \(release\), REVISION: ([\d.]+)", _read("etc/nv_tegra_release"))
    if not release:
        return
    jetpack = _JETPACKS.get(release[1])
    yield "JetPack", f"{jetpack or 'unknown'} (L4T {release[1]}.{release[2]})"
    if int(release[1]) < 36:
        problems.append("foveate needs JetPack 6 or 7. Flash a newer one.")
    if int(np.__version__.partition(".")[0]) >= 2:
        problems.append("JetPack's OpenCV is built for numpy 1:\n  pip install 'numpy<2'")
    if "site-packages" in cv2.__file__:
        problems.append("pip's OpenCV hides JetPack's:\n  pip uninstall -y opencv-python-headless opencv-python")

    modes = dict(re.findall(r"(?m)^< POWER_MODEL ID=(\d+) NAME=(\S+) >", _read("etc/nvpmodel.conf")))
    if current := re.search(r"pmode:0*(\d+)", _read("var/lib/nvpmodel/status")):
        name = modes.get(current[1], f"number {current[1]}")
        fastest = next((number for number, other in modes.items() if other.startswith("MAXN")), current[1])
        yield "power mode", name if fastest == current[1] else f"{name}. For full speed: sudo nvpmodel -m {fastest}"


def _read(name: str) -> str:
    """Return a system file's text, or nothing if it can't be read."""
    try:
        return (ROOT / name).read_text(errors="replace")
    except OSError:
        return ""
