"""Drawing one metal part from above: a height field, shaded by the lamps that it reflects."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from foveate.arrays import Bitmap, Floats, Image

NAMES = ("nut", "washer", "bolt")
NUT, WASHER, BOLT = range(len(NAMES))

_SUPERSAMPLING = 2
_FLATS_PER_CORNER = math.sqrt(3) / 2  # a hexagon's width across its flats, over that across its corners
_BOLT_HEAD_RADIUS = 1.62  # in shank radii
_BOLT_HEAD_LENGTH = 1.45
_FINISHES = (  # linear BGR reflectance
    (0.80, 0.76, 0.72),  # zinc
    (0.66, 0.66, 0.66),  # stainless steel
    (0.86, 0.74, 0.62),  # blue zinc
    (0.20, 0.58, 0.86),  # brass
    (0.26, 0.42, 0.88),  # copper
    (0.26, 0.23, 0.21),  # blackened steel
)
_FINISH_SHARES = (0.26, 0.22, 0.12, 0.22, 0.09, 0.09)


@dataclass(frozen=True)
class Shape:
    """A part's outline in pixels. A bolt's `radius` is its shank's; only a bolt has a `length`."""

    class_id: int
    radius: float
    length: float
    angle: float

    @classmethod
    def random(cls, rng: np.random.Generator, long_side: int) -> Shape:
        """Choose any kind of part at any angle, sized for a picture whose longer side is `long_side`."""
        class_id = int(rng.integers(len(NAMES)))
        angle = rng.uniform(0, 2 * math.pi)
        if class_id == BOLT:
            radius = rng.uniform(0.0145, 0.0195) * long_side
            return cls(class_id, radius, radius * rng.uniform(7, 10.5), angle)
        return cls(class_id, rng.uniform(0.034, 0.052) * long_side, 0, angle)

    def discs(self) -> NDArray[np.float64]:
        """Return the (K, 3) x, y and radius of discs that roughly cover the part, about its centre."""
        if self.class_id != BOLT:
            return np.array([[0, 0, self.radius]], np.float64)
        along = np.linspace(-1, 1, 7) * (self.length / 2 - self.radius)
        radii = self.radius * np.array([_BOLT_HEAD_RADIUS, 1, 1, 1, 1, 1, 1])
        return np.stack([along * math.cos(self.angle), along * math.sin(self.angle), radii], axis=1)

    def reach(self) -> tuple[float, float]:
        """Return the furthest that the part can extend from its centre, in x and in y."""
        if self.class_id != BOLT:
            return self.radius, self.radius
        cos, sin = abs(math.cos(self.angle)), abs(math.sin(self.angle))
        half_length = self.length / 2
        head = self.radius * _BOLT_HEAD_RADIUS
        return half_length * cos + head * sin, half_length * sin + head * cos


@dataclass(frozen=True)
class Lamp:
    """The main light: where it stands in the picture's plane, and its angle from the vertical. In radians."""

    bearing: float
    slant: float


@dataclass(frozen=True)
class Sprite:
    """A part and its shadow, centred in a patch. Drawn as `background * transmission / 255 + colour`."""

    colour: Image
    transmission: Image
    mask: Bitmap


@dataclass(frozen=True)
class _Surface:
    """Per-sample geometry in pixels. `exposure` scales the light that leaves: low in grooves, high on a sheen."""

    inside: Bitmap
    height: Floats
    exposure: Floats


def render(shape: Shape, lamp: Lamp, rng: np.random.Generator) -> Sprite:
    """Draw `shape` in a random metal finish."""
    half_width, half_height = (math.ceil(reach) + 1 for reach in shape.reach())
    x = _sample_positions(half_width)[None, :]
    y = _sample_positions(half_height)[:, None]
    cos, sin = math.cos(shape.angle), math.sin(shape.angle)
    along = x * cos + y * sin
    across = y * cos - x * sin
    build = {NUT: _nut, WASHER: _washer, BOLT: _bolt}[shape.class_id]
    surface = build(along, across, shape, lamp, rng)

    inside = surface.inside.astype(np.float32)
    colour = _shade(surface, lamp, rng) * inside[..., None]
    size = (2 * half_width, 2 * half_height)
    thickness = shape.radius * {NUT: 0.42, WASHER: 0.16, BOLT: 0.85}[shape.class_id]
    return _with_shadow(_shrink(colour, size), _shrink(inside, size), thickness, lamp)


