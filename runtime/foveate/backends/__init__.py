"""Running a graph on some engine. Nothing here knows what the tensors mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from foveate.arrays import Array

if TYPE_CHECKING:
    from foveate.backends.engine import GpuBackend
    from foveate.cuda.driver import Gpu


class Session(Protocol):
    def run(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """Outputs by name from inputs by name. Safe from many threads; the outputs belong to the caller."""


@dataclass(frozen=True)
class CpuTarget:
    threads: int
    device: str = "cpu"
    backend: str = "onnxruntime"
    precision: str = "auto"  # until a model is loaded, and `backend` may be too
    callers: int = 1  # how many runs go on at once, each on `threads` threads

    def __str__(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return f"{self.device} ({self.backend}, {self.precision}, {threads})"

    def open(self, graph: bytes) -> Session:
        if self.backend == "openvino":
            from foveate.backends.openvino import OpenVinoSession

            return OpenVinoSession(graph, self.threads, self.precision, self.callers)
        from foveate.backends.onnxruntime import OnnxRuntimeSession

        return OnnxRuntimeSession(graph, self.threads)


@dataclass(frozen=True)
class GpuTarget:
    gpu: "Gpu"
    backend: str
    engines: "GpuBackend"
    precision: str  # "auto" until an engine has passed its check

    @property
    def device(self) -> str:
        return f"cuda:{self.gpu.ordinal}"

    def __str__(self) -> str:
        return f"{self.device} ({self.gpu.name}, {self.engines.version}, {self.precision})"


class RemoteTarget(NamedTuple):
    """A model on a Triton server, as it was when it was loaded."""

    device: str  # its URL
    runs_on: str  # the server's own target
    precision: str
    hash: str  # the start of its file's SHA-256
    tile: int | None

    def __str__(self) -> str:
        return f"{self.device}, on {self.runs_on}"

    @property
    def backend(self) -> str:
        return "triton"


Target = CpuTarget | GpuTarget | RemoteTarget
