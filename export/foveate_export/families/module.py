"""Any `nn.Module`, described by its owner's spec."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from foveate.arrays import Image
from foveate.ops.preparing import fit_for, prepare
from foveate.options import network_size
from foveate.spec import ModelSpec
from foveate_export.source import Source, rgb_planes


def module_source(module: nn.Module, spec: ModelSpec) -> Source:
    """Make a source of a copy of the module. With no training code to ask, the reference uses our own preprocessing."""
    spec = replace(spec, imgsz=network_size(spec.imgsz, spec.stride))
    recipe = spec.preprocessing
    mean, std = (torch.tensor(values[: recipe.planes]).view(-1, 1, 1) for values in (recipe.mean, recipe.std))

    def as_input(image: Image) -> Tensor:
        fit = fit_for(spec, (image.shape[0], image.shape[1]), spec.imgsz)
        planes = rgb_planes(prepare(image, recipe, fit, np.empty((*fit.network, recipe.planes), np.uint8)))
        return ((planes if recipe.channels == "rgb" else planes.flip(0)) - mean) / std

    module = deepcopy(module).cpu().float().eval()
    return Source(spec, module, module, as_input)
