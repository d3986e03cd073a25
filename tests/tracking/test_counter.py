import json
from itertools import pairwise

import cv2
import numpy as np
import pytest

from foveate import Detections, OptionError
from foveate.tracking import Counter, Line, Tracker, Zone, ignoring

SIZE = 500, 1000
NAMES = "person", "car"
LEFT, RIGHT = Zone("left", [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]), Zone("right", [[0.5, 0], [1, 0], [1, 1], [0.5, 1]])
GATE = Line("gate", (0.5, 0.8), (0.5, 0.2))  # upwards, so forward is to the right


def standing(point, class_id=0):
    """A 40 by 80 box with its feet at the point, or nothing for None."""
    if point is None:
        return Detections([], [], [], track_ids=[])
    x, y = point
    return Detections([[x - 20, y - 80, x + 20, y]], [0.9], [class_id], names=NAMES, track_ids=[7])


def walk(counter, points, class_id=0):
    """The events of a path, at ten steps a second."""
    updates = (counter.update(standing(point, class_id), SIZE, 100 + at / 10) for at, point in enumerate(points))
    return [event.to_dict() for events in updates for event in events]


def path(*corners):
    return [point for ends in pairwise(corners) for point in np.linspace(*ends, 41).tolist()]


def directions(points, line=GATE):
    return [event["direction"] for event in walk(Counter(lines=[line]), points)]


FLICKER = [(492, 250), (508, 252)] * 30


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(496, 250), (504, 252)] * 30, []),
        ([*path((300, 250), (492, 250)), *FLICKER, *path((492, 250), (300, 250))], []),
        (path((300, 50), (700, 50)), []),
        (path((300, 250), (300, 450), (700, 450), (700, 250)), []),
        (path((300, 250), (700, 250)), ["forward"]),
        (path((700, 250), (300, 250)), ["backward"]),
        ([*path((300, 250), (492, 250)), *FLICKER, *path((508, 250), (700, 250))], ["forward"]),
        (path((300, 250), (700, 250), (300, 250)), ["forward", "backward"]),
        ([(100, 250), (900, 250)], ["forward"]),
        ([(400, 250), *[None] * 10, (600, 250)], ["forward"]),
        ([(400, 250), *[None] * 20, (600, 250)], []),
    ],
    ids=[
        *("flickers", "flickers and turns back", "beyond the end", "round the end", "crosses", "crosses back"),
        *("flickers and crosses", "there and back", "in one step", "while hidden", "after being forgotten"),
    ],
)
def test_f32_only_a_true_crossing_counts_and_once(points, expected):
    assert directions(points) == expected


def test_f32_forward_is_down_over_a_line_drawn_from_left_to_right():
    assert directions(path((500, 100), (500, 400)), Line("kerb", (0, 0.5), (1, 0.5))) == ["forward"]


def test_f32_a_box_that_straddles_two_zones_is_in_one():
    counter = Counter([LEFT, RIGHT])
    for at, point in enumerate([(500, 250), *path((480, 250), (530, 250), (470, 250)), *FLICKER]):
        counter.update(standing(point), SIZE, at / 10)
        assert sorted(counter.occupancy.values(), key=len) == [{}, {"person": 1}]
    apart = Zone("a", [[0, 0], [0.49, 0], [0.49, 1]]), Zone("b", [[0.51, 0], [1, 0], [0.51, 1]])
    assert walk(Counter(apart), [(500, 250)] * 3) == []


def test_flicker_on_the_edge_of_a_zone_is_one_visit():
    events = walk(Counter([LEFT]), [*path((400, 250), (492, 250)), *FLICKER])
    assert [event["event"] for event in events] == ["enter"]


def test_places_at_the_edge_of_the_frame_work_for_a_box_that_it_cuts_off():
    assert directions(path((500, 300), (500, 500)), Line("sill", (0, 0.99), (1, 0.99))) == ["forward"]
    assert [event["zone"] for event in walk(Counter([LEFT, RIGHT]), [(1000, 500)])] == ["right"]


def crossings(boxes, line, fps=10, **settings):
    counter = Counter(lines=[line], **settings)
    frames = (Detections([box], [0.9], [0], track_ids=[1]) for box in boxes)
    return [event.direction for at, found in enumerate(frames) for event in counter.update(found, SIZE, at / fps)]


@pytest.mark.parametrize("fps", [2.5, 10, 30])
@pytest.mark.parametrize("degrees", [0, 20, 45, 90])
@pytest.mark.parametrize("wobble", ["slow", "flickering", "random"])
def test_walking_along_a_line_with_a_wobbling_box_crosses_nothing(wobble, degrees, fps):
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    steps = np.arange(150)
    offsets = {
        "slow": 3 * np.sin(steps / 3),
        "flickering": 3 * (-1) ** steps,
        "random": np.random.default_rng(0).uniform(-3, 3, 150),
    }[wobble]
    middle = np.array([500, 280])
    feet = middle + np.outer(2 * steps - 150, along) + np.outer(offsets, along[::-1] * (1, -1))
    line = Line("kerb", *((middle + side * 120 * along) / SIZE[::-1] for side in (-1, 1)))
    assert crossings([[x - 16, y - 90, x + 16, y] for x, y in feet], line, fps) == []


