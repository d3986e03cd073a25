"""Compiling our kernels with NVRTC, for exactly the GPU that is here."""

import ctypes
from importlib.resources import files
from typing import Any

from cuda.bindings import driver as cu
from cuda.bindings import nvrtc

from foveate.cache import Entry
from foveate.cuda.driver import Gpu, Stream
from foveate.cuda.job import THREADS, declarations
from foveate.errors import DeviceError

KERNELS = ("resize_linear", "resize_filtered", "select_candidates", "rank_candidates", "suppress", "draw_masks")

_FILES = ("common.cu", "resize.cu", "candidates.cu", "suppress.cu", "masks.cu")
_FLAGS = ("--std=c++17", "--fmad=false")  # numpy rounds after every product, and IoU must come out the same


def source() -> str:
    """Return all the kernels as one C++ text, after the structures that they share with the host."""
    folder = files("foveate.cuda") / "kernels"
    return "\n".join([declarations(), *(f'#line 1 "{name}"\n{(folder / name).read_text()}' for name in _FILES)])


def nvrtc_version() -> str:
    """Return NVRTC's version, or raise an error that says how to install it."""
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            "NVRTC, which compiles foveate's kernels, is not installed. In foveate's folder: pip install '.[cuda]'. "
            "On a Jetson: sudo apt install nvidia-jetpack"
        ) from error
    return f"{major}.{minor}"


def compile_cubin(text: str, architecture: str) -> bytes:
    """Compile C++ to a cubin. PTX would not do, as a driver may refuse it when it is older than NVRTC."""
    version = nvrtc_version()
    flags = [flag.encode() for flag in (*_FLAGS, f"--gpu-architecture={architecture}")]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"foveate.cu", 0, [], [])
    try:
        [status] = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if status:
            messages = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).strip(b"\0\n")
            raise DeviceError(
                f"NVRTC {version} can't compile for {architecture}. Install the one that goes with this GPU's driver.\n"
                f"{messages.decode(errors='replace')}"
            )
        return _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: Any, measure: Any, copy: Any) -> bytes:
    buffer = bytearray(measure(program)[1])
    copy(program, buffer)
    return bytes(buffer)


class Kernels:
    """Our kernels, loaded on one GPU. They are compiled once, and then come from the cache."""

    def __init__(self, gpu: Gpu) -> None:
        text = source()
        entry = Entry("kernels", text, *_FLAGS, gpu.architecture, nvrtc_version())
        if not (members := entry.read()):
            members = {"cubin": compile_cubin(text, gpu.architecture)}
            entry.write(members)
        module = gpu.call(cu.cuModuleLoadData, members["cubin"])
        gpu.release_with(self, cu.cuModuleUnload, module)
        self._functions = {name: gpu.call(cu.cuModuleGetFunction, module, name.encode()) for name in KERNELS}

    def launch(self, stream: Stream, name: str, blocks: tuple[int, int, int], jobs: int) -> None:
        """Put a kernel on the stream. The third axis of `blocks` runs over the array of `Job` at address `jobs`."""
        arguments = (jobs,), (ctypes.c_void_p,)
        stream.gpu.call(
            cu.cuLaunchKernel, self._functions[name], *blocks, THREADS, 1, 1, 0, stream.handle, arguments, 0
        )
