"""Names for the array types and sizes that the whole runtime passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Bitmap: TypeAlias = NDArray[np.bool_]
Image: TypeAlias = NDArray[np.uint8]  # (height, width, 3), BGR
Size: TypeAlias = tuple[int, int]  # (height, width)


def size_text(size: Size) -> str:
    """Write a size as people say it, width first: (1080, 1920) -> "1920x1080"."""
    return f"{size[1]}x{size[0]}"
