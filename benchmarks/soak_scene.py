"""The soak's scene, in which all that should be counted is known: parts that are parked, and parts that pass."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from foveate.arrays import Image, Size
from foveate.demo.conveyor import scene
from foveate.ops.overlap import box_iou
from support.cameras import ffmpeg
from support.watching import write_stream

PLACES = {
    "anchor": "centre",
    "lines": {"gate": {"start": [0.5, 1], "end": [0.5, 0]}},
    "zones": {"bay": {"points": [[0.4, 0], [0.7, 0], [0.7, 1], [0.4, 1]]}},
}
PARKED = 2  # in the zone; one of them stands on the line

_HEIGHT, _WIDTH = 360, 640
_FPS = 10
_PERIOD = 16  # seconds from one passing part to the next
_SPACING = 320  # pixels, likewise
_LANE = 100  # its y
_PARKING = (120, 270), (320, 270), (400, 270)
_MARGIN = 4


class Passes(NamedTuple):
    """How the events of one camera compare with its scene."""

    due: int
    missed: int
    surplus: int  # counted twice, or never happened


def write_clip(path: Path, size: Size, codec: str, seconds: float) -> Path:
    """Write at least that much of the scene, by repeating one period."""
    part, background = _cut_out()
    images = [_picture(part, background, number / _FPS) for number in range(_PERIOD * _FPS)]
    period = write_stream(path.with_stem("period"), [cv2.resize(image, size[::-1]) for image in images], codec, _FPS)
    ffmpeg("-y", "-stream_loop", int(seconds // _PERIOD), "-i", period, "-c", "copy", path)
    return path


def compare(events: Iterable[dict[str, Any]], began: float, ended: float) -> Passes:
    """Hold one camera's events to the scene, whose time 0 was at the Unix time `began`."""
    counted = Counter[tuple[str, int]]()  # by way and the number of the passing part
    parked = Counter[str]()
    for event in events:
        left, top, right, _ = event["box"]
        way = event.get("direction", event["event"])
        scale = (right - left) / (_cut_out()[0].shape[1] - 2 * _MARGIN)  # which of its sizes the camera had
        if top / scale > _HEIGHT / 2:
            parked[way] += 1
        elif way != "leave":
            x = (left + right) / 2 / scale
            counted[way, round((event["time"] - began) / _PERIOD - x / _SPACING)] += 1
    # Those that were wholly before the places at the start, and past them at the end.
    numbers = range(1, int((ended - began) / _PERIOD) - 2)
    due = {(way, number) for way in ("enter", "forward") for number in numbers}
    surplus = sum(count - (way != "backward") for (way, _), count in counted.items())
    surplus += parked.total() - min(parked["enter"], PARKED)
    return Passes(len(due) + PARKED, len(due - counted.keys()) + max(PARKED - parked["enter"], 0), surplus)


@cache
def _cut_out() -> tuple[Image, Image]:
    """Give a part that lies alone in a generated scene, and an empty belt."""
    belt = scene(1, (_HEIGHT, _WIDTH))
    boxes = np.rint(belt.xyxy).astype(int) + np.array([-1, -1, 1, 1]) * _MARGIN
    is_whole = (boxes[:, :2] > 0).all(axis=1) & (boxes[:, 2:] < (_WIDTH, _HEIGHT)).all(axis=1)
    is_alone = (box_iou(boxes, boxes) > 0).sum(axis=1) == 1
    left, top, right, bottom = boxes[is_whole & is_alone][0]
    return belt.image[top:bottom, left:right], np.full_like(belt.image, np.median(belt.image, (0, 1)))


def _picture(part: Image, background: Image, seconds: float) -> Image:
    height, width = part.shape[:2]
    canvas = cv2.copyMakeBorder(background, 0, 0, _SPACING, _SPACING, cv2.BORDER_REPLICATE)
    passing = [(round(_SPACING * (seconds / _PERIOD + ahead)), _LANE) for ahead in (-1, 0, 1, 2)]
    for x, y in (*_PARKING, *passing):
        if -width < x < _WIDTH + width:
            left = _SPACING + x - width // 2
            canvas[y - height // 2 :, left:][:height, :width] = part
    return np.ascontiguousarray(canvas[:, _SPACING:-_SPACING], np.uint8)
