"""Generated scenes of nuts, washers and bolts on a conveyor belt, with exact ground truth.

A seed gives the same pixels only while the random draws, here and in `parts`, keep their order.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from foveate.arrays import Bitmap, Floats, Image, Ints, Size
from foveate.demo.parts import NAMES, Lamp, Shape, Sprite, render, smooth_noise
from foveate.ops.masks import cropped

__all__ = ["NAMES", "Scene", "clip", "scene"]

_MIN_SIDE = 32
_FRAMES_TO_CROSS = 160  # about five seconds at 30 fps
_HUDDLED_SHARE = 0.35  # of parts that are laid against or over a neighbour
_SENSOR_NOISE_ROWS = 32
_BELT_COLOURS = ((78, 92, 26), (104, 68, 30), (58, 54, 50), (58, 92, 38), (84, 70, 54))  # BGR


@dataclass(frozen=True, eq=False)
class Scene:
    """A picture and every part that shows in it, however little.

    Attributes:
        image: (H, W, 3) BGR.
        xyxy: (N, 4) pixels, tight round what is visible of each part.
        class_ids: (N,) indices into `NAMES`.
        part_ids: (N,) the same for a part in every frame of a clip.
        owners: (H, W) the index of the part that shows at each pixel, or -1.
    """

    image: Image
    xyxy: Floats
    class_ids: Ints
    part_ids: Ints
    owners: NDArray[np.int16] = field(repr=False)

    @cached_property
    def masks(self) -> Bitmap:
        """The visible pixels of each part, as (N, H, W)."""
        return np.asarray(self.owners == np.arange(len(self.xyxy), dtype=np.int16)[:, None, None])


def scene(seed: int, size: Size = (540, 960)) -> Scene:
    """Generate a still of `size` (height, width). Parts are sized in proportion to the longer side."""
    rng = np.random.default_rng(seed)
    return next(_film(rng, size, crowding=rng.uniform(0.5, 1.3)))


def clip(seed: int, frames: int, size: Size = (540, 960)) -> Iterator[Scene]:
    """Generate frames of a belt that moves to the right at a pace for 30 fps. A longer clip continues a shorter one."""
    return itertools.islice(_film(np.random.default_rng(seed), size, crowding=0.85), frames)


@dataclass(frozen=True)
class _Part:
    """A part on the belt. `left` and `top` place its sprite in the first frame."""

    part_id: int
    class_id: int
    sprite: Sprite
    left: int
    top: int


def _film(rng: np.random.Generator, size: Size, crowding: float) -> Iterator[Scene]:
    """Yield what a fixed camera sees, without end."""
    if min(size) < _MIN_SIDE:
        raise ValueError(f"A scene needs a height and width of at least {_MIN_SIDE} pixels, got {size}.")
    height, width = size
    long_side = max(size)
    lamp = Lamp(bearing=rng.uniform(-math.pi, 0), slant=rng.uniform(0.6, 0.85))
    belt = _belt(rng, size)
    rail = _rail(rng, max(2, round(min(size) * rng.uniform(0.04, 0.06))), width)
    lighting = _lighting(rng, size, len(rail))
    noise = rng.integers(0, rng.integers(3, 8), (height + _SENSOR_NOISE_ROWS, width, 3), np.uint8)

    feed = _feed(rng, size, len(rail), crowding, lamp)
    parts = [next(feed)]
    for travel in itertools.count(0, max(1, round(long_side / _FRAMES_TO_CROSS))):
        while parts[-1].left + travel > -0.3 * long_side:  # further back than any sprite is wide
            parts.append(next(feed))
        parts = [part for part in parts if part.left + travel < width]

        image = np.roll(belt, travel, axis=1)
        for part in parts:
            _draw(image, part, travel)
        image[: len(rail)] = rail
        image[-len(rail) :] = rail[::-1]
        cv2.multiply(image, lighting, dst=image, scale=1 / 128)
        cv2.add(image, noise[travel * 7 % (_SENSOR_NOISE_ROWS - 1) :][:height], dst=image)
        yield _labelled(image, parts, travel, len(rail))


def _feed(rng: np.random.Generator, size: Size, rail: int, crowding: float, lamp: Lamp) -> Iterator[_Part]:
    """Yield parts without end, from the right edge of the first frame leftwards."""
    height, width = size
    long_side = max(size)
    spacing = long_side**2 / (30 * crowding * height)
    x = width + 0.05 * long_side
    taken = np.array([[x + long_side, 0, 0]])  # a disc out of reach, so that the first part has a neighbour
    part_ids = itertools.count()
    while True:
        x -= spacing * rng.uniform(0.5, 1.5)
        shape = Shape.random(rng, long_side)
        slack = max(height / 2 - rail - shape.reach()[1], 0)
        spots = rng.uniform((x - 0.03 * long_side, height / 2 - slack), (x, height / 2 + slack), (48, 2))
        discs = shape.discs() + np.pad(spots, ((0, 0), (0, 1)))[:, None]
        gaps = _gaps(discs, taken) / long_side
        huddled = (gaps > -0.014) & (gaps < 0)
        suitable = huddled if rng.random() < _HUDDLED_SHARE and huddled.any() else gaps > 0.004
        if not suitable.any():
            continue
        choice = suitable.argmax()
        taken = np.concatenate([taken[taken[:, 0] < x + 0.3 * long_side], discs[choice]])
        sprite = render(shape, lamp, rng)
        left, top = np.rint(spots[choice] - np.array(sprite.mask.shape[::-1]) / 2)
        yield _Part(next(part_ids), shape.class_id, sprite, int(left), int(top))


def _gaps(candidates: NDArray[np.float64], taken: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the gap from each of (S, K, 3) groups of discs to the nearest of (M, 3) discs. Overlaps are negative."""
    ours = candidates[:, :, None]
    distances = np.hypot(ours[..., 0] - taken[:, 0], ours[..., 1] - taken[:, 1])
    return np.asarray((distances - ours[..., 2] - taken[:, 2]).min(axis=(1, 2)))