def test_walking_along_the_edge_of_a_zone_is_one_visit_at_most():
    below = Zone("below", [[0, 0.5], [1, 0.5], [1, 1], [0, 1]])
    along = [(100 + 4 * at, 250 + 3 * np.sin(at / 3)) for at in range(150)]
    assert walk(Counter([below]), [(100, 230), *along]) == []
    assert [event["event"] for event in walk(Counter([below]), [(100, 270), *along])] == ["enter"]


@pytest.mark.parametrize("anchor", ["bottom", "centre"])
@pytest.mark.parametrize("speed", [0, 4])
@pytest.mark.parametrize(
    "hidden", [[40] * 5, [15, 30, 45, 45, 30, 15], [50] * 100], ids=["briefly", "by degrees", "long"]
)
def test_a_box_that_a_sign_cuts_short_crosses_nothing(hidden, speed, anchor):
    feet = 262 if anchor == "bottom" else 305
    cuts = [0] * 10 + hidden + [0] * 10
    boxes = [[100 + speed * at, feet - 90, 132 + speed * at, feet - cut] for at, cut in enumerate(cuts)]
    assert crossings(boxes, Line("kerb", (0, 0.5), (1, 0.5)), anchor=anchor) == []


@pytest.mark.parametrize("side", range(4))
@pytest.mark.parametrize("frames", [1, 4, 25])
def test_a_parked_car_that_something_slides_in_front_of_crosses_nothing(side, frames):
    """Its centre is 15 px from a line on each side, and two thirds of it are hidden for a while."""
    shares = [0] * 10 + [*np.linspace(0, 2 / 3, frames + 1), *[2 / 3] * 50, *np.linspace(2 / 3, 0, frames + 1)]
    boxes = np.tile([420.0, 200, 580, 300], (len(shares), 1))
    boxes[:, side] += np.multiply(shares, [160, 100, -160, -100][side])
    boxes += np.random.default_rng(0).normal(0, 0.5, boxes.shape)
    lines = [((0.515, 0), (0.515, 1)), ((0, 0.53), (1, 0.53)), ((0.485, 0), (0.485, 1)), ((0, 0.47), (1, 0.47))]
    assert crossings(boxes, Line("mark", *lines[side]), fps=25, anchor="centre") == []


@pytest.mark.parametrize("frames", [1, 4, 25])
def test_a_half_hidden_parked_car_that_comes_into_full_view_crosses_nothing(frames):
    boxes = [[400, 200, right, 300] for right in [480] * 10 + [*np.linspace(480, 580, frames + 1)] + [580] * 100]
    assert crossings(boxes, Line("mark", (0.46, 0), (0.46, 1)), fps=25) == []


def test_a_car_that_grows_fast_as_it_comes_closer_crosses_before_it_is_gone():
    boxes = [[505, 130, 560, 195], [508, 175, 578, 258], [510, 231, 598, 340], [509, 313, 633, 500]]
    assert crossings(boxes, Line("stop", (0, 0.85), (1, 0.85)), fps=5) == ["forward"]


@pytest.mark.parametrize("after", [0.3, 0.8])
@pytest.mark.parametrize("speed", [0, 4])
def test_seconds_of_weak_scores_neither_lose_a_crossing_nor_add_an_entry(speed, after):
    everywhere = Zone("all", [[0, 0], [1, 0], [1, 1], [0, 1]])
    tracker, counter, events = Tracker(), Counter([everywhere], [GATE]), []
    for at, score in enumerate([0.8] * 30 + [0.2] * 100 + [after] * 50):
        found = Detections([[200 + speed * at, 170, 240 + speed * at, 250]], [score], [0])
        events += counter.update(tracker.update(found, at / 10), SIZE, at / 10)
    assert [event.kind for event in events] == ["enter", "cross"][: 1 + bool(speed)]


def test_a_signpost_that_was_taken_for_a_person_leaves_its_zone():
    tracker, counter = Tracker(), Counter([LEFT])
    for at, score in enumerate([0.3] * 3 + [0.18] * 250):
        counter.update(tracker.update(Detections([[30, 110, 47, 143]], [score], [0]), at / 10), SIZE, at / 10)
    assert counter.occupancy == {"left": {}}


