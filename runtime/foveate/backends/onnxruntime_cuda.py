"""ONNX Runtime's CUDA provider, bound to our own buffers so that no tensor crosses to the host."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import astuple
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.datasets import get_example

from foveate.backends.engine import Buffers, Engine, Profile, Recipe, Shape, Tensor
from foveate.cuda.driver import Gpu, Stream
from foveate.cuda.memory import DeviceMemory
from foveate.errors import DeviceError

PROVIDER = "CUDAExecutionProvider"
DEVICE = "cuda"

_FLOAT = np.dtype(np.float32)


class OnnxRuntimeCuda:
    """The `GpuBackend` for ONNX Runtime.

    It compiles nothing ahead of time, so a plan is the profiles as a line of JSON, and then the graph.
    """

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.version = f"ONNX Runtime {onnxruntime.__version__}"
        if PROVIDER not in onnxruntime.get_available_providers():
            raise DeviceError("This onnxruntime has no CUDA provider. In foveate's folder: make use-onnxruntime-gpu")
        if hasattr(onnxruntime, "preload_dlls"):  # finds the CUDA and cuDNN that pip installed
            with redirect_stdout(sys.stderr):  # it prints what it misses, which would spoil piped JSON
                onnxruntime.preload_dlls()
        self._session(get_example("sigmoid.onnx"))

    def build(self, graph: bytes, recipe: Recipe) -> bytes:
        return json.dumps([astuple(profile) for profile in recipe.profiles]).encode() + b"\n" + graph

    def open(self, plan: bytes) -> Engine:
        line, _, graph = plan.partition(b"\n")
        profiles = [Profile(*(Shape(*shape) for shape in shapes)) for shapes in json.loads(line)]
        with self._gpu.current():
            return OnnxRuntimeEngine(self._gpu, self._session(graph), profiles)

    def _session(self, model: bytes | str) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # only arithmetic on shapes runs on the CPU
        settings = {"device_id": self._gpu.ordinal, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        with self._gpu.current(), _failing_as("start on CUDA"):
            session = onnxruntime.InferenceSession(model, options, [(PROVIDER, settings)], enable_fallback=False)
        if session.get_providers()[0] != PROVIDER:  # it logs the cause, and would carry on with the CPU
            raise DeviceError(
                "onnxruntime-gpu can't use the GPU: its log above names the cause, usually a missing CUDA or cuDNN "
                "library. pip install 'onnxruntime-gpu[cuda,cudnn]'"
            )
        return session


class OnnxRuntimeEngine:
    """A session that reads and writes the caller's buffers."""

    input_dtype: np.dtype[Any] = _FLOAT

    def __init__(self, gpu: Gpu, session: Any, profiles: list[Profile]) -> None:
        self.stream = Stream(gpu)
        self.profiles = profiles
        self._session = session
        self._device = (DEVICE, gpu.ordinal)
        self._input = session.get_inputs()[0].name
        self._names = [output.name for output in session.get_outputs()]
        self._outputs: dict[Shape, dict[str, Tensor]] = {}

    def outputs(self, shape: Shape) -> dict[str, Tensor]:
        if shape not in self._outputs:  # only a run tells
            blank = DeviceMemory(self.stream.gpu, Tensor(shape.nchw, _FLOAT).nbytes)
            self.stream.zero(blank.address, blank.size)
            binding = self._binding(shape, blank.address)
            for name in self._names:
                binding.bind_output(name, *self._device)
            self._run(binding)
            tensors = [Tensor(tuple(value.shape()), _FLOAT) for value in binding.get_outputs()]
            self._outputs[shape] = dict(zip(self._names, tensors, strict=True))
        return self._outputs[shape]

    def run(self, shape: Shape, buffers: Buffers) -> None:
        binding = self._binding(shape, buffers.input)
        for name, tensor in self.outputs(shape).items():
            binding.bind_output(name, *self._device, np.float32, tensor.shape, buffers.outputs[name])
        self._run(binding)

    def for_capture(self, shape: Shape, buffers: Buffers) -> None:
        """Return None: ONNX Runtime allocates and synchronises as it runs, which a capture forbids."""

    def _binding(self, shape: Shape, address: int) -> Any:
        binding = self._session.io_binding()
        binding.bind_input(self._input, *self._device, np.float32, shape.nchw, address)
        return binding

    def _run(self, binding: Any) -> None:
        self.stream.wait()  # it works on a stream of its own, and returns when that is done
        with _failing_as("run the model"):
            self._session.run_with_iobinding(binding)


@contextmanager
def _failing_as(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise DeviceError(f"onnxruntime-gpu could not {action}: {error}") from error
