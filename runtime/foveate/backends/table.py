"""The table of backends. Choosing one, the timing trial, `foveate doctor` and the command line all read it.

To add a backend, write its class in a file of this folder, and give it an entry here.
"""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")


class BackendEntry(NamedTuple):
    """What is known of a backend without importing its library, which is slow and may be missing."""

    title: str  # what a message calls it
    package: str  # its library, as it is imported
    precisions: tuple[str, ...]
    class_path: str  # of its `CpuBackend` or its `GpuBackend`

    def library_file(self) -> str | None:
        """Return the file that its library would be imported from, or None if that is not installed."""
        found = find_spec(self.package)
        return found.origin if found else None

    def create(self, *arguments: object) -> Any:
        module, _, name = self.class_path.rpartition(".")
        return getattr(import_module(module), name)(*arguments)


# "auto" keeps the first, unless a trial with the model shows another to be clearly faster.
CPU_BACKENDS = {
    "onnxruntime": BackendEntry(
        "ONNX Runtime", "onnxruntime", ("fp32", "int8"), "foveate.backends.onnxruntime.OnnxRuntime"
    ),
    # It has no int8 here, because without VNNI its sums of 8-bit weights overflow.
    "openvino": BackendEntry("OpenVINO", "openvino", ("fp32", "bf16"), "foveate.backends.openvino.OpenVino"),
}
# "auto" takes the first that starts on the GPU.
GPU_BACKENDS = {
    "tensorrt": BackendEntry("TensorRT", "tensorrt", ("fp32", "fp16", "int8"), "foveate.backends.tensorrt.TensorRt"),
    "onnxruntime": BackendEntry(
        "ONNX Runtime", "onnxruntime", ("fp32", "fp16", "int8"), "foveate.backends.onnxruntime_cuda.OnnxRuntimeCuda"
    ),
}
DEFAULT_BACKEND = next(iter(CPU_BACKENDS))  # every install has it


def backend_choices() -> list[str]:
    return ["auto", *(CPU_BACKENDS | GPU_BACKENDS)]


def matching(table: Mapping[str, BackendEntry], backend: str = "auto", precision: str = "auto") -> list[str]:
    """Return the names in a table that meet both choices, in the table's order."""
    return [
        name for name, entry in table.items() if backend in ("auto", name) and precision in ("auto", *entry.precisions)
    ]
