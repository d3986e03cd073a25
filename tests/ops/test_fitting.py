import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from foveate.ops import crop_resize, letterbox, resize_crop
from support.needs import needs_torch

sides = st.integers(24, 1400)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


@given(height=sides, width=sides, size=st.sampled_from([(640, 640), (384, 640), (320, 96)]), tight=st.booleans())
def test_letterbox_equals_ultralytics(height, width, size, tight):
    needs_torch()
    from foveate_export.families.common import guest_imports

    with guest_imports():
        from ultralytics.data.augment import LetterBox

    image = noise(height, width)
    expected = LetterBox(size, auto=tight, stride=32)(image=image)
    np.testing.assert_array_equal(letterbox(image, size, 32 if tight else None)[0], expected)


def test_a_camera_frame_is_padded_only_to_the_stride():
    assert letterbox(noise(1080, 1920), 640, stride=32)[0].shape == (384, 640, 3)


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1)])
def test_slivers_keep_a_pixel(size):
    padded, _ = letterbox(np.zeros((*size, 3), np.uint8), 640, 32)
    assert (padded == 0).any()


@pytest.mark.parametrize("size", [(201, 333), (333, 201), (480, 640), (97, 613)])
def test_boxes_map_back_to_where_they_were_drawn(size):
    image = np.zeros((*size, 3), np.uint8)
    image[20:71, 33:150] = 255
    padded, fit = letterbox(image, 1280, 32)
    left, top, width, height = cv2.boundingRect((padded[..., 0] > 127).astype(np.uint8))
    boxes = fit.to_source(np.array([[left, top, left + width, top + height], [-50, -50, 9000, 9000]]))
    np.testing.assert_allclose(boxes, [[33, 20, 150, 71], [0, 0, size[1], size[0]]], atol=0.26)


@example(height=24, width=1399, fraction=0.875, name="bilinear")
@given(height=sides, width=sides, fraction=st.sampled_from([1, 0.875]), name=st.sampled_from(["bilinear", "bicubic"]))
def test_resize_crop_equals_torchvision(height, width, fraction, name):
    needs_torch()
    from torchvision import transforms

    image = noise(height, width)
    resized = transforms.Resize(int(224 / fraction), transforms.InterpolationMode(name))(PIL.Image.fromarray(image))
    np.testing.assert_array_equal(resize_crop(image, (224, 224), fraction, name), transforms.CenterCrop(224)(resized))


def test_resize_crop_of_a_very_long_picture_shows_its_middle():
    image = np.zeros((8, 60_000, 3), np.uint8)
    image[:, 29_990:30_010] = 200
    assert (resize_crop(image, (224, 224)) == 200).all()


@pytest.mark.parametrize("size", [(301, 500), (500, 301), (100, 100)])
def test_crop_resize_equals_yolov5(size):
    needs_torch()
    from foveate_export.families.yolov5_code import yolov5_code

    with yolov5_code(None) as code:
        expected = code["utils.augmentations"].CenterCrop(224)(noise(*size))
    np.testing.assert_array_equal(crop_resize(noise(*size), (224, 224)), expected)
