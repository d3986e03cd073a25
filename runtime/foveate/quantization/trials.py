"""A float model, calibrated once and then quantised in as many ways as the search asks for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import onnx

from foveate.arrays import Image, Size
from foveate.backends import CpuTarget
from foveate.errors import ModelError
from foveate.evaluation.comparing import agreement_with, with_leeway
from foveate.evaluation.running import Progress
from foveate.graph.cached import cached_plan
from foveate.graph.integers import tune_integers
from foveate.graph.network import Network
from foveate.graph.parse import PREFIX, parse
from foveate.graph.plan import TRUNK
from foveate.graph.specialise import specialise
from foveate.loading import from_plan
from foveate.model import Model
from foveate.pipelines.host import HostPipeline
from foveate.quantization.layers import quantisable, with_qdq
from foveate.quantization.ranges import calibrate, tensors_of
from foveate.scheduling.workers import in_order

_PER_CHANNEL_OPSET = 13
_FAINT = 0.1  # a confidence at which there are enough detections to show small changes
_WEIGHTS = {"unmatched": 0.25, "area bias": 0}  # on a few pictures, these are too coarse to rank by


class Trials:
    """Makes INT8 versions of one model file. Call `calibrate` before `file` or `ranked`."""

    def __init__(
        self, onnx_bytes: bytes, target: CpuTarget, imgsz: int | Size | None = None, bit_depth: int | None = None
    ) -> None:
        self._plan = cached_plan(onnx_bytes)
        self._target = target
        self._file = parse(onnx_bytes, prefix="")
        self._trunk = onnx.load_model_from_string(self._plan.graphs[TRUNK])
        whole = Network(parse(onnx_bytes))
        if self._plan.quantised:
            raise ModelError("it is quantised already. Start from the float file.")
        if (opset := whole.opset) < _PER_CHANNEL_OPSET:
            raise ModelError(f"it has opset {opset}, and INT8 needs 13. Export its checkpoint with `foveate export`.")
        self._layers = quantisable(whole, Network(self._trunk))
        if not self._layers:
            raise ModelError("it has next to no convolutions, and foveate quantises only those.")
        self.layers = [node.output[0].removeprefix(PREFIX) for node in self._layers]
        self.original = from_plan(self._plan, target, imgsz, bit_depth=bit_depth)
        self._size = self.original.spec.imgsz
        self._ranges: dict[str, float] = {}

    def calibrate(self, images: Iterable[Image]) -> None:
        """Find each tensor's range, on the very bytes that the runtime would hand the network."""
        network = Network(self._trunk)
        pipeline = HostPipeline(self._plan, self._target, self._size)
        session = self._target.open(network.model(tensors_of(self._layers)).SerializeToString())
        batches = (pipeline.input_for([image] * pipeline.batch_size) for image in images)
        self._ranges = calibrate(network, session, batches)

    def file(self, layers: Collection[str]) -> bytes:
        """Return the model file, with these layers in INT8."""
        ranges = {name.removeprefix(PREFIX): most for name, most in self._ranges.items()}
        return with_qdq(self._file, layers, ranges).SerializeToString()

    def load(self, file: bytes) -> Model:
        """Load a file as `foveate.load` will, but without filling the cache with tries."""
        return from_plan(specialise(file), self._target, self._size, bit_depth=self.original.bit_depth)

    def ranked(self, images: Sequence[Image], progress: Progress | None) -> list[str]:
        """Return the layers, from the one that changes the results most when it alone is quantised."""
        expected = [with_leeway(self.original, image, _FAINT) for image in images]

        def harm(layer: str) -> float:
            network = Network(with_qdq(self._trunk, [PREFIX + layer], self._ranges))
            tune_integers(network)
            graphs = {**self._plan.graphs, TRUNK: network.model(network.outputs).SerializeToString()}
            model = from_plan(replace(self._plan, graphs=graphs), CpuTarget(1), self._size)
            differences = agreement_with(expected, model, images, _FAINT).differences()
            return sum(value * _WEIGHTS.get(name, 1) for name, value in differences.items())

        harms = []
        for value in in_order(self._target.threads, harm, self.layers):
            harms.append(value)
            if progress:
                progress(len(harms), len(self.layers))
        return [layer for _, layer in sorted(zip(harms, self.layers, strict=True), reverse=True)]