@pytest.mark.parametrize("fps", [2, 10])
@pytest.mark.parametrize("camera_height", [1.7, 3, 8])
@pytest.mark.parametrize("way", ["forward", "backward"])
def test_a_box_that_changes_size_with_its_distance_crosses(way, camera_height, fps):
    """A pinhole camera, and someone 1.7 m tall who walks straight towards it or away."""
    metres = np.arange(2 * camera_height + 6, 2 * camera_height, -1.5 / fps)[:: 1 if way == "forward" else -1]
    boxes = [
        np.array([500, 0, 500, 0]) + np.array([-0.3, camera_height - 1.7, 0.3, camera_height]) * 900 / distance
        for distance in metres
    ]
    level = camera_height * 900 / (2 * camera_height + 3) / 500
    assert crossings(boxes, Line("step", (0, level), (1, level)), fps) == [way]


def test_an_object_that_jumps_a_zone_between_two_frames_was_in_it():
    strip = Zone("strip", [[0.5, 0], [0.51, 0], [0.51, 1], [0.5, 1]])
    assert [event["event"] for event in walk(Counter([strip]), [(300, 250), (700, 250)])] == ["enter", "leave"]


def test_only_what_went_during_an_outage_leaves_and_says_that_its_time_is_uncertain():
    tracker, counter, events = Tracker(), Counter([LEFT]), []
    both = Detections([[80, 170, 120, 250], [280, 170, 320, 250]], [0.9, 0.9], [0, 0])
    for time in [*np.arange(0, 2.01, 0.1), *np.arange(600, 604, 0.1)]:
        events += counter.update(tracker.update(both if time < 600 else both[:1], time), SIZE, time)
    left = [(it.track_id, round(it.dwell), it.to_dict().get("uncertain")) for it in events[2:] + counter.finish(604)]
    assert left == [(2, 2, True), (1, 604, None)]


def test_what_went_in_plain_sight_is_not_uncertain_for_a_gap_that_follows():
    counter = Counter([LEFT])
    walk(counter, [(100, 250), *[None] * 12])
    assert [(event.kind, event.uncertain) for event in counter.update(standing(None), SIZE, 200)] == [("leave", False)]


def test_a_parked_car_that_a_lorry_hides_is_one_visit():
    tracker, counter, events = Tracker(), Counter([LEFT]), []
    widths = [100] * 400 + [80, 60, 40, 20] + [0] * 50 + [100] * 10
    for at, width in enumerate(widths):
        found = Detections([[100, 200, 100 + width, 260]], [0.9], [1])
        tracked = tracker.update(found, at / 10)
        events += counter.update(tracked[tracked.class_ids == 1], SIZE, at / 10)
    assert [event.kind for event in events] == ["enter"]


def test_events_as_plain_data():
    events = walk(Counter([LEFT, RIGHT], [GATE]), [(400, 250)] * 20 + [(600, 250)], class_id=1)
    who, before, after = {"track_id": 7, "class_id": 1, "class": "car"}, [380, 170, 420, 250], [580, 170, 620, 250]
    assert json.loads(json.dumps(events)) == [
        {"event": "enter", "zone": "left", **who, "box": before},
        {"event": "leave", "zone": "left", **who, "box": after, "dwell": 2.0},
        {"event": "cross", "line": "gate", **who, "box": after, "direction": "forward"},
        {"event": "enter", "zone": "right", **who, "box": after},
    ]


def test_a_short_gap_is_one_visit_and_one_that_vanishes_dwelt_until_it_was_last_seen():
    counter = Counter([LEFT])
    events = walk(counter, [(100, 250), *[None] * 9, (100, 250), *[None] * 30])
    assert [(event["event"], event.get("dwell")) for event in events] == [("enter", None), ("leave", 1.0)]
    assert counter.occupancy == {"left": {}}


def test_finishing_lets_everything_out_once():
    counter = Counter([LEFT])
    walk(counter, [(100, 250)] * 11)
    assert [(event.kind, event.dwell) for event in counter.finish(101.5)] == [("leave", pytest.approx(1.5))]
    assert (counter.finish(102), counter.occupancy) == ([], {"left": {}})


def test_a_clock_that_goes_back_an_hour_leaves_dwell_about_right():
    counter = Counter([LEFT])
    for at in range(51):
        counter.update(standing((100, 250)), SIZE, at / 25 - 3600 * (at > 25))
    assert counter.finish(2 - 3600)[0].dwell == pytest.approx(2)


def test_only_the_named_classes_count_and_an_object_leaves_as_it_entered():
    counter = Counter([Zone("bay", LEFT.points, "car")], [Line("gate", GATE.start, GATE.end, ["car"])])
    assert walk(counter, path((300, 250), (700, 250), (300, 250))) == []
    counter.update(standing((300, 250), 1), SIZE, 200)
    counter.update(standing((300, 250), 0), SIZE, 200.1)
    assert [event.label for event in counter.finish(201)] == ["car"]


