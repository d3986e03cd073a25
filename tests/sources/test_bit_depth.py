"""Camera frames of 9 to 16 bits."""

import json

import cv2
import numpy as np
import PIL.Image
import pytest

import foveate
from foveate.demo.bundled import bundled_model
from foveate.sources.images import read_image
from support.compare import assert_same


@pytest.fixture(scope="module")
def plain(belt):
    return belt[:200, :400].copy()


def deepened(image, bits):
    step = 2 ** (bits - 8)
    return image.astype(np.uint16) * step + np.random.default_rng(0).integers(0, step, image.shape, np.uint16)


@pytest.mark.parametrize("bits", [9, 10, 12, 14, 16])
def test_f26_arrays_and_files_give_their_top_8_bits(plain, bits):
    grey = plain[..., 1]
    for image, expected in [(plain, plain), (grey, np.dstack([grey] * 3))]:
        deep = deepened(image, bits)
        files = [cv2.imencode(suffix, deep)[1].tobytes() for suffix in (".png", ".tif")]
        for picture in (deep, deep.astype(">u2"), np.flip(np.flip(deep).copy()), *files):
            np.testing.assert_array_equal(read_image(picture, bits), expected)
        for file in files:
            if bits == 16:
                np.testing.assert_array_equal(read_image(file), expected)
            else:
                with pytest.raises(foveate.InputError, match="Say how many with bit_depth"):
                    read_image(file)
    np.testing.assert_array_equal(read_image(PIL.Image.fromarray(deep), bits), expected)


def test_a_frame_works_wherever_a_picture_does(bundled, plain):
    model, deep, expected = foveate.load(bundled_model(), bit_depth=12), deepened(plain, 12), bundled(plain)
    [(frame, streamed)] = model.stream([deep])
    [(_, told)] = bundled.stream(deep, bit_depth=12)
    for found in (model(deep), *model([deep, plain]), model(deepened(plain, 10), bit_depth=10), streamed, told):
        assert_same(found, expected)
    found = bundled(deep, bit_depth=12)
    np.testing.assert_array_equal(frame.image, plain)
    np.testing.assert_array_equal(found.plot(deep), expected.plot(plain))
    np.testing.assert_array_equal(found[:1].crops(deep)[0], expected.crops(plain)[0])
    np.testing.assert_array_equal(found.cutouts(deep)[0], expected.cutouts(plain)[0])


@pytest.mark.parametrize(
    ("bit_depth", "message"),
    [(None, r"shape \(200, 400, 3\).*Say how many"), (10, "more than 10 bits"), (8, "9 to 16"), ("12", "9 to 16")],
)
def test_a_missing_or_wrong_depth_is_never_guessed(bundled, plain, bit_depth, message):
    with pytest.raises(foveate.FoveateError, match=message):
        bundled(deepened(plain, 12), bit_depth=bit_depth)


def test_the_command_asks_for_it_and_takes_it(run, bundled, plain):
    cv2.imwrite("frame.png", deepened(plain, 12))
    assert "frame.png: it has 16-bit pixels" in run("predict", bundled_model(), "frame.png", status=1).stderr
    line = run("predict", bundled_model(), "frame.png", "--bit-depth", 12, "--json", "-").stdout
    assert json.loads(line)["detections"] == bundled(plain).to_dict()["detections"] != []
