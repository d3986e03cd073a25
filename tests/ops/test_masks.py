import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask

import foveate
from foveate.ops import Masks


@st.composite
def placed_bitmaps(draw):
    bitmap = draw(arrays(bool, st.tuples(st.integers(0, 12), st.integers(0, 12))))
    left, top, right, bottom = (draw(st.sampled_from([0, 0, 1, 700])) for _ in range(4))
    size = max(top + bitmap.shape[0] + bottom, 1), max(left + bitmap.shape[1] + right, 1)
    return Masks([bitmap], np.array([[left, top]]), size)


@given(placed_bitmaps())
def test_f8_rle_and_areas_equal_pycocotools(masks):
    expected = coco_mask.encode(np.asfortranarray(masks.dense()[0], np.uint8))
    assert masks.rle() == [{"size": expected["size"], "counts": expected["counts"].decode()}]
    assert masks.areas.tolist() == [coco_mask.area(expected)]


def test_dense_puts_each_bitmap_at_its_origin():
    masks = Masks([np.array([[True, False, True]])], np.array([[2, 1]]), (3, 6))
    assert np.argwhere(masks.dense()).tolist() == [[0, 1, 2], [0, 1, 4]]


def test_polygons_keep_every_piece_and_hole():
    bitmap = np.zeros((60, 100), np.uint8)
    cv2.circle(bitmap, (30, 30), 20, 1, 9)
    bitmap[5:15, 80:95] = 1
    masks = Masks([bitmap.astype(bool), np.zeros((4, 4), bool)], np.array([[7, 11], [0, 0]]), (90, 120))
    [ring, block], nothing = masks.polygons()
    assert (len(ring.holes), block.holes, nothing) == (1, [], [])
    redrawn = np.zeros((90, 120), np.uint8)
    cv2.fillPoly(redrawn, [points.astype(np.int32) for points in (ring.outer, *ring.holes, block.outer)], 1)
    np.testing.assert_array_equal(redrawn, masks.dense()[0])


def test_origins_must_match_the_bitmaps():
    with pytest.raises(foveate.OptionError, match="origins"):
        Masks([np.ones((2, 2), bool)], np.zeros((2, 2), np.int64), (9, 9))
