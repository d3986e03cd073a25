"""Optimal one-to-one pairing."""

import numpy as np

from foveate.arrays import Array, Ints


def assign(gains: Array) -> tuple[Ints, Ints]:
    """Return the rows and columns of the pairing with the highest total of (N, M) gains. No pair makes a loss."""
    import lap  # slow to load

    columns = lap.lapjv(-np.maximum(gains, 0, dtype=float), extend_cost=True, return_cost=False)[0]
    rows = ((columns >= 0) & (gains[np.arange(len(gains)), columns] > 0)).nonzero()[0]
    return rows, columns[rows].astype(np.int64)
