import cv2
import numpy as np
import pytest

import foveate
from foveate.ops import decode_masks, letterbox
from support.compare import mask_iou
from support.needs import needs_torch


def blob_prototypes(size, centre, radius):
    """What a perfect network would give for a disc: the picture itself, padded and averaged down to the mask grid."""
    rows, columns = np.indices(size) + 0.5
    distance = np.hypot(columns - centre[0], rows - centre[1])
    padded, fit = letterbox((114 + radius - distance).astype(np.float32), 640, 32)
    return cv2.resize(padded - 114, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)[None], fit


@pytest.mark.parametrize(
    "size", [(1080, 1920), (715, 1283), (1283, 715), (427, 640), (333, 501), (1999, 1201), (97, 211)]
)
def test_f6_a_known_shape_comes_back_in_its_place(size):
    centre, radius = np.array([0.61 * size[1], 0.37 * size[0]]), min(size) / 5
    prototypes, fit = blob_prototypes(size, centre, radius)
    [mask] = decode_masks(prototypes, [[1]], [[0, 0, size[1], size[0]]], fit).dense()
    np.testing.assert_allclose(np.argwhere(mask).mean(axis=0)[::-1] + 0.5, centre, atol=0.25)
    assert mask.sum() == pytest.approx(np.pi * radius**2, rel=0.02)


@pytest.mark.parametrize("radius", [25, 60, 300])
def test_f7_a_disc_at_1080p_is_enlarged_first_and_thresholded_last(radius):
    needs_torch()
    import torch
    from torch.nn.functional import interpolate

    centre = np.array([701.3, 502.8])
    prototypes, fit = blob_prototypes((1080, 1920), centre, radius)
    box = np.concatenate([centre - 0.9 * radius, centre + radius])  # it cuts the disc's top and left
    [mask] = decode_masks(prototypes, [[1]], [box], fit).dense()

    enlarged = interpolate(torch.tensor(prototypes[None, :, 3:-3]), (1080, 1920), mode="bilinear")[0, 0].numpy()
    rows, columns = np.indices(mask.shape)
    inside = (columns >= box[0]) & (columns < box[2]) & (rows >= box[1]) & (rows < box[3])
    assert mask_iou(mask, (enlarged > 0) & inside) >= 0.995
    assert not mask[~inside].any()


def test_boxes_that_are_empty_or_outside_the_picture_give_empty_masks():
    _, fit = letterbox(np.zeros((100, 200, 3), np.uint8), 64, 32)
    boxes = [[10, 10, 10, 50], [300, 300, 400, 400], [-9, -9, 500, 500], [50, 50, 40, 40]]
    assert decode_masks(np.ones((1, 8, 16)), np.ones((4, 1)), boxes, fit).areas.tolist() == [0, 0, 20_000, 0]


def test_wrong_shapes_are_named():
    _, fit = letterbox(np.zeros((64, 64, 3), np.uint8), 64)
    with pytest.raises(foveate.OptionError, match=r"\(1, 32, 16, 16\)"):
        decode_masks(np.ones((1, 32, 16, 16)), np.ones((1, 32)), [[0, 0, 9, 9]], fit)
