"""Built-in pictures for checking a conversion. A model need not recognise anything in them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from foveate.arrays import Image, Size, size_text
from foveate.sources.frame import Frame
from foveate.sources.reading import Source, first_frames

MAX_CHECKED = 100  # of the user's pictures

# The odd sizes give odd padding, and padding that ends between the cells of the mask grid.
_SIZES = {"wide": (715, 1283), "tall": (901, 613), "square": (500, 500)}


def probe_pictures() -> dict[str, Image]:
    """Return the built-in pictures by name. They are the same on every run."""
    return {name: _picture(size, np.random.default_rng(seed)) for seed, (name, size) in enumerate(_SIZES.items())}


def check_pictures(own: Source | None, sizes: Iterable[Size] = ()) -> Iterator[tuple[str, Image]]:
    """Yield names and pictures: the user's own, the built-in ones, and one more of each of `sizes`."""
    for frame in first_frames([] if own is None else own, MAX_CHECKED):
        yield frame_name(frame), frame.image
    yield from probe_pictures().items()
    for size in sizes:
        yield size_text(size), _picture(size, np.random.default_rng(size))


def frame_name(frame: Frame) -> str:
    """Return a frame's name for a report: its file's, with the frame's index unless that file is one picture."""
    name = Path(frame.source).name
    return name if name and frame.rate is None else f"{name}#{frame.index}"


def _picture(size: Size, random: np.random.Generator) -> Image:
    """Draw strong colours with edges and texture at every scale, so that any change to the input or a layer shows."""
    height, width = size
    wash = random.integers(0, 256, (4, 4, 3), np.uint8)
    image = cv2.resize(wash, (width, height), interpolation=cv2.INTER_CUBIC)
    for reach in np.geomspace(min(size) / 3, 6, 60):
        x, y = random.integers((width, height)).tolist()
        across, down = (reach * random.uniform(0.3, 1, 2)).astype(int).tolist()
        colour = random.integers(0, 256, 3).tolist()
        if random.random() < 0.5:
            cv2.ellipse(image, (x, y), (across, down), random.uniform(0, 180), 0, 360, colour, cv2.FILLED)
        else:
            cv2.rectangle(image, (x - across, y - down), (x + across, y + down), colour, cv2.FILLED)
    grainy: Image = np.clip(image + random.normal(0, 8, image.shape), 0, 255).astype(np.uint8)
    return grainy
