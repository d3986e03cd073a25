"""A small anchor-free instance segmenter, sized to train on one CPU core."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

IMAGE_SIZE = 384
STRIDES = (8, 16)  # no part is large enough to need a coarser level
PROTOTYPES = 16
_TOWER_WIDTH = 32


class Heads(NamedTuple):
    """What the network says about every cell, finest level first and row by row."""

    centres: Tensor  # (cells, 2) x and y in pixels
    strides: Tensor  # (cells,)
    xyxy: Tensor  # (B, cells, 4) pixels
    class_logits: Tensor  # (B, cells, classes)
    coefficients: Tensor  # (B, cells, PROTOTYPES)
    prototypes: Tensor  # (B, PROTOTYPES, H / 4, W / 4)


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()
    )


def _tower(inputs: int, outputs: int, initial_output: float) -> nn.Sequential:
    last = nn.Conv2d(_TOWER_WIDTH, outputs, 1)
    assert last.bias is not None
    nn.init.constant_(last.bias, initial_output)
    return nn.Sequential(_conv(inputs, _TOWER_WIDTH), _conv(_TOWER_WIDTH, _TOWER_WIDTH), last)


class _Residual(nn.Module):
    def __init__(self, width: int, waist: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_conv(width, waist), _conv(waist, width))

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.branch(features))


class Segmenter(nn.Module):
    """A residual trunk, a two-level pyramid, three towers a level, and a prototype branch."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        fine, coarse = 64, 96  # channels at the two levels
        self.to_stride_8 = nn.Sequential(
            _conv(3, 16, stride=2),
            _conv(16, 32, stride=2),
            _Residual(32, 16),
            _conv(32, fine, stride=2),
            _Residual(fine, 32),
        )
        self.to_stride_16 = nn.Sequential(_conv(fine, coarse, stride=2), _Residual(coarse, 48), _Residual(coarse, 48))
        self.top_down = nn.Sequential(_conv(coarse, fine, kernel=1), nn.Upsample(scale_factor=2))
        self.merge = _Residual(fine, 32)
        # Training starts from boxes of a typical size and from scores that say "nothing here".
        self.box_towers = nn.ModuleList(_tower(width, 4, initial_output=2) for width in (fine, coarse))
        self.class_towers = nn.ModuleList(_tower(width, classes, initial_output=-4.5) for width in (fine, coarse))
        self.mask_towers = nn.ModuleList(_tower(width, PROTOTYPES, initial_output=0) for width in (fine, coarse))
        self.prototype_branch = nn.Sequential(
            _conv(fine, 48), nn.Upsample(scale_factor=2), _conv(48, 32), _conv(32, PROTOTYPES, kernel=1)
        )

    def heads(self, images: Tensor) -> Heads:
        """Run the network on (B, 3, H, W) RGB from 0 to 1."""
        fine = self.to_stride_8(images)
        coarse = self.to_stride_16(fine)
        levels = (self.merge(fine + self.top_down(coarse)), coarse)

        def per_cell(towers: nn.ModuleList) -> Tensor:
            outputs = [tower(level).flatten(2) for tower, level in zip(towers, levels, strict=True)]
            return torch.cat(outputs, dim=2).transpose(1, 2)

        cells = torch.cat([_cells(level, stride) for level, stride in zip(levels, STRIDES, strict=True)])
        centres, strides = cells[:, :2], cells[:, 2]
        distances = per_cell(self.box_towers) * strides[:, None]
        return Heads(
            centres=centres,
            strides=strides,
            xyxy=torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=2),
            class_logits=per_cell(self.class_towers),
            coefficients=per_cell(self.mask_towers),
            prototypes=self.prototype_branch(levels[0]),
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions in the `yolov8` layout, and the prototypes.

        The first is (B, 4 + classes + PROTOTYPES, cells): centre x and y, width, height, scores and coefficients.
        """
        heads = self.heads(images)
        starts, ends = heads.xyxy[..., :2], heads.xyxy[..., 2:]
        columns = [(starts + ends) / 2, ends - starts, heads.class_logits.sigmoid(), heads.coefficients]
        return torch.cat(columns, dim=2).transpose(1, 2), heads.prototypes


def _cells(level: Tensor, stride: int) -> Tensor:
    """Return the (H * W, 3) centre x, centre y and stride of each cell of a feature map."""
    y, x = torch.meshgrid(torch.arange(level.shape[2]), torch.arange(level.shape[3]), indexing="ij")
    return torch.stack([x + 0.5, y + 0.5, torch.ones_like(x).float()], dim=2).reshape(-1, 3) * stride
