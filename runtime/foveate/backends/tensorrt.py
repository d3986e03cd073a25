"""Running TensorRT engines: 8.6, 10 and 11, through the calls that name their tensors."""

import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from foveate.backends.engine import Buffers, Engine, Profile, Recipe, Shape, Tensor
from foveate.backends.tensorrt_build import build_plan
from foveate.cuda.driver import Gpu, Stream
from foveate.cuda.memory import DeviceMemory
from foveate.errors import DeviceError, ModelError

_DTYPES = {"FLOAT": "float32", "HALF": "float16"}  # trt.nptype breaks on some numpy versions

log = logging.getLogger(__name__)


class TensorRt:
    """The `GpuBackend` for TensorRT."""

    def __init__(self, gpu: Gpu) -> None:
        try:
            import tensorrt
        except Exception as error:  # it loads its libraries as it is imported
            raise DeviceError(
                f"TensorRT doesn't load ({error}). In foveate's folder: pip install '.[tensorrt]'. "
                "On a Jetson it comes with JetPack: make the virtual environment with --system-site-packages."
            ) from error
        self._trt = tensorrt
        self._gpu = gpu
        self.version = f"TensorRT {tensorrt.__version__}"
        if [int(number) for number in re.findall(r"\d+", tensorrt.__version__)] < [8, 6]:
            raise DeviceError(f"{self.version} is too old: foveate needs 8.6 or later, or JetPack 6 or later.")
        try:
            with gpu.current():
                tensorrt.Runtime(logger(tensorrt))
        except TypeError as error:  # how its bindings report that the library gave them nothing
            raise DeviceError(
                f"{self.version} doesn't start with this driver, which is for CUDA {gpu.cuda_version}. "
                "Update the driver, or install the TensorRT that goes with it: see docs/gpu.md."
            ) from error

    def build(self, graph: bytes, recipe: Recipe) -> bytes:
        """Build on another thread. On the main one, Ctrl-C would be raised in our logger, and TensorRT swallows it."""
        gpu_model = f"{self._gpu.name} {self._gpu.processors}"
        plan = Future[bytes]()

        def work() -> None:
            try:
                with self._gpu.current():
                    plan.set_result(build_plan(self._trt, logger(self._trt), graph, recipe, gpu_model))
            except BaseException as error:
                plan.set_exception(error)

        threading.Thread(target=work, name="foveate-builder", daemon=True).start()
        return plan.result()

    def open(self, plan: bytes) -> Engine | None:
        with self._gpu.current():
            runtime = self._trt.Runtime(logger(self._trt))
            engine = runtime.deserialize_cuda_engine(plan)
            return None if engine is None else TensorRtEngine(self._trt, self._gpu, runtime, engine)


@cache
def logger(trt: ModuleType) -> Any:
    """Return the one logger that TensorRT wants for the whole process. It passes its messages to `logging`."""

    class Logger(trt.ILogger):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            log.log(logging.ERROR if "ERROR" in severity.name else logging.DEBUG, "TensorRT: %s", message)

    made = Logger()
    trt.init_libnvinfer_plugins(made, "")
    return made


class _Held:
    """A proxy for the last of `objects`. It destroys that one before the others, with the GPU's context current."""

    def __init__(self, gpu: Gpu, *objects: Any) -> None:
        self._objects = list(objects)
        gpu.release_with(self, list.clear, self._objects)  # which lets go from the end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._objects[-1], name)


