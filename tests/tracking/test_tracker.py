import numpy as np
import pytest

import foveate
from foveate import Detections, OptionError
from foveate.tracking import Tracker, weak_thresholds
from tracking.scenes import CAMERAS, generated, track, traffic, walkers

NOTHING = Detections([], [], [])


def one(x, score=0.95, class_id=0):
    return Detections([[x, 100, x + 40, 180]], [score], [class_id])


def ids(frames, times=None, **settings):
    tracker = Tracker(**settings)
    return [tracker.update(*each).track_ids.tolist() for each in zip(frames, times or [None] * 999, strict=False)]


def test_f31_each_stream_gets_the_ids_that_it_would_get_alone():
    streams = [generated(kind, CAMERAS["5 fps, uneven"], seed=1) for kind in (walkers, traffic)]
    alone = [[found.track_ids.tolist() for found in track(shots)] for shots in streams]
    trackers, third, together = [Tracker(), Tracker()], Tracker(), [[], []]
    for shots in zip(*streams, strict=True):
        for tracker, shot, seen in zip(trackers, shots, together, strict=True):
            seen.append(tracker.update(shot.found, shot.time).track_ids.tolist())
            Tracker().update(shot.found)
            third.update(shot.found)
            third.reset()
    assert together == alone
    assert min(alone[0][0]) == min(alone[1][0]) == 1


def test_a_reset_tracker_is_as_new():
    shots, tracker = generated(walkers, CAMERAS["5 fps, uneven"], seed=2, seconds=5), Tracker()
    first = [found.to_dict() for found in track(shots, tracker)]
    tracker.reset()
    assert [found.to_dict() for found in track(shots, tracker)] == first


def test_a_weak_detection_continues_a_track_and_starts_none():
    assert ids([one(0), one(4, 0.15), one(8, 0.15), one(12)]) == [[1]] * 4
    assert ids([one(0, 0.15)] * 50) == [[]] * 50


def test_the_surer_the_detector_the_sooner_an_id():
    assert [ids([NOTHING, *[one(0, score)] * 3]).index([1]) for score in (0.95, 0.7, 0.3)] == [1, 2, 3]
    assert ids([NOTHING, one(0, 0.6)] * 5) == [[]] * 10


def test_thresholds_by_class():
    assert [ids([one(0, 0.4, class_id)], conf=0.5, class_conf={1: 0.3}) for class_id in (0, 1)] == [[[]], [[1]]]


def test_two_boxes_on_one_object_make_one_track():
    both = Detections([[0, 0, 90, 50], [1, 0, 91, 51]], [0.9, 0.92], [2, 7])
    tracker = Tracker()
    assert [tracker.update(both).track_ids.tolist() for _ in range(5)] == [[1]] * 5


def test_a_class_that_has_really_changed_wins_soon():
    tracker = Tracker()
    classes = [tracker.update(one(0, class_id=int(at >= 100))).class_ids.item() for at in range(110)]
    assert (classes[102], classes[-1]) == (0, 1)


def test_timestamps_carry_a_track_over_dropped_frames():
    times = [*np.arange(10) / 25, 1.4]
    frames = [one(300 * time) for time in times]
    assert ids(frames, times)[-1] == [1]
    assert ids(frames)[-1] == [2]


def test_an_object_that_stopped_while_hidden_is_recovered():
    frames = [*(one(10 * at) for at in range(30)), *[NOTHING] * 30, *[one(295)] * 10]
    assert ids(frames)[-10:] == [[1]] * 10


@pytest.mark.parametrize("fps", [25, 6, 4])
def test_a_car_that_speeds_up_in_the_picture_as_it_comes_closer_keeps_its_id(fps):
    distances = np.arange(90, 14, -25 / fps)  # metres, from a camera 8 m above the road
    frames = [Detections([np.array([2, 6.5, 3.8, 8]) * 1000 / distance], [0.95], [0]) for distance in distances]
    assert ids(frames, fps=fps) == [[1]] * len(frames)


def test_a_track_does_not_jump_to_another_object():
    assert ids([*[one(0)] * 20, one(70)])[-1] == [2]


@pytest.mark.parametrize(("fps", "expected"), [(25, 1), (10, 2)])
def test_a_track_ends_after_its_patience(fps, expected):
    assert ids([one(0), *[NOTHING] * 20, one(0)], fps=fps)[-1] == [expected]


def test_time_that_stands_still_or_goes_back_an_hour_is_the_next_frame():
    times = [at / 25 - 3600 * (at >= 10) for at in range(30)]
    times[20] = times[19]
    assert ids([one(8 * at) for at in range(30)], times) == [[1]] * 30


@pytest.mark.filterwarnings("error")
def test_boxes_that_make_no_sense_are_passed_over():
    boxes = [[np.nan, 0, 9, 9], [0, 0, np.inf, 9], [np.inf] * 4, [5, 5, 5, 9], [9, 9, 0, 0], *[[50, 50, 70, 90]] * 2]
    found, tracker = Detections(boxes, [0.9] * 5 + [np.nan, 0.9], [0] * 7), Tracker()
    for _ in range(3):
        tracked = tracker.update(found)
        assert (tracked.xyxy.tolist(), tracked.track_ids.tolist()) == ([boxes[-1]], [1])


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: Tracker(fps=0), "fps must be a number above 0"),
        (lambda: Tracker(patience=-1), "patience"),
        (lambda: Tracker(conf=25), "between 0 and 1"),
        (lambda: Tracker(class_conf={"person": 0.5}), "by class id"),
        (lambda: Tracker().update(NOTHING, float("nan")), "number of seconds"),
        (lambda: Tracker().update(foveate.Classification(np.ones(1))), "needs a detector"),
    ],
)
def test_mistakes_are_named(call, reason):
    with pytest.raises(OptionError, match=reason):
        call()


