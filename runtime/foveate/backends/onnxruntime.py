"""ONNX Runtime on the CPU."""

import os
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import onnxruntime

from foveate.arrays import Array
from foveate.backends import CpuBackend, CpuTarget, Session
from foveate.backends.cores import cpu_name, has_vnni
from foveate.backends.forks import ForkSafeLock, never_close_in_a_child
from foveate.errors import ModelError


class OnnxRuntime(CpuBackend):
    most_threads_for_winograd = 2  # the transforms run on one

    def open(self, graph: bytes, target: CpuTarget) -> Session:
        return OnnxRuntimeSession(graph, target.threads)

    def prepare(self, graph: bytes) -> bytes:
        """Return the graph as ONNX Runtime rewrites it for this CPU, which opens in a third of the time."""
        options = _session_options(threads=1)
        try:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "graph.ort")
                options.optimized_model_filepath = str(path)
                onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
                return path.read_bytes()
        except Exception:  # there is nowhere to write; or opening the graph will say what is wrong with it
            return graph

    def prepared_for(self) -> str:
        return f"{onnxruntime.__version__} {cpu_name()}"


class OnnxRuntimeSession:
    """An open graph, which also works in a forked child."""

    def __init__(self, graph: bytes, threads: int) -> None:
        self._open = partial(_open, graph, threads)
        self._session = self._open()
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._process = os.getpid()
        self._runs: list[None] = []  # one item for each run in progress; a list, since appending is atomic
        self._adopting = ForkSafeLock()

    def run(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        if self._process != os.getpid():
            self._adopt()
        self._runs.append(None)
        try:
            # ONNX Runtime hands over these tensors without a copy, so IO binding would gain nothing.
            return dict(zip(self._outputs, self._session.run(self._outputs, tensors), strict=True))
        except Exception as error:
            shapes = [tensor.shape for tensor in tensors.values()]
            raise ModelError(f"ONNX Runtime failed on inputs of shape {shapes}: {error}") from error
        finally:
            self._runs.pop()

    def _adopt(self) -> None:
        """Make it usable in a forked child. A run that the fork cut off may hold the session's locks for ever."""
        with self._adopting:
            if self._process != os.getpid() and self._runs:
                self._session = self._open()
                self._runs.clear()
            self._process = os.getpid()


def _open(graph: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = _session_options(threads)
    # A memory pattern is kept for every input shape ever seen, and windows come in thousands of shapes.
    options.enable_mem_pattern = False
    # Each session has its own threads. Left spinning after a run, they would take cores from the next session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # New threads spin too, before any run: without a bound, a model's sessions take three times as long to open.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "1000")
    if not has_vnni():  # x86 then sums pairs of INT8 products in 16 bits, which overflows. The way round is slower.
        options.add_session_config_entry("session.x64quantprecision", "1")
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(f"ONNX Runtime can't load the model: {error}") from error
    never_close_in_a_child(session)
    return session


def _session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    return options
