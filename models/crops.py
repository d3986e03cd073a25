"""Training data: augmented square crops of generated scenes, at the scale that the network sees."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foveate.demo.conveyor import Scene, scene
from network import IMAGE_SIZE

CROP_SIZE = 160
_LABEL_SCALE = 2  # labels are finer than the crop because masks are scored at the source's size
_LETTERBOX_GREY = (114, 114, 114)
_LONG_SIDES = (384, 480, 640, 640, 960, 960)
_ASPECTS = (9 / 16, 9 / 16, 3 / 4)


class Crop(NamedTuple):
    """One training example. `owners` covers the image at a finer scale, with each part's index or -1."""

    image: Tensor  # (3, S, S) RGB from 0 to 1
    xyxy: Tensor  # (N, 4) pixels
    class_ids: Tensor  # (N,)
    owners: Tensor


def training_scene(seed: int) -> Scene:
    """Generate a scene of a size that the seed picks.

    Sizes vary so that the network meets both the softness of small sources and the aliasing of large ones.
    """
    long_side = _LONG_SIDES[seed % len(_LONG_SIDES)]
    aspect = _ASPECTS[seed // len(_LONG_SIDES) % len(_ASPECTS)]
    return scene(seed, (round(long_side * aspect), long_side))


def random_crop(source: Scene, rng: np.random.Generator) -> Crop:
    """Cut out a turned, scaled and recoloured window. It may reach past the scene, into the grey of a letterbox."""
    to_crop = _random_view(source.owners.shape, rng)
    image = cv2.warpAffine(
        _recolour(source.image, rng), _between_centres(to_crop), (CROP_SIZE,) * 2, borderValue=_LETTERBOX_GREY
    )
    source_owners = cv2.warpAffine(
        source.owners,
        _between_centres(to_crop * _LABEL_SCALE),
        (CROP_SIZE * _LABEL_SCALE,) * 2,
        flags=cv2.INTER_NEAREST,
        borderValue=(-1,),
    )
    owners = np.full_like(source_owners, -1)
    boxes: list[tuple[int, int, int, int]] = []
    class_ids = []
    for index, class_id in enumerate(source.class_ids):
        mask = source_owners == index
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        if min(width, height) > _LABEL_SCALE:
            owners[mask] = len(boxes)
            boxes.append((x, y, x + width, y + height))
            class_ids.append(class_id)
    return Crop(
        image=torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).permute(2, 0, 1) / 255,
        xyxy=torch.tensor(boxes).reshape(-1, 4) / _LABEL_SCALE,
        class_ids=torch.tensor(class_ids, dtype=torch.int64),
        owners=torch.from_numpy(owners),
    )


def _random_view(size: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.float64]:
    """Return a (2, 3) affine map from scene to crop, with coordinates measured from pixel corners."""
    scale = IMAGE_SIZE / max(size) * np.exp(rng.normal(0, 0.1))
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.3 else rng.integers(4) * np.pi / 2
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = scale * turn * (1, rng.choice((-1, 1)))
    inset = 0.38 * CROP_SIZE / scale
    centre = inset + rng.random(2) * (np.array(size[::-1]) - 2 * inset)
    return np.column_stack([linear, CROP_SIZE / 2 - linear @ centre])


def _between_centres(affine: NDArray[np.float64]) -> NDArray[np.float64]:
    """Restate a map for OpenCV, which measures from pixel centres."""
    return np.column_stack([affine[:, :2], affine @ (0.5, 0.5, 1) - 0.5])


def _recolour(image: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    gains = np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.05, 3))
    return np.asarray(cv2.transform(image, np.diag(gains)), np.uint8)
