"""Settling the device, the backend and the precision."""

import ctypes
import logging
import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from foveate.backends import CpuTarget, GpuTarget
from foveate.backends.cores import usable_cores
from foveate.errors import DeviceError, OptionError
from foveate.options import one_of, positive_int

if TYPE_CHECKING:
    from foveate.backends.engine import GpuBackend
    from foveate.cuda.driver import Gpu

BACKENDS = ("auto", "onnxruntime", "openvino", "tensorrt")
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")

log = logging.getLogger(__name__)


def choose_target(
    device: str = "auto", backend: str = "auto", precision: str = "auto", threads: int | None = None
) -> CpuTarget | GpuTarget:
    """Settle each "auto". An explicit choice that can't be met is an error, never a quiet fallback."""
    if device == "auto":  # a GPU image sets this, so that it can never quietly run on the CPU
        device = os.environ.get("FOVEATE_DEVICE") or device
    on_gpu, cpu = needs_gpu(device, backend, precision), cpu_target(threads)
    if on_gpu:
        return gpu_target(int(device.partition(":")[2] or 0), backend, precision)
    if device == "auto" and not _needs_openvino(backend, precision) and has_nvidia_driver():
        try:
            return gpu_target(0, backend, precision)
        except DeviceError as error:
            log.warning("Running on the CPU, because the GPU can't be used. %s", error)
    return replace(cpu, backend=_cpu_backend(backend, precision), precision=precision)


def _needs_openvino(backend: str, precision: str) -> bool:
    return backend == "openvino" or precision == "bf16"


def _cpu_backend(backend: str, precision: str) -> str:
    """Still "auto" if that is left to a trial with the model."""
    if precision == "bf16":
        from foveate.backends.openvino import has_bf16

        if not has_bf16():
            raise DeviceError("This CPU has no BF16 instructions. Leave the precision at auto.")
        return "openvino"
    if backend == "auto":
        backend = os.environ.get("FOVEATE_CPU_BACKEND") or backend
        one_of("FOVEATE_CPU_BACKEND", backend, ("auto", "onnxruntime", "openvino"))
    return backend


def needs_gpu(device: str, backend: str, precision: str) -> bool:
    """Whether only a GPU meets these choices. It is an error if no machine could."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
        raise OptionError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}.")
    one_of("backend", backend, BACKENDS)
    one_of("precision", precision, PRECISIONS)
    needed = device.startswith("cuda") or backend == "tensorrt" or precision == "fp16"
    if device == "cpu" and needed:
        raise DeviceError("TensorRT, .engine files and FP16 need a GPU. Leave them out, or leave the device at auto.")
    if _needs_openvino(backend, precision) and (needed or backend == "onnxruntime"):
        raise DeviceError(
            f"The device {device}, the backend {backend} and the precision {precision} don't go together: BF16 needs "
            "OpenVINO, which runs on the CPU and has no FP16. Leave the others at auto."
        )
    return needed


def require_precision(asked: str, quantised: bool) -> None:
    """A file with Q/DQ nodes runs as INT8, and no other can."""
    if asked != "auto" and (asked == "int8") != quantised:
        has = "is quantised, and runs as INT8" if quantised else "has no Q/DQ nodes, which `foveate quantize` adds"
        raise OptionError(f"The precision {asked} doesn't suit this model: it {has}. Leave it at auto.")


def cpu_target(threads: int | None = None) -> CpuTarget:
    return CpuTarget(usable_cores() if threads is None else positive_int("threads", threads))


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def usable_gpu(ordinal: int) -> "Gpu":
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
    gpu = usable_gpu(ordinal)
    from foveate.cuda.compiler import nvrtc_version

    if int(nvrtc_version().partition(".")[0]) > int(gpu.cuda_version.partition(".")[0]):
        raise DeviceError(
            f"NVRTC {nvrtc_version()} is too new for this driver, which is for CUDA {gpu.cuda_version}. "
            "Update the driver, or install the CUDA 12 packages that docs/gpu.md names."
        )
    problems = []
    for name in ("tensorrt", "onnxruntime") if backend == "auto" else (backend,):
        try:
            return GpuTarget(gpu, name, _gpu_backend(name, gpu), precision)
        except DeviceError as error:
            problems.append(str(error))
    raise DeviceError("\nOr else: ".join(problems))


def _gpu_backend(name: str, gpu: "Gpu") -> "GpuBackend":
    if name == "tensorrt":
        from foveate.backends.tensorrt import TensorRt

        return TensorRt(gpu)
    from foveate.backends.onnxruntime_cuda import OnnxRuntimeCuda

    return OnnxRuntimeCuda(gpu)