def smooth_noise(rng: np.random.Generator, size: tuple[int, ...], cells: tuple[int, int]) -> Floats:
    """Return noise of about unit spread over `size` (height, width), from `cells` (rows, columns) random values."""
    coarse = rng.standard_normal(cells, np.float32)
    return np.asarray(cv2.resize(coarse, (size[1], size[0]), interpolation=cv2.INTER_CUBIC), np.float32)


def _sample_positions(half_size: int) -> Floats:
    count = 2 * half_size * _SUPERSAMPLING
    return np.asarray((np.arange(count) + 0.5) / _SUPERSAMPLING - half_size, np.float32)


def _shrink(field: Floats, size: tuple[int, int]) -> Floats:
    return np.asarray(cv2.resize(field, size, interpolation=cv2.INTER_AREA), np.float32)


def _rounded_edge(distance_inside: NDArray[np.floating], radius: float) -> Floats:
    """Return how far the surface has dropped at each distance from an edge that is rounded over `radius`."""
    return np.asarray(0.6 * radius * np.clip(1 - distance_inside / radius, 0, 1.5) ** 2, np.float32)


def _turned_sheen(along: Floats, across: Floats, shape: Shape, lamp: Lamp, rng: np.random.Generator) -> Floats:
    """Return the exposure of a face that a lathe has turned: fine rings, and two bright wedges towards the lamp."""
    distance = np.hypot(along, across) + 1e-3
    bearing = lamp.bearing - shape.angle + rng.normal(0, 0.2)
    alignment = ((along * math.cos(bearing) + across * math.sin(bearing)) / distance) ** 2
    wedges = (alignment**2) ** 2 + 0.3 * ((1 - alignment) ** 2) ** 2
    rings = rng.standard_normal(64, np.float32)[np.minimum(distance * (56 / shape.radius), 63).astype(np.intp)]
    return np.asarray((1 + rng.uniform(0.7, 1.7) * (wedges - 0.3)) * (1 + 0.08 * rings), np.float32)


def _nut(along: Floats, across: Floats, shape: Shape, lamp: Lamp, rng: np.random.Generator) -> _Surface:
    """Model a hexagonal nut with a countersunk, threaded bore."""
    distance = np.hypot(along, across)
    flats = shape.radius * _FLATS_PER_CORNER
    to_flat = flats - np.maximum(np.abs(across), np.abs(across) / 2 + np.abs(along) * _FLATS_PER_CORNER)
    bore = flats * rng.uniform(0.47, 0.54)
    countersink = bore * 1.36
    depth = np.clip((countersink - distance) / (countersink - bore), 0, 1)
    # The thread is a spiral, so its phase gains one turn round the bore.
    thread = np.sin(depth * (5 * math.pi) + np.arctan2(across, along)) * (depth > 0)
    chamfer = np.maximum(distance - 0.93 * flats, 0)
    height = (0.035 * thread - 0.75 * depth) * (countersink - bore) - 0.6 * chamfer
    height -= _rounded_edge(to_flat, 0.07 * flats)
    face = (depth == 0) & (chamfer == 0)
    exposure = np.where(face, _turned_sheen(along, across, shape, lamp, rng), 1 - depth * (0.55 - 0.3 * thread))
    return _Surface((to_flat > 0) & (distance > bore) & (distance < 0.98 * shape.radius), height, exposure)


def _washer(along: Floats, across: Floats, shape: Shape, lamp: Lamp, rng: np.random.Generator) -> _Surface:
    """Model a slightly dished washer."""
    distance = np.hypot(along, across)
    bore = shape.radius * rng.uniform(0.38, 0.56)
    to_edge = np.minimum(shape.radius - distance, distance - bore)
    dish = rng.uniform(-0.02, 0.07) * distance**2 / shape.radius
    height = -dish - _rounded_edge(to_edge, shape.radius * rng.uniform(0.06, 0.1))
    return _Surface(to_edge > 0, height, _turned_sheen(along, across, shape, lamp, rng))


