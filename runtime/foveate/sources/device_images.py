"""Pictures that are already on a GPU."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from foveate.errors import InputError

_DEFAULT_STREAM = 1  # as the interface and the driver both number it


class CudaArray(Protocol):
    """An array in GPU memory, such as a torch tensor, or a CuPy or pycuda array."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class DeviceImage:
    """Where a picture's bytes lie in GPU memory."""

    address: int
    shape: tuple[int, ...]  # as a numpy picture's
    strides: tuple[int, ...]  # in bytes
    owner: object = None  # keeps the memory alive
    busy_on: int | None = None  # a stream that may still be writing it

    @classmethod
    def of(cls, array: Any) -> "DeviceImage":
        """Describe a `CudaArray`, which is not copied."""
        fields = array.__cuda_array_interface__
        shape = tuple(fields["shape"])
        require_picture(np.dtype(fields["typestr"]), shape)
        strides = fields.get("strides") or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        # torch names no stream, and does its work on the default one.
        return cls(fields["data"][0], shape, tuple(strides), array, fields.get("stream") or _DEFAULT_STREAM)


def require_picture(dtype: np.dtype[Any], shape: tuple[int, ...], deep: bool = False) -> None:
    """Refuse an array that is no picture. `deep` lets any type pass, for a caller that will bring it to uint8."""
    well_shaped = len(shape) in (2, 3) and shape[2:] in ((), (1,), (3,), (4,)) and 0 not in shape
    if not (well_shaped and (deep or dtype == np.uint8)):
        raise InputError(
            f"{dtype} array of shape {shape}",
            "a picture must be uint8, and (height, width, 3) BGR, (height, width) grey or (height, width, 4) BGRA. "
            "A numpy array may be uint16, with bit_depth. Pass several pictures as a list.",
        )
