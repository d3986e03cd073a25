"""A model that is ready to export, whichever family it comes from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import PIL.Image
import torch
from torch import Tensor, nn

from foveate.agreement.report import Differences
from foveate.arrays import Image
from foveate.spec import ModelSpec
from foveate.tasks import task_of


@dataclass(frozen=True)
class Source:
    """A model to trace, and the reference that its export must agree with."""

    spec: ModelSpec
    deployed: nn.Module  # what gets traced: it may be fused or otherwise rearranged
    original: nn.Module  # the reference, as it was trained
    prepare: Callable[[Image], Tensor]  # the training code's own preprocessing: BGR -> (3, height, width)
    limits: Differences = field(default_factory=dict)  # in place of the check's usual ones


def leading_tensors(outputs: Any, spec: ModelSpec) -> tuple[Tensor, ...]:
    """Return the outputs that the spec's task needs. Training code returns its raw maps after those."""

    def flatten(value: Any) -> list[Any]:
        return [leaf for item in value for leaf in flatten(item)] if isinstance(value, tuple | list) else [value]

    return tuple(flatten(outputs)[: len(task_of(spec).outputs)])


def pillow_picture(image: Image) -> PIL.Image.Image:
    """Convert BGR bytes to an RGB Pillow image."""
    return PIL.Image.fromarray(image[..., ::-1])


def rgb_planes(image: Image) -> Tensor:
    """Convert BGR bytes to (3, height, width) RGB from 0 to 1."""
    return torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1) / 255