def test_with_a_model_the_first_frame_is_the_plain_result_with_ids(bundled, belt):
    settings = {"conf": 0.5, "class_conf": {"nut": 0.965}}
    options = bundled.options.updated(settings, bundled.spec)
    plain, found = bundled(belt, **settings), bundled(belt, **weak_thresholds(options))
    tracked = Tracker.for_options(options).update(found)
    assert len(found) > len(plain) > 5
    assert found.track_ids is None
    assert tracked.track_ids.tolist() == list(range(1, len(plain) + 1))
    assert tracked.replace(track_ids=None).to_dict() == plain.to_dict()


@pytest.mark.parametrize("gap", [2, 20, 3600, 3e7])
def test_after_an_outage_what_is_still_there_keeps_its_id_and_anything_else_is_new(gap):
    both = Detections([[0, 100, 40, 180], [600, 100, 640, 180]], [0.95, 0.9], [0, 0])
    times = [0, 0.1, 0.2, gap, gap + 0.1, gap + 0.2]
    assert ids([one(0)] * 3 + [both] * 3, times)[-1] == [1, 2]
    assert ids([one(0)] * 3 + [one(600)] * 3, times)[-1] == [2]


def test_a_walker_keeps_its_id_through_a_gap_of_seconds():
    times = [*np.arange(20) / 10, 6]
    assert ids([one(60 * time) for time in times], times)[-1] == [1]


@pytest.mark.parametrize("gap", [1.2, 2, 3, 5, 10])
def test_after_a_gap_the_next_to_come_the_same_way_is_not_taken_for_the_last(gap):
    frames = [*(one(200 + 5 * at) for at in range(30)), *[one(345)] * 8, one(240)]
    assert ids(frames, [*np.arange(38) / 10, 3.7 + gap])[-1] == [2]


@pytest.mark.parametrize("keeps_going", [False, True])
def test_a_tray_of_like_parts_keeps_its_ids_whether_or_not_it_stops_in_a_gap(keeps_going):
    def tray(shift):
        lefts = np.array([0, 70, 115, 200, 260, 350]) + shift
        return Detections([[left, 100, left + 30, 130] for left in lefts], [0.95] * 6, [0] * 6)

    times = [*np.arange(20) / 10, 4.4]
    frames = [tray(40 * (time if keeps_going else min(time, 2))) for time in times]
    assert ids(frames, times)[-1] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("seconds", [0.5, 5, 20, 600])
def test_at_any_frame_rate_a_missed_frame_ends_no_track(seconds):
    frames = [one(0), one(0), NOTHING, one(0), NOTHING, NOTHING, one(0)]
    assert ids(frames, fps=1 / seconds) == [[1] * len(found) for found in frames]


def test_what_has_long_stood_still_may_be_hidden_for_longer():
    assert ids([one(0)] * 600 + [NOTHING] * 100 + [one(0)], fps=10)[-1] == [1]
    assert ids([one(0)] * 600 + [NOTHING] * 200 + [one(0)], fps=10)[-1] == [2]


def test_tracks_outlast_a_change_of_resolution():
    tracker = Tracker()
    for at in range(10):
        tracker.update(one(200 + 4 * at), frame_size=(360, 640))
    doubled = one(240).replace(xyxy=2 * one(240).xyxy)
    assert tracker.update(doubled, frame_size=(720, 1280)).track_ids.tolist() == [1]


@pytest.mark.parametrize("weak", [0.11, 0.18, 0.24])
def test_weak_scores_keep_no_track_for_ever(weak):
    seen = ids([one(0)] * 10 + [one(0, weak)] * 600, fps=10)
    assert seen[:30] == [[1]] * 30
    assert seen[100:] == [[]] * 510


def test_a_signpost_that_now_and_then_passes_the_threshold_does_not_come_back():
    scores = [0.3] * 3 + ([0.18] * 27 + [0.3, 0.38, 0.3]) * 30
    assert ids([one(0, score) for score in scores], fps=10)[80:] == [[]] * (len(scores) - 80)


def test_a_track_that_had_faded_comes_back_under_its_id_when_it_is_clearly_there():
    assert ids([one(0)] * 5 + [one(0, 0.15)] * 100 + [one(0, 0.7)] * 2, fps=10)[-3:] == [[], [], [1]]


@pytest.mark.parametrize(
    ("inner", "class_id", "tracks"),
    [
        ([130, 102, 200, 158], 0, 1),
        ([160, 100, 200, 160], 0, 1),
        ([112, 107, 188, 153], 0, 1),
        ([135, 101, 199, 160], 1, 1),
        ([140, 115, 160, 160], 0, 2),
        ([112, 107, 188, 153], 1, 2),
    ],
    ids=["most of it", "its cab", "its middle", "of another class", "a small one in front", "its rider"],
)
def test_a_nested_box_on_the_same_object_makes_no_second_track(inner, class_id, tracks):
    for scores in ([0.9, 0.6], [0.6, 0.9]):
        assert len(ids([Detections([[100, 100, 200, 160], inner], scores, [0, class_id])] * 5)[-1]) == tracks
