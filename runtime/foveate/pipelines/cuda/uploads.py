"""Getting frames to where the kernels can read them."""

import numpy as np

from foveate.arrays import Image, Size
from foveate.cuda.driver import Gpu, Stream
from foveate.cuda.memory import DeviceMemory, MemoryPool, PinnedMemory, lend_as_array
from foveate.errors import InputError
from foveate.sources.device_images import DeviceImage
from foveate.sources.images import Pixels

MAX_PINNED_BYTES = 512 << 20  # pinned memory can't be swapped, and a caller may keep every frame of a stream


class Uploader:
    """Puts frames on the GPU. It has a stream of its own, so one thread's upload overlaps another's run."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._stream = Stream(gpu)
        self._on_device = MemoryPool(gpu, DeviceMemory)
        self._pinned = MemoryPool(gpu, PinnedMemory)

    def new_frame(self, size: Size) -> Image:
        """Return an empty BGR frame, in pinned memory unless too much of that is in use."""
        nbytes = 3 * size[0] * size[1]
        if self._pinned.lent_bytes + nbytes > MAX_PINNED_BYTES:
            return np.empty((*size, 3), np.uint8)
        return lend_as_array(self._pinned, self._pinned.take(nbytes), (*size, 3))

    def stage(self, frame: Pixels) -> DeviceImage:
        """Return the frame where the kernels can read it, once it is all there."""
        if isinstance(frame, DeviceImage):
            return self._ready(frame)
        if self._gpu.integrated and (address := self._gpu.address_of(frame.ctypes.data)):
            return DeviceImage(address, frame.shape, frame.strides, frame)
        frame = np.ascontiguousarray(frame)
        block = self._on_device.take(frame.nbytes)
        staged = DeviceImage(block.address, frame.shape, frame.strides)
        self._on_device.lend(block, staged)
        # From ordinary memory the driver copies through pinned buffers of its own, piece by piece.
        self._stream.upload(block.address, frame.ctypes.data, frame.nbytes)
        self._stream.wait()
        return staged

    def _ready(self, frame: DeviceImage) -> DeviceImage:
        """Wait until the library that owns a CUDA array has finished writing it."""
        if frame.busy_on is None:
            return frame
        address = self._gpu.address_of(frame.address)
        if address is None:  # reading it would be a fatal error
            fix = "Move it to that GPU; with pycuda, import pycuda.autoprimaryctx and not autoinit."
            raise InputError("CUDA array", f"cuda:{self._gpu.ordinal} can't read its memory. {fix}")
        self._gpu.wait_for(frame.busy_on, frame.address)
        return DeviceImage(address, frame.shape, frame.strides, frame.owner)