def _bolt(along: Floats, across: Floats, shape: Shape, lamp: Lamp, rng: np.random.Generator) -> _Surface:
    """Model a bolt on its side, with a hexagonal or a knurled round head."""
    radius = shape.radius
    head_radius = radius * _BOLT_HEAD_RADIUS
    head_length = radius * _BOLT_HEAD_LENGTH
    off_axis = np.abs(across)
    from_top = shape.length / 2 + along
    to_tip = shape.length / 2 - along

    turns = (to_tip + 0.09 * across) / (radius * rng.uniform(0.36, 0.44))
    threaded = to_tip < (shape.length - head_length) * rng.uniform(0.6, 1.1)
    groove = np.abs(2 * (turns - np.floor(turns)) - 1) * threaded
    shank_radius = np.minimum(radius * (1 - 0.15 * groove), 0.7 * radius + to_tip)
    shank = np.sqrt(np.maximum(shank_radius**2 - across**2, 0))
    head_shadow = np.clip(0.25 + (from_top - head_length) / radius, 0.25, 1)

    head_outline = head_radius - np.maximum(0.22 * radius - from_top, 0)
    if rng.random() < 0.65:
        head = np.minimum(head_radius * _FLATS_PER_CORNER, (head_radius - off_axis) * 0.75 + 0.5 * head_radius)
        head -= 0.12 * across**2 / radius
    else:
        head = np.sqrt(np.maximum(head_radius**2 - across**2, 0))
        knurled = np.abs(from_top - 0.55 * head_length) < 0.33 * head_length
        head += 0.03 * radius * knurled * np.sin(20 * np.arcsin(np.clip(across / head_radius, -1, 1)))
    head -= _rounded_edge(np.minimum(from_top, head_length - from_top), 0.22 * radius)

    in_head = from_top < head_length
    inside = (from_top > 0) & (to_tip > 0) & (off_axis < np.where(in_head, head_outline, shank_radius))
    exposure = np.where(in_head, 1, 1.25 * head_shadow * (1 - 0.7 * groove**2))
    return _Surface(inside, np.where(in_head, head, shank), exposure)


def _shade(surface: _Surface, lamp: Lamp, rng: np.random.Generator) -> Floats:
    """Return (H, W, 3) BGR from 0 to 1. Metal scatters no light, so each sample shows what it mirrors."""
    size = surface.height.shape
    slope_y, slope_x = np.gradient(surface.height.astype(np.float32), 1 / _SUPERSAMPLING)
    slope_x += rng.normal(0, 0.035)  # no part lies quite flat
    slope_y += rng.normal(0, 0.035)
    twice_nz_squared = 2 / (1 + slope_x**2 + slope_y**2)
    # The camera's ray, once the surface has reflected it.
    ray_x = -slope_x * twice_nz_squared
    ray_y = -slope_y * twice_nz_squared
    ray_z = twice_nz_squared - 1

    def glow(bearing: float, slant: float, focus: float) -> Floats:
        sideways = ray_x * math.cos(bearing) + ray_y * math.sin(bearing)
        return np.asarray(np.exp(focus * (sideways * math.sin(slant) + ray_z * math.cos(slant) - 1)), np.float32)

    light = 0.035 + 0.26 * np.maximum(ray_z, 0) ** 2
    light += 3.0 * glow(lamp.bearing, lamp.slant, rng.uniform(7, 11))
    light += 0.9 * glow(lamp.bearing + 1.0, 1.5, 6) + 0.7 * glow(lamp.bearing + math.pi, 1.25, 10)
    tarnish = rng.uniform(0.03, 0.11) * smooth_noise(rng, size, (9, 9))
    grain = 0.04 * smooth_noise(rng, size, (size[0] // 3 + 1, size[1] // 3 + 1))
    light *= np.maximum(surface.exposure * (1 + tarnish + grain), 0) * rng.uniform(0.9, 1.4)

    finish = _FINISHES[rng.choice(len(_FINISHES), p=_FINISH_SHARES)]
    # Highlights roll off towards white as on a sensor; the power is the display's gamma, with added contrast.
    channels = [(1 - np.exp(-1.35 * reflectance * light)) ** 0.62 for reflectance in finish]
    return np.stack(channels, axis=-1).astype(np.float32)


def _with_shadow(colour: Floats, coverage: Floats, thickness: float, lamp: Lamp) -> Sprite:
    """Add a soft cast shadow and a tight contact shadow round a premultiplied part."""
    throw = thickness * math.tan(lamp.slant) * 0.8
    margin = math.ceil(throw + thickness) + 1
    colour = np.pad(colour, ((margin, margin), (margin, margin), (0, 0)))
    coverage = np.pad(coverage, margin)
    away = np.array([[1, 0, -throw * math.cos(lamp.bearing)], [0, 1, -throw * math.sin(lamp.bearing)]])
    cast = cv2.GaussianBlur(cv2.warpAffine(coverage, away, coverage.shape[::-1]), (0, 0), 0.38 * thickness)
    contact = cv2.GaussianBlur(coverage, (0, 0), 0.22 * thickness)
    transmission = (1 - coverage) * (1 - 0.58 * cast) * (1 - 0.6 * contact)
    return Sprite(
        colour=np.rint(255 * colour).astype(np.uint8),
        transmission=np.rint(255 * transmission).astype(np.uint8)[..., None].repeat(3, axis=2),
        mask=coverage >= 0.5,
    )
