"""A GPU, through the driver API. Every call is checked, and a fatal error is remembered."""

import gc
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from foveate.errors import DeviceError

# After any other error, nothing that the context computes can be trusted.
_RECOVERABLE = ("OUT_OF_MEMORY", "INVALID_VALUE", "INVALID_HANDLE", "STREAM_CAPTURE", "CAPTURED_EVENT", "NOT_SUPPORTED")

_started_in: list[int] = []  # the process in which we started CUDA, once we have


def open_gpu(ordinal: int) -> "Gpu":
    """Return the process's one `Gpu` for this device, and start CUDA if need be."""
    _require_own_process()
    return _open_gpu(ordinal)


@cache
def _open_gpu(ordinal: int) -> "Gpu":
    try:
        [status] = cu.cuInit(0)
    except RuntimeError as error:
        raise DeviceError(f"The NVIDIA driver doesn't load ({error}). Install or update it.") from error
    if status:
        raise DeviceError(
            f"CUDA doesn't start ({status.name}). Check that nvidia-smi sees a GPU, that CUDA_VISIBLE_DEVICES hides "
            "none, that a container has `--gpus all` or `--runtime nvidia`, and that this process was not forked."
        )
    _started_in.append(os.getpid())
    return Gpu(ordinal)


def _require_own_process() -> None:
    if _started_in and _started_in[0] != os.getpid():
        raise DeviceError(
            "CUDA can't be used in a process that was forked after it started. Load the model after the fork, "
            "or start workers with multiprocessing.get_context('spawn')."
        )


class Gpu:
    """One device's primary context, which TensorRT, ONNX Runtime, torch and CuPy use too."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._failure = ""
        count = self.call(cu.cuDeviceGetCount)
        if ordinal >= count:
            raise DeviceError(f"There is no cuda:{ordinal}: this process sees {count} GPU{'' if count == 1 else 's'}.")
        device = self.call(cu.cuDeviceGet, ordinal)

        def attribute(name: str) -> int:
            which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self.call(cu.cuDeviceGetAttribute, which, device))

        self.name: str = self.call(cu.cuDeviceGetName, 128, device).partition(b"\0")[0].decode()
        self.architecture = f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}"
        self.processors = attribute("MULTIPROCESSOR_COUNT")
        self.integrated = bool(attribute("INTEGRATED"))  # as on a Jetson, where host and GPU share their memory
        self.memory: int = self.call(cu.cuDeviceTotalMem, device)
        version = self.call(cu.cuDriverGetVersion)
        self.cuda_version = f"{version // 1000}.{version % 1000 // 10}"
        self._context = self.call(cu.cuDevicePrimaryCtxRetain, device)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the driver, and return its one result, if it has one."""
        status, *results = function(*arguments)
        if not status:
            return results[0] if results else None
        problem = f"{function.__name__} failed on cuda:{self.ordinal} with {status.name}"
        if "OUT_OF_MEMORY" in status.name:
            raise DeviceError(f"{problem}. Free some GPU memory, or use a smaller model, imgsz or batch.")
        if any(kind in status.name for kind in _RECOVERABLE):
            raise DeviceError(f"{problem}.")
        self._failure = f"{problem}. CUDA can't recover from that: restart this process."
        raise DeviceError(self._failure)

    @contextmanager
    def current(self, context: Any = None) -> Iterator[None]:
        """Make our context, or another, current for a while. All work on the GPU happens inside this."""
        _require_own_process()
        if self._failure:
            raise DeviceError(self._failure)
        self.call(cu.cuCtxPushCurrent, self._context if context is None else context)
        try:
            yield
        finally:
            cu.cuCtxPopCurrent()

    def release_with(self, owner: object, release: Callable[[Any], object], handle: Any) -> None:
        """Call `release(handle)` once `owner` is gone."""

        def finalise() -> None:
            with suppress(DeviceError), self.current():  # after a fork or a fatal error there is nothing to give back
                release(handle)

        weakref.finalize(owner, finalise).atexit = False

    def address_of(self, pointer: int) -> int | None:
        """Return the address at which kernels can read this memory, if they can."""
        status, address = cu.cuPointerGetAttribute(cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, pointer)
        return None if status else int(address) or None

    def wait_for(self, stream_handle: int, pointer: int) -> None:
        """Wait for another library's stream, which is writing the memory at `pointer`.

        Each context has its own default stream, and pycuda makes its own context. The memory says which is meant.
        """
        status, owner = cu.cuPointerGetAttribute(cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT, pointer)
        with self.current(None if status or not int(owner) else owner):
            self.call(cu.cuStreamSynchronize, stream_handle)


class Stream:
    """A queue of work that doesn't wait for the default stream."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._stream = gpu.call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.handle = int(self._stream)
        gpu.release_with(self, cu.cuStreamDestroy, self._stream)

    def upload(self, device: int, host: int, size: int) -> None:
        self.gpu.call(cu.cuMemcpyHtoDAsync, device, host, size, self._stream)

    def download(self, host: int, device: int, size: int) -> None:
        self.gpu.call(cu.cuMemcpyDtoHAsync, host, device, size, self._stream)

    def zero(self, device: int, size: int) -> None:
        self.gpu.call(cu.cuMemsetD8Async, device, 0, size, self._stream)

    def wait(self) -> None:
        self.gpu.call(cu.cuStreamSynchronize, self._stream)


class Graph:
    """All that `enqueue` puts on the stream, recorded once to be replayed with one call."""

    def __init__(self, stream: Stream, enqueue: Callable[[], None]) -> None:
        self._stream = stream
        self._enqueue = enqueue  # it owns memory that the graph uses
        gpu = stream.gpu
        collecting = gc.isenabled()
        gpu.call(cu.cuStreamBeginCapture, stream.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        gc.disable()  # a finaliser that freed GPU memory now would spoil the capture
        try:
            try:
                enqueue()
            finally:
                recording = gpu.call(cu.cuStreamEndCapture, stream.handle)
                gpu.release_with(self, cu.cuGraphDestroy, recording)
        finally:
            if collecting:
                gc.enable()
        self._graph = gpu.call(cu.cuGraphInstantiate, recording, 0)
        gpu.release_with(self, cu.cuGraphExecDestroy, self._graph)

    def launch(self) -> None:
        self._stream.gpu.call(cu.cuGraphLaunch, self._graph, self._stream.handle)
