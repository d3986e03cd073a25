"""All the memory that a model's runs use. It is made once, for the largest batch and input."""

import ctypes
from collections.abc import Mapping

import numpy as np

from foveate.arrays import Array, Bitmap
from foveate.backends.engine import Buffers, Engine, Shape, Tensor
from foveate.cuda.job import MAX_CANDIDATES, MAX_DETECTIONS, Candidate, Detection, Findings, Job
from foveate.cuda.memory import DeviceMemory, PinnedMemory, Pool, lend_as_array
from foveate.heads import Outputs
from foveate.heads.maps import PREDICTIONS, PROTOTYPES
from foveate.pipelines.cuda.describing import Output, normalised_levels
from foveate.spec import ModelSpec
from foveate.tasks import task_of

_JOB_BYTES = ctypes.sizeof(Job)
_FINDINGS_BYTES = ctypes.sizeof(Findings)
_DETECTION = np.dtype(Detection)
_PINNED_RESULTS = 3  # for each slot: the one being made, and those that a caller's loop still holds
_MOST_PINNED_MASK_BYTES = 32 << 20


class Workspace:
    def __init__(self, engine: Engine, spec: ModelSpec, largest: Shape, raw_heads: bool) -> None:
        self._engine, self._stream, self._memory = engine, engine.stream, list[DeviceMemory]()
        gpu, slots, tensors = engine.stream.gpu, largest.batch, engine.outputs(largest)
        by_rank = sorted(tensors, key=lambda name: len(tensors[name].shape))
        # The engine's name for each output, by ours. A graph that runs whole may come from anywhere.
        self._names = dict(zip(by_rank if raw_heads else task_of(spec).outputs, by_rank, strict=False))
        self.buffers = Buffers(
            self._allocate(Tensor(largest.nchw, engine.input_dtype).nbytes),
            {name: self._allocate(tensor.nbytes) for name, tensor in tensors.items()},
        )
        table = normalised_levels(spec.preprocessing).astype(engine.input_dtype)
        self._normalised = self._allocate(table.nbytes)
        self._stream.upload(self._normalised, table.ctypes.data, table.nbytes)
        self._stream.wait()

        # The jobs, and after them a threshold for each class, go up in one copy.
        self._orders = PinnedMemory(gpu, slots * _JOB_BYTES + 4 * len(spec.names))
        self.jobs = (Job * slots).from_address(self._orders.address)
        self.thresholds = np.ctypeslib.as_array(
            (ctypes.c_float * len(spec.names)).from_address(self._orders.address + slots * _JOB_BYTES)
        )
        self.device_jobs = self._allocate(self._orders.size)
        self._reports = PinnedMemory(gpu, slots * _FINDINGS_BYTES)
        self.findings = (Findings * slots).from_address(self._reports.address)
        self._device_findings = self._allocate(self._reports.size)

        masks = tensors[self._names[PROTOTYPES]].shape[1] if PROTOTYPES in self._names else 0
        sizes = 8 * MAX_CANDIDATES, ctypes.sizeof(Candidate) * MAX_CANDIDATES, 4 * masks * MAX_DETECTIONS
        self._scratch = [[self._allocate(size) for size in sizes] for _ in range(slots)]
        self.bitmaps = [DeviceMemory(gpu, 0) for _ in range(slots)]
        self._landings = [Pool(gpu, PinnedMemory) for _ in range(slots)]

    def outputs(self, shape: Shape, slot: int) -> Mapping[str, Output]:
        """Where a run of this shape leaves one picture's outputs, by our names."""
        tensors = self._engine.outputs(shape)
        shares = {name: Tensor(tensor.shape[1:], tensor.dtype) for name, tensor in tensors.items()}
        return {
            ours: Output(self.buffers.outputs[name] + slot * shares[name].nbytes, shares[name])
            for ours, name in self._names.items()
        }

    def blank_job(self, shape: Shape, slot: int) -> Job:
        """A job that knows this slot's memory, and nothing else."""
        dtype, (keys, candidates, weights) = self._engine.input_dtype, self._scratch[slot]
        return Job(
            planes=self.buffers.input + slot * Tensor(shape.nchw[1:], dtype).nbytes,
            half_planes=dtype == np.float16,
            normalised=self._normalised,
            thresholds=self.device_jobs + ctypes.sizeof(self.jobs),
            keys=keys,
            candidates=candidates,
            weights=weights,
            findings=self._device_findings + slot * _FINDINGS_BYTES,
        )

    def reserve_bitmaps(self, slot: int, size: int) -> None:
        if self.bitmaps[slot].size < size:
            self.bitmaps[slot] = DeviceMemory(self._stream.gpu, size)
            self._landings[slot] = Pool(self._stream.gpu, PinnedMemory)
            self._landings[slot].stock(min(size, _MOST_PINNED_MASK_BYTES), _PINNED_RESULTS)

    def download_bitmaps(self, slot: int) -> Bitmap:
        """The used part. It lands in pinned memory, with no further copy, unless earlier results hold all of that."""
        size, pool = self.findings[slot].mask_bytes, self._landings[slot]
        block = pool.take_spare(size) if size else None
        pixels = lend_as_array(pool, block, (size,)) if block else np.empty(size, np.uint8)
        if size:
            self._stream.download(pixels.ctypes.data, self.bitmaps[slot].address, size)
            self._stream.wait()
        return pixels.view(bool)

    def download_outputs(self, outputs: Mapping[str, Output]) -> Outputs:
        """Return one picture's network outputs, as the host pipeline has them."""
        arrays = {name: np.empty(output.tensor.shape, output.tensor.dtype) for name, output in outputs.items()}
        for name, array in arrays.items():
            self._stream.download(array.ctypes.data, outputs[name].address, array.nbytes)
        self._stream.wait()
        floats = {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}
        return {name: array if name == PREDICTIONS else array.transpose(1, 2, 0) for name, array in floats.items()}

    def detections(self, slot: int) -> Array:
        """Return a view of the `Detection` rows that the last run left for one picture."""
        return np.frombuffer(self.findings[slot].detections, _DETECTION, self.findings[slot].count)

    def upload_jobs(self) -> None:
        self._stream.upload(self.device_jobs, self._orders.address, self._orders.size)

    def download_findings(self, count: int) -> None:
        self._stream.download(self._reports.address, self._device_findings, count * _FINDINGS_BYTES)

    def _allocate(self, size: int) -> int:
        """Zeroed, so that the unused slots of a fixed batch hold no NaN."""
        self._memory.append(memory := DeviceMemory(self._stream.gpu, size))
        self._stream.zero(memory.address, size)
        return memory.address
