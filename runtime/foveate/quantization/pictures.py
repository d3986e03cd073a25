"""Sharing out the user's pictures, so that none that set the ranges is used to judge them."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import islice
from pathlib import Path

import numpy as np

from foveate.arrays import Image
from foveate.datasets.samples import Sample
from foveate.errors import DataError, InputError, OptionError
from foveate.sources.paths import find_files, is_media, is_video
from foveate.sources.reading import read_frames

_FEWEST_CALIBRATED = 8
_MOST_CALIBRATED = 128
_MOST_COMPARED = 500
_RUNS = 24  # of neighbouring pictures, of which every third goes to calibration

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Still:
    """An image file or a video's frame, which is decoded only when it is needed."""

    path: str
    frame: int = 0  # of a video
    bit_depth: int | None = None  # of a 16-bit image


def find_stills(sources: Sequence[str], bit_depth: int | None = None) -> list[Still]:
    """Return every image, and every frame of every video."""
    stills = list[Still]()
    for file in (file for source in sources for file in find_files(source)):
        if isinstance(file, InputError):
            raise file
        if not is_media(file):
            raise OptionError(f"--calib takes images, videos and folders of them, and {file} is none of those.")
        if is_video(file):
            from foveate.sources.video import frame_count, video_frames  # FFmpeg is slow to load

            stills += [Still(file, at) for at in range(frame_count(file) or sum(1 for _ in video_frames(file)))]
        else:
            stills.append(Still(file, bit_depth=bit_depth))
    return list(dict.fromkeys(stills))


def hold_back(stills: list[Still]) -> tuple[list[Still], list[Still]]:
    """Return those to calibrate on, and those to compare on. They part in runs, since neighbours are near copies."""
    run = max(len(stills) // _RUNS, 1)
    third = [still for at, still in enumerate(stills) if at // run % 3 == 0]
    others = [still for at, still in enumerate(stills) if at // run % 3 != 0]
    seen = set[bytes]()
    return _for_calibration(third, len(stills), seen), _distinct(spread(others, _MOST_COMPARED), seen)


def keep_apart(stills: list[Still], samples: list[Sample]) -> tuple[list[Still], list[Sample]]:
    """Return those to calibrate on, and the samples to score. If most are labelled, calibration takes a quarter."""
    stills = spread(stills, 4 * _MOST_CALIBRATED)
    identity = cache(_identity)
    labelled = {identity(sample.path) for sample in samples}
    others = [still for still in stills if identity(still.path) not in labelled]
    calibration = _for_calibration(others if len(others) * 4 >= len(stills) else stills[::4], len(stills), set())
    taken = {identity(still.path) for still in calibration}
    return calibration, [sample for sample in samples if identity(sample.path) not in taken]


def spread(stills: Sequence[Still], most: int) -> list[Still]:
    """Return up to `most`, evenly spaced from the first to the last."""
    return [stills[at] for at in np.linspace(0, len(stills) - 1, min(most, len(stills))).astype(int)]


def images_of(stills: Collection[Still]) -> Iterator[Image]:
    """Decode the pictures, and raise the error of any that can't be."""
    for _, image in _read(stills):
        if isinstance(image, InputError):
            raise image
        yield image


def _read(stills: Collection[Still]) -> Iterator[tuple[Still, Image | InputError]]:
    """Yield each picture or its error. A video is read once, as far as the last frame that is wanted."""
    by_file: dict[str, dict[int, Still]] = {}
    for still in stills:
        by_file.setdefault(still.path, {})[still.frame] = still
    for path, wanted in by_file.items():
        last = wanted[max(wanted)]
        with closing(read_frames(path, bit_depth=last.bit_depth)) as items:
            for index, item in enumerate(islice(items, last.frame + 1)):
                if isinstance(item, InputError):
                    yield Still(path, index), item
                elif index in wanted:
                    yield wanted[index], item.image


def _for_calibration(stills: list[Still], given: int, seen: set[bytes]) -> list[Still]:
    chosen = _distinct(spread(stills, _MOST_CALIBRATED), seen)
    if len(chosen) < _FEWEST_CALIBRATED:
        raise DataError(f"Of {given} images, too few different ones are left to calibrate on. Give a hundred or more.")
    return chosen


def _distinct(stills: list[Still], seen: set[bytes]) -> list[Still]:
    """Return those that can be read and whose pixels have not been `seen`, and add theirs to that."""
    distinct = []
    for still, image in _read(stills):
        if isinstance(image, InputError):
            log.warning("Left out: %s", image)
        elif (pixels := sha256(image.data).digest()) not in seen:
            seen.add(pixels)
            distinct.append(still)
    return distinct


def _identity(path: str) -> bytes:
    """Return a key that is the same for copies of an image file."""
    with suppress(OSError):  # whoever decodes it will say why
        if not is_video(path):
            return sha256(Path(path).read_bytes()).digest()
    return bytes(Path(path))
