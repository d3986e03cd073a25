"""The kernels before the network, against cv2 and Pillow by way of `ops`."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foveate import ModelSpec, Preprocessing, ops
from foveate.pipelines.cuda.pipeline import CudaPipeline
from foveate.sources.images import read_pixels
from gpu.support import CannedEngine, CudaArray

SIZES = [(1080, 1920), (720, 1280), (2160, 3840), (715, 1283), (901, 613), (640, 640), (37, 53), (1, 1), (3, 2000)]


def noise(*shape):
    """The hardest picture to resize alike: every weight shows."""
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def planes(gpu, frames, size, recipe, dtype=np.float32):
    if recipe.resize == "letterbox":
        spec, output = ModelSpec("detect", ("a",), size, "yolov8", preprocessing=recipe), np.zeros((5, 1), np.float32)
    else:
        spec, output = ModelSpec("classify", ("a",), size, "logits", preprocessing=recipe), np.zeros(1, np.float32)
    engine = CannedEngine(gpu, {"output": np.stack([output] * len(frames))}, size, dtype)
    pipeline = CudaPipeline(engine, spec, None, size)
    pipeline.infer(list(map(read_pixels, frames)))
    return engine.planes()


def seen(gpu, frame, size=(640, 640), **recipe):
    """The network's input, as the BGR picture that it stands for."""
    [values] = planes(gpu, [frame], size, Preprocessing(**recipe))
    return np.rint(values[::-1].transpose(1, 2, 0) * 255)


def assert_within_a_level(actual, expected, share_equal=0.0):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1)
    assert np.mean(actual == expected) >= share_equal


@pytest.mark.parametrize("size", SIZES)
def test_letterbox(gpu, size):
    frame = noise(*size, 3)
    assert_within_a_level(seen(gpu, frame), ops.letterbox(frame, 640, 32)[0], share_equal=0.98)


@settings(max_examples=40)
@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from([(96, 96), (64, 160)]))
def test_letterbox_of_any_size(gpu, height, width, size):
    frame = noise(height, width, 3)
    assert_within_a_level(seen(gpu, frame, size), ops.letterbox(frame, size, 32)[0])


@pytest.mark.parametrize("size", SIZES)
def test_yolov5s_classifier_crop(gpu, size):
    frame = noise(*size, 3)
    assert_within_a_level(seen(gpu, frame, (224, 224), resize="crop-resize"), ops.crop_resize(frame, (224, 224)))


@pytest.mark.parametrize("source", SIZES)
@pytest.mark.parametrize(
    ("size", "fraction", "kind"),
    [((224, 224), 1.0, "bilinear"), ((96, 96), 0.875, "bicubic"), ((64, 96), 0.9, "bilinear")],
)
def test_the_antialiased_classifier_crop(gpu, source, size, fraction, kind):
    frame = noise(*source, 3)
    actual = seen(gpu, frame, size, resize="resize-crop", crop_fraction=fraction, filter=kind)
    assert_within_a_level(actual, ops.resize_crop(frame, size, fraction, kind), share_equal=0.95)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("channels", ["rgb", "bgr"])
def test_channel_order_mean_deviation_and_precision(gpu, channels, dtype):
    frame, mean, std = noise(64, 64, 3), (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
    [actual] = planes(gpu, [frame], (64, 64), Preprocessing(channels=channels, mean=mean, std=std), dtype)
    expected = ((frame[..., ::-1] if channels == "rgb" else frame) / 255 - mean) / std
    np.testing.assert_allclose(actual.transpose(1, 2, 0), expected, rtol=np.finfo(dtype).eps, atol=1e-6)


@pytest.mark.parametrize("resize", ["letterbox", "crop-resize", "resize-crop"])
def test_grey_bgra_and_strided_pictures_on_the_host_and_on_the_gpu(gpu, resize):
    bgra = noise(90, 150, 4)
    views = [
        lambda whole: whole,
        lambda whole: whole[..., 0],
        lambda whole: whole[..., :1],
        lambda whole: whole[5:80, 9:120, :3],
        lambda whole: whole[::-1, ::-2, 2::-1],
        lambda whole: whole.transpose(1, 0, 2),
    ]
    for view in views:
        plain = np.broadcast_to(np.atleast_3d(view(bgra))[..., :3], (*view(bgra).shape[:2], 3)).copy()
        expected = seen(gpu, plain, (64, 64), resize=resize)
        for frame in (view(bgra), CudaArray(gpu, bgra, view)):
            np.testing.assert_array_equal(seen(gpu, frame, (64, 64), resize=resize), expected)


@pytest.mark.parametrize("resize", ["letterbox", "crop-resize", "resize-crop"])
def test_a_one_channel_network_gets_opencvs_grey_in_every_plane(gpu, resize):
    frame = noise(90, 150, 3)
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    expected = planes(gpu, [grey], (64, 64), Preprocessing(resize, mean=(0.4,) * 3, std=(0.2,) * 3))
    recipe = Preprocessing(resize, channels="grey", mean=(0.4,), std=(0.2,))
    for picture in (frame, grey):
        np.testing.assert_array_equal(planes(gpu, [picture], (64, 64), recipe), expected)


def test_each_picture_of_a_batch_has_its_own_size(gpu):
    frames = [noise(90, 160, 3), noise(1080, 1920, 3), noise(50, 91, 3)]
    together = planes(gpu, frames, (160, 160), Preprocessing())
    for frame, actual in zip(frames, together, strict=True):
        np.testing.assert_array_equal(actual, planes(gpu, [frame], (160, 160), Preprocessing())[0])
