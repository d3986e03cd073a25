"""A cheap test of whether a frame is worth running the model on."""

from collections.abc import Iterable

import cv2
import numpy as np

from foveate.arrays import Image
from foveate.options import positive_number
from foveate.sources.images import read_image
from foveate.tracking.clock import Clock
from foveate.tracking.places import Points, Region, as_regions

REFRESH = 2.0  # seconds

_CELLS = 80  # along the frame's longer side
_SAMPLES = 8  # along a cell's side; their mean evens out sensor noise
_LEVELS = 14  # of 255: a cell has changed if its mean moves further in any colour


class ChangeTest:
    """Compares each frame of one camera with the last that the model saw, so that slow change adds up.

    Change inside the `ignore` polygons doesn't count. After `refresh` seconds, any frame passes.
    """

    def __init__(self, refresh: float = REFRESH, ignore: Iterable[Points | Region] = ()) -> None:
        self._refresh = positive_number("refresh", refresh)
        self._ignored = as_regions(ignore or ())
        self._clock = Clock()
        self._due = 0.0  # when any frame passes
        self._shape: tuple[int, ...] = ()
        self._cells = self._watched = np.empty(0, np.uint8)

    def changed(self, image: Image, time: float) -> bool:
        """Tell whether to run the model. If so, this is the frame that later ones are compared with."""
        picture = read_image(image)
        self._clock.tick(time)
        cells = _cell_means(picture)
        if picture.shape != self._shape:
            self._shape = picture.shape
            self._watched = self._outside_ignored(*cells.shape[:2])
        elif self._clock.now < self._due and cv2.norm(cells, self._cells, cv2.NORM_INF, self._watched) <= _LEVELS:
            return False
        self._cells = cells
        self._due = self._clock.now + self._refresh
        return True

    def _outside_ignored(self, rows: int, columns: int) -> Image:
        """Return a mask of the cells that are outside every ignored region."""
        watched = np.ones((rows, columns), np.uint8)
        for region in self._ignored:
            cv2.fillPoly(watched, [np.multiply(region.points, (columns, rows)).astype(np.int32)], 0)
        return watched


def _cell_means(image: Image) -> Image:
    """Return the mean colour of each cell. Sampling first makes the cost the same for a frame of any size."""
    columns, rows = (max(round(side * _CELLS / max(image.shape[:2])), 1) for side in image.shape[1::-1])
    samples = cv2.resize(image, (columns * _SAMPLES, rows * _SAMPLES), interpolation=cv2.INTER_NEAREST)
    return np.asarray(cv2.resize(samples, (columns, rows), interpolation=cv2.INTER_AREA), np.uint8)
