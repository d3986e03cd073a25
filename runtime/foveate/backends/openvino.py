"""OpenVINO on the CPU."""

import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from foveate.arrays import Array
from foveate.backends.forks import never_close_in_a_child
from foveate.errors import DeviceError, ModelError

# A graph compiled for one shape is a fifth faster, but takes 0.3 s and memory of its own. So the first shapes get one
# each, which covers cameras and videos, and all later ones share a graph that takes any.
_MOST_FIXED = 4
_PRECISIONS = {"fp32": "f32", "bf16": "bf16"}

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


@cache
def core() -> Any:
    # Importing openvino reports to an analytics service, unless it fails to find the package that does so.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError as error:
        raise DeviceError(f"OpenVINO doesn't load ({error}). In foveate's folder: pip install '.[openvino]'") from error
    return openvino.Core()


def has_bf16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoSession:
    """`callers` runs can go on at once, each on `threads` threads."""

    def __init__(self, graph: bytes, threads: int, precision: str, callers: int) -> None:
        self._settings = {
            "INFERENCE_PRECISION_HINT": _PRECISIONS[precision],  # its own default is BF16 or FP16 where a CPU has it
            "INFERENCE_NUM_THREADS": threads * callers,
            "NUM_STREAMS": callers,
            "ENABLE_HYPER_THREADING": True,  # or else it would leave out some of the threads that were asked for
            "ENABLE_CPU_PINNING": False,  # pinned, every model and process would crowd onto the first cores
        }
        with _failing("load the model"):
            self._model = core().read_model(graph)
        self._compiled: dict[Shapes | None, tuple[Any, deque[Any]]] = {}  # each with its idle requests
        self._compiling, self._core = threading.Lock(), core()
        never_close_in_a_child(self)

    def run(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        shapes = tuple((name, tensor.shape) for name, tensor in tensors.items())
        with _failing(f"run it on inputs of shape {[shape for _, shape in shapes]}"):
            compiled, idle = self._compiled.get(shapes) or self._compile(shapes)
            try:
                request = idle.pop()
            except IndexError:
                request = compiled.create_infer_request()
            outputs = request.infer(dict(tensors), share_inputs=True)
            idle.append(request)
        return {name: values for port, values in outputs.items() for name in port.names}

    def _compile(self, shapes: Shapes) -> tuple[Any, deque[Any]]:
        with self._compiling:
            key = shapes if shapes in self._compiled or len(self._compiled) < _MOST_FIXED else None
            if key not in self._compiled:
                model = self._model.clone()
                if key:
                    model.reshape({name: list(shape) for name, shape in key})
                self._compiled[key] = self._core.compile_model(model, "CPU", self._settings), deque()
            return self._compiled[key]


@contextmanager
def _failing(to: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ModelError(f"OpenVINO can't {to}: {error}") from error
