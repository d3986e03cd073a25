"""The class names of some detections: a list that also works as one of their parallel arrays."""

from typing import Any

import numpy as np

from foveate.ops.masks import positions


class LabelList(list[str]):
    """A list of names that gives a mask when it is compared with one name: `found[found.labels == "car"]`."""

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([label == other for label in self], bool)
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        if isinstance(other, str):
            return ~(self == other)
        return super().__ne__(other)

    def __getitem__(self, index: Any) -> Any:
        """Return one name for a number, and a list for a slice, a mask or some positions."""
        if isinstance(index, slice):
            return LabelList(super().__getitem__(index))
        if np.ndim(index) == 0:
            return super().__getitem__(index)
        return LabelList(map(super().__getitem__, positions(index, len(self))))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Return an array of text, even with no detections, where numpy would make one of floats."""
        return np.array(list(self), dtype or str)