def test_the_anchor_can_be_the_centre():
    anchors = "bottom", "centre", "center"
    top = Zone("top", [[0, 0], [1, 0], [1, 0.5], [0, 0.5]])
    assert [len(walk(Counter([top], anchor=anchor), [(500, 270)])) for anchor in anchors] == [0, 1, 1]


def test_a_change_of_resolution_moves_nothing():
    counter, small = Counter([LEFT], [GATE]), standing((400, 250))
    counter.update(small, SIZE, 0)
    assert counter.update(small.replace(xyxy=small.xyxy * 2), (1000, 2000), 0.1) == []


def test_ignoring_agrees_with_opencv_on_a_concave_polygon():
    random, turns = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 14, endpoint=False)
    star = 0.5 + random.uniform(0.1, 0.5, (14, 1)) * np.column_stack([np.cos(turns), np.sin(turns)])
    centres = random.uniform(0, SIZE[::-1], (500, 2))
    found = Detections(np.hstack([centres - 30, centres + 30]), np.ones(500), np.arange(500))
    outline = (star * SIZE[::-1]).astype(np.float32)
    outside = [at for at, centre in enumerate(centres) if cv2.pointPolygonTest(outline, centre, False) < 0]
    assert 100 < len(outside) < 450
    assert ignoring(found, [star], SIZE).class_ids.tolist() == outside
    assert (len(ignoring(found, [], SIZE)), len(ignoring(found[:0], [star], SIZE))) == (500, 0)


def test_totals_hold_every_place_from_the_start_and_count_no_leaving():
    counter = Counter([LEFT, RIGHT, Zone("bay", LEFT.points, ["car"])], [GATE])
    before = counter.totals
    walk(counter, path((300, 250), (700, 250), (300, 250), (700, 250)))
    counter.finish(200)
    quiet = {"enter": {"car": 0}}
    assert before == {
        "left": {"enter": {}},
        "right": {"enter": {}},
        "bay": quiet,
        "gate": {"forward": {}, "backward": {}},
    }
    assert counter.totals == {
        "left": {"enter": {"person": 2}},
        "right": {"enter": {"person": 2}},
        "bay": quiet,
        "gate": {"forward": {"person": 2}, "backward": {"person": 1}},
    }


def test_drawing_returns_the_picture_with_each_places_totals():
    counter = Counter([LEFT], [GATE])
    walk(counter, path((300, 250), (700, 250)))
    image = np.zeros((*SIZE, 3), np.uint8)
    expected = counter.draw(image.copy(), {"left": "1 entered", "gate": "1 forward, 0 backward"})
    names_alone = counter.draw(image.copy(), {})
    assert counter.draw(image) is image
    assert np.array_equal(image, expected)
    assert not np.array_equal(image, names_alone)


def test_drawing_is_in_place_and_the_arrow_points_forward():
    image = np.zeros((*SIZE, 3), np.uint8)
    Counter([Zone("bay", [[0.1, 0.5], [0.3, 0.5], [0.2, 0.9]])], [GATE]).draw(image, {"gate": "3 in"})
    assert image[[250, 300, 250], [200, 500, 520]].any(axis=1).all()
    assert not image[240:260, 400:490].any()


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: Zone("z", []), "no area"),
        (lambda: Zone("z", [[0, 0], [0.5, 0.5], [1, 1]]), "no area"),
        (lambda: Zone("z", [[0, 0], [1, 1], [1, 0], [0, 0.5]]), "edges that cross"),
        (lambda: Zone("z", [[0, 0], [640, 0], [640, 480]]), "divide pixels"),
        (lambda: Zone("z", [[0, 0], [1, 0], [np.nan, 1]]), "fractions from 0 to 1"),
        (lambda: Zone("z", [0, 0, 1, 1]), r"\[x, y\] pairs"),
        (lambda: Zone("z", LEFT.points, [0]), "must be names"),
        (lambda: Zone("", LEFT.points), "needs a name"),
        (lambda: Line("l", (0.5, 0.5), (0.5, 0.5)), "starts where it ends"),
        (lambda: Counter([LEFT], [Line("left", (0, 0), (1, 1))]), "name of its own"),
        (lambda: Counter(anchor="top"), "bottom, centre"),
        (lambda: walk(Counter([Zone("z", LEFT.points, ["cars"])]), [(1, 1)]), "no such class. Did you mean 'car'"),
        (lambda: walk(Counter(lines=[Line("l", (0, 0), (1, 1), "people")]), [(1, 1)]), "Did you mean 'person'"),
        (lambda: Counter([Zone("z", LEFT.points, "car")]).update(standing((1, 1)).replace(names=()), SIZE, 0), "names"),
        (lambda: Counter().update(Detections([], [], []), SIZE, 0), "Tracker.update"),
    ],
)
def test_mistakes_are_named(call, reason):
    with pytest.raises(OptionError, match=reason):
        call()
