"""All the memory that a model's runs use. It is made once, for the largest batch and input."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from foveate.arrays import Array, Bitmap
from foveate.backends.engine import Buffers, Engine, Shape, Tensor
from foveate.cuda.job import MAX_CANDIDATES, MAX_DETECTIONS, Candidate, Detection, Findings, Job
from foveate.cuda.memory import DeviceMemory, MemoryPool, PinnedMemory, lend_as_array
from foveate.heads import Outputs
from foveate.heads.maps import PREDICTIONS, PROTOTYPES
from foveate.pipelines.cuda.describing import DeviceOutput, normalised_levels
from foveate.spec import ModelSpec
from foveate.tasks import task_of

_FINDINGS_BYTES = ctypes.sizeof(Findings)
_DETECTION = np.dtype(Detection)
_PINNED_RESULTS = 3  # for each slot: the one being made, and those that a caller's loop still holds
_MOST_PINNED_MASK_BYTES = 32 << 20


class Workspace:
    """The engine's buffers, and a slot for each picture of a batch: its job, its findings and its masks."""

    def __init__(self, engine: Engine, spec: ModelSpec, largest: Shape, raw_heads: bool) -> None:
        self._engine = engine
        self._stream = engine.stream
        self._memory: list[DeviceMemory] = []
        gpu = engine.stream.gpu
        slots = largest.batch
        tensors = engine.outputs(largest)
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
        self._pinned_jobs = PinnedMemory(gpu, slots * ctypes.sizeof(Job) + 4 * len(spec.names))
        self.jobs = (Job * slots).from_address(self._pinned_jobs.address)
        self.thresholds = np.ctypeslib.as_array(
            (ctypes.c_float * len(spec.names)).from_address(self._pinned_jobs.address + ctypes.sizeof(self.jobs))
        )
        self.device_jobs = self._allocate(self._pinned_jobs.size)
        self._pinned_findings = PinnedMemory(gpu, slots * _FINDINGS_BYTES)
        self.findings = (Findings * slots).from_address(self._pinned_findings.address)
        self._device_findings = self._allocate(self._pinned_findings.size)

        masks = tensors[self._names[PROTOTYPES]].shape[1] if PROTOTYPES in self._names else 0
        scratch_bytes = {  # by the field of `Job` that points there
            "keys": 8 * MAX_CANDIDATES,
            "candidates": ctypes.sizeof(Candidate) * MAX_CANDIDATES,
            "weights": 4 * masks * MAX_DETECTIONS,
        }
        self._scratch = [{name: self._allocate(size) for name, size in scratch_bytes.items()} for _ in range(slots)]
        self.bitmaps = [DeviceMemory(gpu, 0) for _ in range(slots)]
        self._pinned_bitmaps = [MemoryPool(gpu, PinnedMemory) for _ in range(slots)]

    def outputs(self, shape: Shape, slot: int) -> Mapping[str, DeviceOutput]:
        """Return where a run of this shape leaves one picture's outputs, by our names."""
        shares = {name: Tensor(whole.shape[1:], whole.dtype) for name, whole in self._engine.outputs(shape).items()}
        return {
            ours: DeviceOutput(self.buffers.outputs[name] + slot * shares[name].nbytes, shares[name])
            for ours, name in self._names.items()
        }

    def describe_memory(self, shape: Shape, slot: int) -> dict[str, Any]:
        """Return the fields of a `Job` that say where one slot's memory is."""
        return {
            "planes": self.buffers.input + slot * Tensor(shape.nchw[1:], self._engine.input_dtype).nbytes,
            "half_planes": self._engine.input_dtype == np.float16,
            "normalised": self._normalised,
            "thresholds": self.device_jobs + ctypes.sizeof(self.jobs),
            "findings": self._device_findings + slot * _FINDINGS_BYTES,
            **self._scratch[slot],
        }

    def reserve_bitmaps(self, slot: int, size: int) -> None:
        """Make one slot's mask buffer hold at least `size` bytes."""
        if self.bitmaps[slot].size < size:
            self.bitmaps[slot] = DeviceMemory(self._stream.gpu, size)
            pinned_size = min(size, _MOST_PINNED_MASK_BYTES)
            self._pinned_bitmaps[slot] = MemoryPool(self._stream.gpu, PinnedMemory, [pinned_size] * _PINNED_RESULTS)

    def upload_jobs(self) -> None:
        self._stream.upload(self.device_jobs, self._pinned_jobs.address, self._pinned_jobs.size)

    def download_findings(self, count: int) -> None:
        self._stream.download(self._pinned_findings.address, self._device_findings, count * _FINDINGS_BYTES)

    def detections(self, slot: int) -> Array:
        """Return a view of the `Detection` rows that the last run left for one picture."""
        return np.frombuffer(self.findings[slot].detections, _DETECTION, self.findings[slot].count)

    def download_bitmaps(self, slot: int) -> Bitmap:
        """Return the used part of one slot's mask buffer.

        It lands in pinned memory, with no further copy, unless earlier results still hold all of that.
        """
        size = self.findings[slot].mask_bytes
        if not size:
            return np.empty(0, bool)
        pool = self._pinned_bitmaps[slot]
        block = pool.take_spare(size)
        pixels = lend_as_array(pool, block, (size,)) if block else np.empty(size, np.uint8)
        self._stream.download(pixels.ctypes.data, self.bitmaps[slot].address, size)
        self._stream.wait()
        return pixels.view(bool)

    def download_outputs(self, outputs: Mapping[str, DeviceOutput]) -> Outputs:
        """Return one picture's network outputs, as the host pipeline has them."""
        arrays = {name: np.empty(output.tensor.shape, output.tensor.dtype) for name, output in outputs.items()}
        for name, array in arrays.items():
            self._stream.download(array.ctypes.data, outputs[name].address, array.nbytes)
        self._stream.wait()
        floats = {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}
        return {name: array if name == PREDICTIONS else array.transpose(1, 2, 0) for name, array in floats.items()}

    def _allocate(self, size: int) -> int:
        """Return the address of a new block. It is zeroed, so that the unused slots of a fixed batch hold no NaN."""
        memory = DeviceMemory(self._stream.gpu, size)
        self._memory.append(memory)
        self._stream.zero(memory.address, size)
        return memory.address
