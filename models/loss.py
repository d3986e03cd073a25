"""The training loss: choose which cells answer for each part, then score their classes, boxes and masks."""

import torch
from torch import Tensor
from torch.nn import functional

from crops import CROP_SIZE, Crop
from network import Heads

_CELLS_PER_PART = 8
_MASK_POINTS_PER_SIDE = 24


def losses(heads: Heads, crops: list[Crop]) -> Tensor:
    """Return the (3,) class, box and mask losses of a batch, each weighted and ready to be summed."""
    wanted_scores = torch.zeros_like(heads.class_logits)
    box_loss = torch.zeros(())
    mask_loss = torch.zeros(())
    total_weight = torch.zeros(())
    # Unbinding once is much cheaper to differentiate than indexing the batch for each crop.
    per_crop = zip(crops, heads.xyxy.unbind(), heads.coefficients.unbind(), heads.prototypes.unbind(), strict=True)
    for index, (crop, xyxy, coefficients, prototypes) in enumerate(per_crop):
        if not len(crop.xyxy):
            continue
        cells, parts, weights = _assign(heads, index, crop)
        wanted_scores[index, cells, crop.class_ids[parts]] = weights
        found = xyxy[cells]
        truth = crop.xyxy[parts]
        # IoU has no gradient for a box that misses or is inside out; the distance in cells always has one.
        box_errors = 1 - _iou(found, truth) + 0.25 * (found - truth).abs().mean(dim=1) / heads.strides[cells]
        box_loss = box_loss + weights @ box_errors
        mask_loss = mask_loss + weights @ _mask_errors(coefficients[cells], prototypes, parts, crop)
        total_weight += weights.sum()
    class_loss = functional.binary_cross_entropy_with_logits(heads.class_logits, wanted_scores, reduction="sum")
    return torch.stack([class_loss, 4 * box_loss, 10 * mask_loss]) / total_weight.clamp(min=1)


@torch.no_grad()
def _assign(heads: Heads, index: int, crop: Crop) -> tuple[Tensor, Tensor, Tensor]:
    """Give each part the nearby cells that already describe it best. Return their indices, parts and weights.

    A weight is also the score that the cell should give. A part's best cell aims at the IoU of its box, so that
    scores rank boxes by quality.
    """
    boxes = crop.xyxy[:, None]
    slack = heads.strides[:, None] / 2  # so that a sliver between two rows of centres still has cells
    near = ((heads.centres > boxes[..., :2] - slack) & (heads.centres < boxes[..., 2:] + slack)).all(dim=2)
    iou = _iou(heads.xyxy[index], boxes) * near
    fitness = iou**4 * heads.class_logits[index].sigmoid().T[crop.class_ids] ** 0.5
    chosen = (fitness >= fitness.topk(_CELLS_PER_PART).values[:, -1:]) & (fitness > 0)
    chosen &= iou == (iou * chosen).amax(dim=0)  # a cell that two parts want goes to the one it fits
    fitness *= chosen
    weights = (fitness / fitness.amax(dim=1, keepdim=True)) ** 0.5 * (iou * chosen).amax(dim=1, keepdim=True)
    parts, cells = chosen.nonzero(as_tuple=True)
    return cells, parts, weights[parts, cells]


def _iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU of xyxy boxes, broadcast over the leading axes."""
    shared = _area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    return shared / (_area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared)


def _area(starts: Tensor, ends: Tensor) -> Tensor:
    width, height = (ends - starts).clamp(min=0).unbind(dim=-1)
    return width * height


def _mask_errors(coefficients: Tensor, prototypes: Tensor, parts: Tensor, crop: Crop) -> Tensor:
    """Return each cell's cross-entropy at a jittered grid of points over its part's box.

    Reading prototypes between their cells teaches edges finer than the stride, without enlarging whole masks.
    """
    side = torch.arange(_MASK_POINTS_PER_SIDE)
    grid = torch.cartesian_prod(side, side)
    fractions = (grid + torch.rand(len(crop.xyxy), *grid.shape)) / _MASK_POINTS_PER_SIDE
    # One pixel beyond the box, because a predicted box may be that much too large.
    starts = (crop.xyxy[:, None, :2] - 1).clamp(min=0)
    ends = (crop.xyxy[:, None, 2:] + 1).clamp(max=CROP_SIZE)
    points = (starts + fractions * (ends - starts)) / CROP_SIZE

    x, y = (points * len(crop.owners)).long().clamp(max=len(crop.owners) - 1).unbind(dim=2)
    truth = crop.owners[y, x] == torch.arange(len(crop.xyxy))[:, None]
    sampled = functional.grid_sample(prototypes[None], 2 * points[None] - 1, padding_mode="border", align_corners=False)
    logits = torch.einsum("ck,knp->cnp", coefficients, sampled[0])[torch.arange(len(parts)), parts]
    return functional.binary_cross_entropy_with_logits(logits, truth[parts].float(), reduction="none").mean(dim=1)