class TensorRtEngine:
    """A deserialised plan, with an execution context for each of its profiles."""

    def __init__(self, trt: ModuleType, gpu: Gpu, runtime: Any, engine: Any) -> None:
        self._trt = trt
        self._engine = _Held(gpu, runtime, engine)
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        shapes = {name: tuple(engine.get_tensor_shape(name)) for name in inputs}
        if len(inputs) != 1 or len(shapes[inputs[0]]) != 4 or shapes[inputs[0]][1] != 3:
            raise ModelError(
                f"foveate needs one input of shape (batch, 3, height, width), and it takes {shapes}. "
                "For a one-channel model, build the engine from its ONNX file: foveate build MODEL.onnx -o MODEL.engine"
            )
        [self._input] = inputs
        self._dtypes = {name: self._dtype(name) for name in names}
        self.input_dtype = self._dtypes.pop(self._input)
        self.profiles = [self._profile(number) for number in range(engine.num_optimization_profiles)]
        self.stream = Stream(gpu)
        # All contexts run on the one stream, so one block of working memory serves them all.
        newer = hasattr(engine, "device_memory_size_v2")
        self._scratch = DeviceMemory(gpu, engine.device_memory_size_v2 if newer else engine.device_memory_size)
        self._contexts = [self._new_context(number) for number in range(len(self.profiles))]
        if None in self._contexts:
            raise DeviceError("TensorRT could not create an execution context. Free some GPU memory.")

    def outputs(self, shape: Shape) -> dict[str, Tensor]:
        context = self._contexts[self._profile_for(shape)]
        _require(context.set_input_shape(self._input, shape.nchw), f"take the shape {shape.nchw}")
        tensors = {name: Tensor(tuple(context.get_tensor_shape(name)), kind) for name, kind in self._dtypes.items()}
        if any(min(tensor.shape, default=0) < 0 for tensor in tensors.values()):
            raise ModelError("the shape of its output depends on the picture. Build it from a model without NMS.")
        return tensors

    def run(self, shape: Shape, buffers: Buffers) -> None:
        self._enqueue(self._bound(self._contexts[self._profile_for(shape)], shape, buffers))

    def for_capture(self, shape: Shape, buffers: Buffers) -> Callable[[], None] | None:
        context = self._new_context(self._profile_for(shape))
        return None if context is None else partial(self._enqueue, self._bound(context, shape, buffers))

    def _enqueue(self, context: Any) -> None:
        _require(context.execute_async_v3(self.stream.handle), "run the engine")

    def _bound(self, context: Any, shape: Shape, buffers: Buffers) -> Any:
        _require(context.set_input_shape(self._input, shape.nchw), f"take the shape {shape.nchw}")
        for name, address in {self._input: buffers.input, **buffers.outputs}.items():
            _require(context.set_tensor_address(name, address), f"take the address of {name}")
        return context

    def _new_context(self, profile: int) -> Any:
        """Return a new context, or None if memory is short or an 8.6 engine gives each profile to one context."""
        if hasattr(self._trt, "ExecutionContextAllocationStrategy"):
            context = self._engine.create_execution_context(self._trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        else:
            context = self._engine.create_execution_context_without_device_memory()
        if context is None:
            return None
        if context.active_optimization_profile != profile:
            try:
                context.set_optimization_profile_async(profile, self.stream.handle)
            except RuntimeError:
                return None
        if hasattr(context, "set_device_memory"):
            context.set_device_memory(self._scratch.address, self._scratch.size)
        else:
            context.device_memory = self._scratch.address
        return _Held(self.stream.gpu, self._engine, self.stream, self._scratch, context)

    def _profile_for(self, shape: Shape) -> int:
        return next(number for number, profile in enumerate(self.profiles) if profile.admits(shape))

    def _profile(self, number: int) -> Profile:
        fixed = tuple(self._engine.get_tensor_shape(self._input))
        shapes = [fixed] * 3 if min(fixed) > 0 else self._engine.get_tensor_profile_shape(self._input, number)
        return Profile(*(Shape(batch, height, width) for batch, _, height, width in map(tuple, shapes)))

    def _dtype(self, name: str) -> np.dtype[Any]:
        kind = self._engine.get_tensor_dtype(name).name
        layout = self._engine.get_tensor_format(name).name
        if kind not in _DTYPES or layout != "LINEAR":
            raise ModelError(f"its tensor {name} is {kind} {layout}, and foveate reads FLOAT or HALF, LINEAR.")
        return np.dtype(_DTYPES[kind])


def _require(succeeded: bool, action: str) -> None:
    if not succeeded:
        raise DeviceError(f"TensorRT could not {action}. Its log says why.")
