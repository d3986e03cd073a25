"""OpenVINO on the CPU."""

import logging
import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from foveate.arrays import Array
from foveate.backends import CpuBackend, CpuTarget, Session
from foveate.backends.forks import ForkSafeLock, never_close_in_a_child
from foveate.errors import DeviceError, ModelError

# A graph compiled for one shape is a fifth faster, but takes 0.3 s and memory of its own. So the first shapes get one
# each, which covers cameras and videos, and all later ones share a graph that takes any.
_MOST_FIXED = 4
_PRECISIONS = {"fp32": "f32", "bf16": "bf16"}

Shapes = tuple[tuple[str, tuple[int, ...]], ...]

# The bindings fill C++ statics on first use, and let go of the GIL as they do. A second thread that reaches one then
# waits for it while holding the GIL, and both stop for good. So all that may be a first use takes turns, process-wide.
_first_use = ForkSafeLock()
_compiled_in: set[int] = set()  # the id of the process that has started OpenVINO's threads

log = logging.getLogger(__name__)


class OpenVino(CpuBackend):
    """It takes no Winograd convolutions, whose transforms cost it as much as their products save."""

    def open(self, graph: bytes, target: CpuTarget) -> Session:
        return OpenVinoSession(graph, target)

    def available(self, precision: str) -> bool:
        if precision == "bf16" and not has_bf16():
            raise DeviceError("This CPU has no BF16 instructions. Leave the precision at auto.")
        if _lost_to_a_fork():
            _warn_of_fork(os.getpid())
            return False
        return True


@cache
def core() -> Any:
    """Return the process's OpenVINO core. Call it with `_first_use` held."""
    # Importing openvino reports to an analytics service, unless it fails to find the package that does so.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError as error:
        raise DeviceError(f"OpenVINO doesn't load ({error}). In foveate's folder: pip install '.[openvino]'") from error
    made = openvino.Core()
    never_close_in_a_child(made)
    return made


def has_bf16() -> bool:
    with _first_use:
        return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _lost_to_a_fork() -> bool:
    """Return whether this process was forked after OpenVINO started its threads. Any model would wait for those."""
    return bool(_compiled_in) and os.getpid() not in _compiled_in


@cache
def _warn_of_fork(process: int) -> None:
    """Say, once in each process, that ONNX Runtime has taken over."""
    log.warning(
        "Process %d was forked after OpenVINO started, so it runs on ONNX Runtime, in FP32. "
        "To keep OpenVINO, start workers with 'spawn', or load the model after the fork and not before.",
        process,
    )


class OpenVinoSession:
    """An open graph, which is compiled for each shape at its first run. In a forked child, ONNX Runtime runs it."""

    def __init__(self, graph: bytes, target: CpuTarget) -> None:
        self._graph = graph
        self._threads = target.threads
        self._settings = {
            "INFERENCE_PRECISION_HINT": _PRECISIONS[target.precision],  # its default is BF16 or FP16 if a CPU has it
            "INFERENCE_NUM_THREADS": target.threads * target.callers,
            "NUM_STREAMS": target.callers,
            "ENABLE_HYPER_THREADING": True,  # or else it would leave out some of the threads that were asked for
            "ENABLE_CPU_PINNING": False,  # pinned, every model and process would crowd onto the first cores
        }
        self._compiled: dict[Shapes | None, _CompiledGraph] = {}  # None is the key of the one that takes any shape
        self._stand_in: Session | None = None
        never_close_in_a_child(self)
        if not _lost_to_a_fork():
            with _first_use, _failing("load the model"):
                self._model = core().read_model(graph)

    def run(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        if _lost_to_a_fork():
            return (self._stand_in or self._open_stand_in()).run(tensors)
        shapes = tuple((name, tensor.shape) for name, tensor in tensors.items())
        with _failing(f"run it on inputs of shape {[shape for _, shape in shapes]}"):
            if self._key(shapes) not in self._compiled:
                with _first_use:
                    if (key := self._key(shapes)) not in self._compiled:
                        return self._compile_and_run(key, tensors)
            return self._compiled[self._key(shapes)].run(tensors)

    def _key(self, shapes: Shapes) -> Shapes | None:
        return shapes if len(self._compiled) < _MOST_FIXED or shapes in self._compiled else None

    def _compile_and_run(self, key: Shapes | None, tensors: Mapping[str, Array]) -> dict[str, Array]:
        _compiled_in.add(os.getpid())
        model = self._model.clone()
        if key:
            model.reshape({name: list(shape) for name, shape in key})
        compiled = _CompiledGraph(core().compile_model(model, "CPU", self._settings))
        outputs = compiled.run(tensors)
        self._compiled[key] = compiled  # other threads get it only once it has run
        return outputs

    def _open_stand_in(self) -> Session:
        with _first_use:
            _warn_of_fork(os.getpid())
            self._stand_in = self._stand_in or CpuTarget(self._threads).open(self._graph)
            return self._stand_in


class _CompiledGraph:
    """A compiled model, with a request for each thread that runs it at once."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._idle: deque[Any] = deque()

    def run(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        outputs = request.infer(dict(tensors), share_inputs=True)
        self._idle.append(request)
        return {name: values for port, values in outputs.items() for name in port.names}


@contextmanager
def _failing(to: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ModelError(f"OpenVINO can't {to}: {error}") from error
