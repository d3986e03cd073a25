"""Running a graph on a CPU or a GPU. Nothing here knows what the tensors mean."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from foveate.arrays import Array
from foveate.backends.table import CPU_BACKENDS, DEFAULT_BACKEND

if TYPE_CHECKING:
    from foveate.backends.engine import GpuBackend
    from foveate.cuda.driver import Gpu


class Session(Protocol):
    """A graph that is open on a CPU."""

    def run(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """Return the outputs by name, which belong to the caller. It is safe to call from many threads."""


class CpuBackend(ABC):
    """A library that runs graphs on a CPU. A new one needs only `open`, and an entry in `table.CPU_BACKENDS`."""

    most_threads_for_winograd = 0  # it gains from Winograd's convolutions on up to this many threads

    @abstractmethod
    def open(self, graph: bytes, target: "CpuTarget") -> Session:
        """Open an ONNX graph, or one that `prepare` gave. Raise DeviceError if the library doesn't load."""

    def available(self, precision: str) -> bool:
        """Return False to let the default backend take over. Raise DeviceError if this CPU lacks the precision."""
        return True

    def prepare(self, graph: bytes) -> bytes:
        """Return the graph in a form that opens sooner, for the cache to keep."""
        return graph

    def prepared_for(self) -> str:
        """Return all that a prepared graph depends on, beside the graph itself."""
        return ""


@dataclass(frozen=True)
class CpuTarget:
    """How a model runs on the CPU. Until the model is loaded, its backend and its precision may be "auto"."""

    threads: int
    device: str = "cpu"
    backend: str = DEFAULT_BACKEND
    precision: str = "auto"
    callers: int = 1  # how many runs go on at once, each on `threads` threads

    def __str__(self) -> str:
        return f"{self.device} ({self.backend}, {self.precision}, {self.threads_text})"

    @property
    def threads_text(self) -> str:
        return "1 thread" if self.threads == 1 else f"{self.threads} threads"

    @property
    def library(self) -> CpuBackend:
        return cast(CpuBackend, CPU_BACKENDS[self.backend].create())

    def open(self, graph: bytes) -> Session:
        return self.library.open(graph, self)


@dataclass(frozen=True)
class GpuTarget:
    """How a model runs on a GPU."""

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
    backend: str = "triton"

    def __str__(self) -> str:
        return f"{self.device}, on {self.runs_on}"


Target = CpuTarget | GpuTarget | RemoteTarget
