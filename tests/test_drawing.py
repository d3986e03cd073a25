"""`plot`'s options, where captions go, and trails."""

import pickle

import cv2
import numpy as np
import pytest

from foveate import Detections, OptionError, Trails
from foveate.drawing import class_colour

BLACK = np.zeros((360, 640, 3), np.uint8)


def objects(*boxes, **fields):
    """Each has a class, and so a colour, of its own."""
    return Detections(boxes, np.linspace(0.9, 0.5, len(boxes)), range(len(boxes)), **fields)


def tag_of(found, index, text, image=BLACK):
    """Cut out one object's caption, as it looks with nothing near it."""
    drawn = found[index].plot(image, boxes=False, captions=[text])
    left, top, width, height = cv2.boundingRect(drawn.max(axis=2))
    return drawn[top : top + height, left : left + width]


def is_whole_in(picture, tag):
    """Whether some place in the picture has exactly the tag's pixels."""
    _, _, (left, top), _ = cv2.minMaxLoc(cv2.matchTemplate(picture, tag, cv2.TM_SQDIFF))
    return np.array_equal(picture[top : top + tag.shape[0], left : left + tag.shape[1]], tag)


def test_each_part_can_be_left_out(bundled, belt):
    found = bundled(belt)
    np.testing.assert_array_equal(found.plot(belt, boxes=False, masks=False, captions=False), belt)
    np.testing.assert_array_equal(found.plot(belt, masks=False), found.replace(masks=None).plot(belt))
    tinted = (found.plot(belt, boxes=False, captions=False) != belt).any(axis=2)
    covered = found.masks.dense().any(axis=0)
    assert tinted[covered].mean() > 0.99
    assert not tinted[cv2.dilate(covered.view(np.uint8), np.ones((5, 5))) == 0].any()


def test_boxes_alone_are_plain_rectangles():
    expected = cv2.rectangle(BLACK.copy(), (100, 100), (200, 150), class_colour(0))
    np.testing.assert_array_equal(objects([100, 100, 200, 150]).plot(BLACK, captions=False), expected)


def test_captions_may_be_your_own():
    found = objects([100, 100, 200, 150], names=("car",), track_ids=[7])
    np.testing.assert_array_equal(found.plot(BLACK, captions=["#7 car 0.90"]), found.plot(BLACK))
    assert (found.plot(BLACK, captions=found.labels) != found.plot(BLACK)).any()
    np.testing.assert_array_equal(found.plot(BLACK, captions=found.track_ids), found.plot(BLACK, captions=["7"]))


@pytest.mark.parametrize("captions", [["one", "two"], "a", None])
def test_captions_that_do_not_match_the_objects_are_refused(captions):
    with pytest.raises(OptionError, match="a list of 1 texts"):
        objects([100, 100, 200, 150]).plot(BLACK, captions=captions)


@pytest.mark.parametrize(
    "boxes",
    [
        [[300, 100, 330, 180], [310, 102, 340, 182], [320, 98, 350, 178], [330, 104, 360, 184]],  # a huddle
        [[100, 100, 400, 300]] * 4,
        [[100, 100, 200, 200], [50, 92, 300, 300], [120, 20, 140, 340]],  # edges that cross the first one's caption
        [[0, 0, 640, 360], [0, 0, 10, 10], [630, 350, 640, 360], [-20, -20, 700, 400]],
    ],
)
def test_every_caption_is_whole_where_there_is_room(boxes):
    found = objects(*boxes)
    texts = [f"object {index}" for index in range(len(found))]
    picture = found.plot(BLACK, captions=texts)
    assert [is_whole_in(picture, tag_of(found, *each)) for each in enumerate(texts)] == [True] * len(found)


def test_in_a_crowd_the_best_keep_their_captions_and_none_is_half_hidden():
    corners = np.random.default_rng(0).integers(100, 220, (40, 2))
    found = objects(*np.hstack([corners, corners + 30]))
    picture = found.plot(BLACK, boxes=False, captions=["object"] * 40)
    whole = [is_whole_in(picture, tag_of(found, index, "object")) for index in range(40)]
    assert whole[:3] == [True] * 3
    assert 10 < sum(whole) < 40
    assert picture.any(axis=2).sum() == sum(whole) * tag_of(found, 0, "object")[..., 0].size


def test_a_picture_smaller_than_a_caption_is_drawn_on():
    assert objects([1, 1, 5, 5]).plot(BLACK[:8, :8], boxes=False).any()


def test_a_trail_follows_its_track_for_its_length():
    trails = Trails(length=5)
    for x in range(100, 300, 20):
        order = slice(None, None, -1 if x % 40 else 1)
        found = objects([x - 5, 95, x + 5, 105], [395, x - 5, 405, x + 5], track_ids=[7, 8])[order]
        picture = found.plot(BLACK, boxes=False, captions=False, trails=trails)
    bright = (picture.max(axis=2) > 128).view(np.uint8)
    assert cv2.boundingRect(bright[:, :350]) == pytest.approx((200, 100, 81, 1), abs=2)
    assert cv2.boundingRect(bright[:, 350:]) == pytest.approx((50, 200, 1, 81), abs=2)


def test_a_trail_outlasts_a_missed_frame():
    trails = Trails()
    trails.update(objects([0, 0, 2, 2], track_ids=[7]))
    assert trails.update(Detections([], [], [])) == []
    [path] = trails.update(objects([10, 0, 12, 2], track_ids=[7]))
    assert path.tolist() == [[1, 1], [11, 1]]


def test_trails_forget_tracks_that_have_ended():
    trails = Trails(length=10)
    sizes = []
    for track_id in range(1000, 1500):
        trails.update(objects([0, 0, 2, 2], track_ids=[track_id]))
        sizes.append(len(pickle.dumps(trails)))
    assert max(sizes) == sizes[9]


def test_trails_say_what_they_need():
    with pytest.raises(OptionError, match="need track ids"):
        objects([0, 0, 2, 2]).plot(BLACK, trails=Trails())
    with pytest.raises(OptionError, match="length must be a whole number"):
        Trails(0.5)
