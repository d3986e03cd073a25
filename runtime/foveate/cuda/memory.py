"""Blocks of GPU and pinned memory, each freed when the last reference to it goes."""

import ctypes
import math
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

import numpy as np
from cuda.bindings import driver as cu

from foveate.arrays import Image
from foveate.cuda.driver import Gpu

_GRAIN = 1 << 20  # a pool's blocks are multiples of this, so that photos of similar sizes share them
_MOST_SPARE = 16


class DeviceMemory:
    """A block of the GPU's own memory."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self.size = size
        self.address = int(gpu.call(cu.cuMemAlloc, max(size, 1)))
        gpu.release_with(self, cu.cuMemFree, self.address)


class PinnedMemory:
    """Host memory that the GPU copies at full speed, and that a Jetson's reads in place."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self.size = size
        self.address = int(gpu.call(cu.cuMemHostAlloc, size, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        gpu.release_with(self, cu.cuMemFreeHost, self.address)
        ctypes.memset(self.address, 0, size)


Block = TypeVar("Block", DeviceMemory, PinnedMemory)


class MemoryPool(Generic[Block]):
    """Blocks that are lent again and again. It takes no lock, because the garbage collector may return one."""

    def __init__(self, gpu: Gpu, kind: type[Block], first_sizes: Iterable[int] = ()) -> None:
        self._new_block: Callable[[int], Block] = partial(kind, gpu)
        self._spare: deque[Block] = deque(map(self._new_block, first_sizes), maxlen=_MOST_SPARE)
        self._lent: dict[int, int] = {}  # sizes by address

    @property
    def lent_bytes(self) -> int:
        return sum(self._lent.copy().values())  # a copy, as a block may come back meanwhile

    def take_spare(self, size: int) -> Block | None:
        """Return a spare block of at least this size, if there is one, to be passed to `lend`."""
        with suppress(IndexError):  # another thread took the last
            for _ in range(len(self._spare)):
                block = self._spare.popleft()
                if block.size >= size:
                    return block
                self._spare.append(block)
        return None

    def take(self, size: int) -> Block:
        """Return a block of at least this size, which is made if need be."""
        if block := self.take_spare(size):
            return block
        with suppress(IndexError):  # all are too small, so the new one replaces one
            self._spare.popleft()
        return self._new_block(math.ceil(size / _GRAIN) * _GRAIN)

    def lend(self, block: Block, borrower: object) -> None:
        """Count the block as in use until `borrower` is gone."""
        self._lent[block.address] = block.size
        weakref.finalize(borrower, self._take_back, block).atexit = False

    def _take_back(self, block: Block) -> None:
        del self._lent[block.address]
        self._spare.append(block)


def lend_as_array(pool: MemoryPool[PinnedMemory], block: PinnedMemory, shape: tuple[int, ...]) -> Image:
    """Return the block as an array of bytes. It goes back to the pool when its last view is gone."""
    owner = _Exposed(block.address, shape)
    pool.lend(block, owner)
    return np.asarray(owner)


class _Exposed:
    """Shows memory to numpy, which keeps this object alive for as long as any view of it."""

    def __init__(self, address: int, shape: tuple[int, ...]) -> None:
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": shape, "typestr": "|u1"}
