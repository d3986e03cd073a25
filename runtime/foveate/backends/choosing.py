"""Settling the device, the backend and the precision, from the table of backends."""

import ctypes
import logging
import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from foveate.backends import CpuTarget, GpuTarget
from foveate.backends.cores import usable_cores
from foveate.backends.table import CPU_BACKENDS, GPU_BACKENDS, PRECISIONS, backend_choices, matching
from foveate.errors import DeviceError, OptionError
from foveate.options import one_of, positive_int

if TYPE_CHECKING:
    from foveate.cuda.driver import Gpu

log = logging.getLogger(__name__)


def choose_target(
    device: str = "auto", backend: str = "auto", precision: str = "auto", threads: int | None = None
) -> CpuTarget | GpuTarget:
    """Return the device to run on. An explicit choice that can't be met is an error, never a quiet fallback.

    On a CPU the backend may stay at "auto", for a trial with the model to settle.
    """
    if device == "auto":  # a GPU image sets this, so that it can never quietly run on the CPU
        device = os.environ.get("FOVEATE_DEVICE") or device
    cpu = cpu_target(threads)
    if needs_gpu(device, backend, precision):
        return gpu_target(int(device.partition(":")[2] or 0), backend, precision)
    if device == "auto" and matching(GPU_BACKENDS, backend, precision) and has_nvidia_driver():
        try:
            return gpu_target(0, backend, precision)
        except DeviceError as error:
            log.warning("Running on the CPU, because the GPU can't be used. %s", error)
    if len(matching(CPU_BACKENDS, backend, precision)) > 1:
        backend = os.environ.get("FOVEATE_CPU_BACKEND") or backend
        one_of("FOVEATE_CPU_BACKEND", backend, ["auto", *CPU_BACKENDS])
    return replace(cpu, backend=backend, precision=precision)


def checked_device(name: str, device: object) -> object:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
        raise OptionError(f"{name} must be auto, cpu, cuda or cuda:N, not {device!r}.")
    return device


def needs_gpu(device: str, backend: str, precision: str) -> bool:
    """Return whether only a GPU meets these choices. It is an error if no machine could."""
    checked_device("device", device)
    one_of("backend", backend, backend_choices())
    one_of("precision", precision, PRECISIONS)
    known_to_cpus = backend in ("auto", *CPU_BACKENDS) and matching(CPU_BACKENDS, precision=precision)
    needed = device.startswith("cuda") or not known_to_cpus
    if device == "cpu" and needed:
        raise DeviceError("TensorRT, .engine files and FP16 need a GPU. Leave them out, or leave the device at auto.")
    if not matching(GPU_BACKENDS if needed else CPU_BACKENDS, backend, precision):
        offers = [
            f"{name} on {place} has {', '.join(entry.precisions)}"
            for place, table in (("the CPU", CPU_BACKENDS), ("a GPU", GPU_BACKENDS))
            for name, entry in table.items()
        ]
        raise DeviceError(
            f"The device {device}, the backend {backend} and the precision {precision} don't go together: "
            f"{'; '.join(offers)}. Choose one of the three, and leave the others at auto."
        )
    return needed


def require_precision(asked: str, quantised: bool) -> None:
    """Refuse a precision that the file can't run in. A file with Q/DQ nodes runs as INT8, and no other can."""
    if asked != "auto" and (asked == "int8") != quantised:
        has = "is quantised, and runs as INT8" if quantised else "has no Q/DQ nodes, which `foveate quantize` adds"
        raise OptionError(f"The precision {asked} doesn't suit this model: it {has}. Leave it at auto.")


def cpu_target(threads: int | None = None) -> CpuTarget:
    """Return the default backend on that many threads, or on all the cores that this process may use."""
    return CpuTarget(usable_cores() if threads is None else positive_int("threads", threads))


def cpu_candidates(asked: CpuTarget, quantised: bool) -> list[CpuTarget]:
    """Return each way that a model may run here, with nothing left at "auto", in the table's order."""
    require_precision(asked.precision, quantised)
    precision = asked.precision
    if precision == "auto":
        precision = "int8" if quantised else "fp32"
    names = matching(CPU_BACKENDS, asked.backend, precision)
    if not names:
        titles = " or ".join(CPU_BACKENDS[name].title for name in matching(CPU_BACKENDS, precision=precision))
        raise OptionError(
            f"An {precision.upper()} model runs on {titles}, where its accuracy was checked. Leave the backend."
        )
    # With none installed, the first stays, and says how to install it.
    installed = [name for name in names if CPU_BACKENDS[name].library_file()] or names[:1]
    targets = [replace(asked, backend=name, precision=precision) for name in installed]
    available = [target for target in targets if target.library.available(precision)]
    return available or [CpuTarget(asked.threads, precision="fp32")]


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def usable_gpu(ordinal: int) -> "Gpu":
    """Open a GPU, or raise DeviceError with the piece that is missing."""
    if not has_nvidia_driver():
        raise DeviceError(
            "There is no NVIDIA driver here (libcuda.so.1 doesn't load). Install it, or start the container with "
            "`--gpus all` or `--runtime nvidia`."
        )
    try:
        from foveate.cuda.driver import open_gpu
    except ImportError as error:
        raise DeviceError(
            f"cuda-bindings doesn't load ({error}). In foveate's folder: pip install '.[cuda]'"
        ) from error
    return open_gpu(ordinal)


def gpu_target(ordinal: int, backend: str, precision: str) -> GpuTarget:
    """Return the first backend that meets the choices and starts on that GPU."""
    gpu = usable_gpu(ordinal)
    from foveate.cuda.compiler import nvrtc_version

    if int(nvrtc_version().partition(".")[0]) > int(gpu.cuda_version.partition(".")[0]):
        raise DeviceError(
            f"NVRTC {nvrtc_version()} is too new for this driver, which is for CUDA {gpu.cuda_version}. "
            "Update the driver, or install the CUDA 12 packages that docs/gpu.md names."
        )
    problems = []
    for name in matching(GPU_BACKENDS, backend, precision):
        try:
            return GpuTarget(gpu, name, GPU_BACKENDS[name].create(gpu), precision)
        except DeviceError as error:
            problems.append(str(error))
    raise DeviceError("\nOr else: ".join(problems))
