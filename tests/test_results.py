import json
import pickle

import numpy as np
import pytest

import foveate
from foveate.options import Options
from support.compare import assert_same


@pytest.mark.parametrize("index", [0, -1, slice(1, 4), [3, 0], [], "odd"])
def test_one_index_filters_every_field(bundled, belt, index):
    found = bundled(belt)
    index = np.arange(len(found)) % 2 == 1 if index == "odd" else index
    part, chosen = found[index], np.atleast_1d(np.arange(len(found))[index])
    np.testing.assert_array_equal(part.xyxy, found.xyxy[chosen])
    np.testing.assert_array_equal(part.scores, found.scores[chosen])
    np.testing.assert_array_equal(part.masks.dense(), found.masks.dense()[chosen])
    assert part.labels == [found.labels[at] for at in chosen]


def street(*class_ids):
    """Each detection's box starts at its position."""
    boxes = [[at, 0, at + 1, 1] for at in range(len(class_ids))]
    return foveate.Detections(boxes, [0.5] * len(class_ids), class_ids, names=("person", "car", "bus"))


@pytest.mark.parametrize("class_ids", [(1, 0, 1, 2), (1,), (0,), ()])
@pytest.mark.parametrize(
    ("mask", "wanted"),
    [
        (lambda found: found.labels == "car", {1}),
        (lambda found: np.str_("car") == found.labels, {1}),
        (lambda found: found.labels != "car", {0, 2}),
        (lambda found: ~(found.labels == "car"), {0, 2}),
        (lambda found: (found.labels == "car") | (found.labels == "bus"), {1, 2}),
        (lambda found: (found.labels == "car") & (found.scores > 0.1), {1}),
        (lambda found: np.isin(found.labels, ["person", "bus"]), {0, 2}),
        (lambda found: np.char.startswith(found.labels, "b"), {2}),
        (lambda found: [label == "car" for label in found.labels], {1}),
        (lambda found: found.labels == "train", set()),
    ],
)
def test_labels_pick_detections(class_ids, mask, wanted):
    found = street(*class_ids)
    expected = [at for at, class_id in enumerate(class_ids) if class_id in wanted]
    assert found[mask(found)].xyxy[:, 0].tolist() == expected
    assert found.labels[mask(found)] == [found.names[class_ids[at]] for at in expected]


def test_labels_pick_masks_too(bundled, belt):
    found = bundled(belt)
    assert_same(found[found.labels == "nut"], bundled(belt, classes="nut"))


def test_labels_are_a_list():
    labels = street(1, 0, 1).labels
    plain = ["car", "person", "car"]
    assert (labels == plain, plain == labels, labels != plain, labels == plain[:2]) == (True, True, False, False)
    assert (json.dumps(labels), repr(labels)) == (json.dumps(plain), repr(plain))
    assert (labels.count("car"), labels.index("person"), "bus" in labels) == (2, 1, False)
    assert (labels[-1], labels[np.int64(1)], labels[1:]) == ("car", "person", plain[1:])
    assert (bool(labels), bool(street().labels), isinstance(labels, list)) == (True, False, True)
    assert pickle.loads(pickle.dumps(labels)) == plain


@pytest.mark.parametrize("index", ["car", True, np.False_])
def test_an_index_that_picks_nothing_says_how_to_pick_a_class(index):
    with pytest.raises(foveate.OptionError, match=r"found\.labels =="):
        street(1, 0)[index]


def test_track_ids_go_wherever_the_detections_go(bundled, belt):
    found = bundled(belt)[:3]
    tracked = found.replace(track_ids=[7, 8, 9])[[2, 0]]
    assert [row["track_id"] for row in tracked.to_dict()["detections"]] == [9, 7]
    assert (tracked.plot(belt) != found[[2, 0]].plot(belt)).any()
    assert "track_id" not in found.to_dict()["detections"][0]
    with pytest.raises(foveate.OptionError, match="3 track_ids, not 1"):
        found.replace(track_ids=[1])


def test_results_are_best_first_and_pickle(bundled, belt):
    found = bundled(belt)
    assert (found.xyxy.dtype, found.scores.tolist()) == (np.float32, sorted(found.scores.tolist(), reverse=True))
    assert_same(pickle.loads(pickle.dumps(found)), found)


def test_detections_are_checked_when_made():
    assert foveate.Detections([], [], []).xyxy.shape == (0, 4)
    with pytest.raises(foveate.OptionError, match=r"\(2,\)"):
        foveate.Detections([[0, 0, 1, 1]], [0.5, 0.6], [0])


def test_a_plot_tints_the_mask_and_leaves_the_far_background(bundled, belt):
    found = bundled(belt, classes="washer", max_det=1)
    changed = (found.plot(belt) != belt).any(axis=2)
    assert changed[found.masks.dense()[0]].mean() > 0.99
    x1, y1, x2, y2 = found.xyxy[0].astype(int)
    changed[max(y1 - 30, 0) : y2 + 5, max(x1 - 120, 0) : x2 + 120] = False
    assert not changed.any()


def test_masks_are_not_drawn_on_a_picture_of_another_size(bundled, belt):
    with pytest.raises(foveate.OptionError, match="960x540, not 480x270"):
        bundled(belt).plot(belt[::2, ::2])


def test_a_classification_ranks_its_classes(belt):
    result = foveate.Classification(np.array([0.25, 0.0, 0.75], np.float32), ("a", "b", "c"))
    assert result.top(2) == [(2, "c", 0.75), (0, "a", 0.25)]
    assert (result.plot(belt) != belt)[:100, :100].any()


def test_version_1_of_the_spec_keeps_opening():
    stored = """{"version": 1, "task": "classify", "names": ["cat", "\\u72d7"], "imgsz": [224, 256], "layout": "logits",
        "stride": 1, "preprocessing": {"resize": "resize-crop", "crop_fraction": 0.875, "filter": "bicubic",
        "channels": "bgr", "mean": [0.1, 0.2, 0.3], "std": [0.4, 0.5, 0.6]}, "conf": 0.3, "iou": 0.6, "max_det": 9,
        "keep_empty_masks": true, "source": "pets.pt"}"""
    recipe = foveate.Preprocessing("resize-crop", 0.875, "bicubic", "bgr", (0.1, 0.2, 0.3), (0.4, 0.5, 0.6))
    spec = foveate.ModelSpec("classify", ("cat", "狗"), (224, 256), "logits", 1, recipe, 0.3, 0.6, 9, True, "pets.pt")
    assert foveate.ModelSpec.from_json(stored) == foveate.ModelSpec.from_json(spec.to_json()) == spec


def test_a_name_that_the_font_lacks_is_drawn_as_its_id(belt):
    drawn, expected = (foveate.Detections([[20, 40, 90, 80]], [0.9], [0], names=(name,)) for name in ("螺丝", "#0"))
    np.testing.assert_array_equal(drawn.plot(belt), expected.plot(belt))


def test_a_class_name_may_hold_a_comma():
    spec = foveate.ModelSpec("detect", ("nut", "nut, M8", "M8"), (32, 32), "yolov8")
    chosen = [Options.of(spec).updated({"classes": text}, spec).classes for text in ("nut, M8", "nut,M8")]
    assert chosen == [(1,), (0, 2)]