def _draw(image: Image, part: _Part, travel: int) -> None:
    """Draw as much of a part and its shadow as is in the frame."""
    frame = 0, 0, image.shape[1], image.shape[0]
    colour, left, top = cropped((part.sprite.colour, part.left + travel, part.top), frame)
    transmission, _, _ = cropped((part.sprite.transmission, part.left + travel, part.top), frame)
    if colour.size:
        region = image[top : top + colour.shape[0], left : left + colour.shape[1]]
        region[:] = cv2.add(cv2.multiply(region, transmission, scale=1 / 255), colour)


def _labelled(image: Image, parts: list[_Part], travel: int, rail: int) -> Scene:
    """Add the ground truth, from the top of the pile down, so that each part owns only what nothing above it covers."""
    owners = np.full(image.shape[:2], -1, np.int16)
    between_rails = 0, rail, image.shape[1], image.shape[0] - rail
    seen: list[_Part] = []
    boxes = []
    for part in reversed(parts):
        mask, left, top = cropped((part.sprite.mask, part.left + travel, part.top), between_rails)
        region = owners[top : top + mask.shape[0], left : left + mask.shape[1]]
        visible = mask & (region < 0)
        if visible.any():
            region[visible] = len(seen)
            x, y, width, height = cv2.boundingRect(visible.view(np.uint8))
            boxes.append((left + x, top + y, left + x + width, top + y + height))
            seen.append(part)
    return Scene(
        image=image,
        xyxy=np.array(boxes, np.float32).reshape(-1, 4),
        class_ids=np.array([part.class_id for part in seen], np.int64),
        part_ids=np.array([part.part_id for part in seen], np.int64),
        owners=owners,
    )


def _to_bgr(brightness: Floats, colour: NDArray[np.float64]) -> Image:
    channels = [cv2.convertScaleAbs(brightness, alpha=float(level)) for level in colour]
    return np.asarray(cv2.merge(channels), np.uint8)


def _belt(rng: np.random.Generator, size: Size) -> Image:
    """Draw woven, worn rubber whose right edge joins its left."""
    height, width = size
    long_side = max(size)
    threads = max(1, round(width / max(long_side / rng.uniform(90, 130), 4)))
    phase = np.arange(long_side, dtype=np.float32) * (2 * math.pi * threads / width)
    weave = np.sin(phase[:height, None]) * np.sin(phase[None, :width])
    tracks = smooth_noise(rng, (height, 1), (12, 1)) + 0.6 * smooth_noise(rng, (height, 1), (110, 1))
    stains = smooth_noise(rng, size, (6, 10)) + 0.6 * smooth_noise(rng, size, (70, 14))
    stains -= (stains[:, -1:] - stains[:, :1]) * np.linspace(0, 1, width, dtype=np.float32)  # hides the join
    brightness = 1 + rng.uniform(0.05, 0.11) * weave + 0.03 * tracks + 0.028 * stains
    brightness += 0.025 * rng.standard_normal(size, np.float32)

    scuffs = np.zeros(size, np.uint8)
    for _ in range(60):
        start = rng.uniform(0, (width, height))
        end = start + rng.normal(0, (0.03, 0.002)) * long_side * rng.choice((0.03, 1))  # a speck or a scratch
        cv2.line(scuffs, start.astype(int).tolist(), end.astype(int).tolist(), rng.uniform(10, 60), 1, cv2.LINE_AA)
    brightness += scuffs.astype(np.float32) / 255
    return _to_bgr(brightness, rng.choice(_BELT_COLOURS) * rng.uniform(0.9, 1.1, 3) * rng.uniform(0.85, 1.15))


def _rail(rng: np.random.Generator, height: int, width: int) -> Image:
    """Draw the upper guide rail: a slotted extrusion of brushed aluminium."""
    positions = (0, 0.22, 0.27, 0.46, 0.52, 0.58, 0.8, 0.88, 1)
    levels = (0.72, 0.86, 0.22, 0.34, 1.1, 0.86, 0.78, 1.15, 0.3)
    profile = np.interp(np.linspace(0, 1, height), positions, levels).astype(np.float32)[:, None]
    brushing = 0.03 * smooth_noise(rng, (height, width), (height, 16)) + 0.07 * smooth_noise(rng, (1, width), (1, 5))
    return _to_bgr(profile * (1 + brushing), np.array([186, 180, 174]) * rng.uniform(0.8, 1.05))


def _lighting(rng: np.random.Generator, size: Size, rail: int) -> Image:
    """Return the gain at each pixel, where 128 is 1: a tinted pool of light, and the rails' shadows."""
    height, width = size
    x = np.linspace(-1, 1, width, dtype=np.float32)[None, :] - rng.uniform(-0.3, 0.3)
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None] - rng.uniform(-0.3, 0.3)
    pool = rng.uniform(1.05, 1.25) / (1 + rng.uniform(0.15, 0.4) * (x**2 + 0.6 * y**2))
    rows = np.arange(height, dtype=np.float32)[:, None]
    from_rail = np.minimum(rows, rows[::-1]) - rail
    shadow = 1 - 0.65 * np.exp(-np.abs(from_rail) / (0.45 * rail)) * (from_rail >= 0)
    warmth = rng.uniform(-0.04, 0.04)
    return _to_bgr(np.asarray(pool * shadow, np.float32), 128 * np.array([1 - warmth, 1, 1 + warmth]))
