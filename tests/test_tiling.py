import json
from itertools import pairwise

import cv2
import numpy as np
import pytest

import foveate
from foveate import Detections, Masks, OptionError
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene
from foveate.ops import box_iou
from foveate.ops.tiles import tiling
from foveate.options import Options
from foveate.pipelines.tiled import TiledPipeline
from support.compare import assert_same

TILE, SIZE = 200, (360, 520)  # tiles start at x = 0, 160 and 320, and y = 0 and 160
USUAL = Options(0.25, 0.7, 300)


class PaintDetector:
    """A perfect model of painted pictures: each shade of blue is an object, and its green is its class."""

    batch_size, pins_frames = 4, False

    def __init__(self, masks=True, sees_whole=False):
        self.masks, self.sees_whole = masks, sees_whole

    def stage(self, frame):
        return frame

    def run(self, frames, options, lap):
        return [self.find(frame * (self.sees_whole or max(frame.shape) <= TILE)) for frame in frames]

    def find(self, image):
        shades = np.setdiff1d(image[..., 0], [0])
        boxes, bitmaps, class_ids = np.zeros((len(shades), 4), int), [], []
        for box, shade in zip(boxes, shades, strict=True):
            rows, columns = np.nonzero(image[..., 0] == shade)
            box[:] = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            bitmaps.append(image[box[1] : box[3], box[0] : box[2], 0] == shade)
            class_ids.append(image[rows[0], columns[0], 1])
        masks = Masks(bitmaps, boxes[:, :2], image.shape[:2]) if self.masks else None
        return Detections(boxes, 1 - shades / 512, class_ids, masks)


def painted(*strokes, size=SIZE):
    """Each is x1, y1, x2, y2 and a thickness: a line, or with 0 a filled rectangle."""
    image = np.zeros((*size, 3), np.uint8)
    for shade, (x1, y1, x2, y2, thickness) in enumerate(strokes, 1):
        (cv2.line if thickness else cv2.rectangle)(image, (x1, y1), (x2, y2), (shade, 0, 0), thickness or -1)
    return image


def tiled(image, detector=None, options=USUAL):
    return TiledPipeline(detector or PaintDetector(), TILE).run([image], options)[0]


SEAM_CASES = {
    "inside an overlap": [(170, 50, 190, 70, 0)],
    "inside four tiles": [(170, 170, 190, 190, 0)],
    "cut in one tile": [(150, 50, 190, 70, 0)],
    "across two tiles": [(100, 50, 260, 90, 0)],
    "across four tiles": [(100, 100, 260, 260, 0)],
    "across all tiles": [(0, 0, 519, 359, 0)],
    "ending on a seam": [(120, 50, 199, 70, 0), (160, 90, 250, 110, 0)],
    "slanting": [(100, 20, 260, 120, 12)],
    "side by side across a seam": [(100, 50, 260, 69, 0), (100, 70, 260, 90, 0)],
    "end to end in an overlap": [(100, 50, 179, 70, 0), (180, 50, 260, 70, 0)],
    "four that meet in a corner": [(x, y, x + 59, y + 59, 0) for x in (120, 180) for y in (120, 180)],
    "small on large": [(100, 100, 400, 300, 0), (190, 150, 210, 170, 0)],
    "slanting side by side": [(100, 20, 260, 110, 10), (100, 34, 260, 124, 10)],
}


@pytest.mark.parametrize("sees_whole", [False, True])
@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("case", SEAM_CASES)
def test_f33_each_object_on_a_seam_comes_back_once_and_whole(case, masks, sees_whole):
    image, detector = painted(*SEAM_CASES[case]), PaintDetector(masks, sees_whole)
    assert_same(tiled(image, detector), detector.find(image))


def test_f33_masks_tell_apart_neighbours_with_the_same_box():
    class Fickle(PaintDetector):
        def find(self, image):
            self.flip = not getattr(self, "flip", False)
            return super().find(image)[:: -1 if self.flip else 1]

    image = painted((100, 30, 260, 120, 8), (100, 120, 260, 30, 8))
    assert_same(tiled(image, Fickle()), PaintDetector().find(image))


@pytest.mark.parametrize("seed", range(10))
def test_f33_scattered_objects_of_any_size_in_pictures_of_any_size(seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(120, 700, 2).tolist())
    xs, ys = (np.unique([0, side, *random.integers(0, side, 5)]) for side in size[::-1])
    cells = [(x, y, x2 - 1, y2 - 1, 0) for x, x2 in pairwise(xs) for y, y2 in pairwise(ys) if random.random() < 0.7]
    image = painted(*cells, size=size)
    assert_same(tiled(image), PaintDetector().find(image))


def test_max_det_keeps_the_best_of_the_whole_picture():
    image = painted((450, 300, 470, 320, 0), (100, 50, 260, 90, 0), (10, 10, 30, 30, 0))
    assert_same(tiled(image, options=Options(0.25, 0.7, 2)), PaintDetector().find(image)[:2])


def test_a_crowd_is_not_cut_to_the_limit_that_suits_one_view():
    crowd = np.tile(scene(1, (360, 640)).image[::2, ::2], (8, 8, 1))
    settings = {"tile": 320, "imgsz": 320}
    found = foveate.load(bundled_model(), **settings)(crowd)
    assert len(found) > 300
    assert_same(foveate.load(bundled_model(), max_det=300, **settings)(crowd), found[:300])


def test_tiles_that_disagree_on_a_class_give_both_unless_agnostic_or_cut():
    class Undecided(PaintDetector):
        def run(self, frames, options, lap):
            views = super().run(frames, options, lap)
            return [found.replace(class_ids=found.class_ids + at) for at, found in enumerate(views)]

    small, long = (painted(*SEAM_CASES[case]) for case in ("inside an overlap", "across two tiles"))
    assert sorted(tiled(small, Undecided()).class_ids) == [0, 1]
    assert len(tiled(small, Undecided(), Options(0.25, 0.7, 300, agnostic=True))) == 1
    assert tiled(long, Undecided()).xyxy.tolist() == [[100, 50, 261, 91]]


def test_an_empty_picture_gives_empty_masks_of_its_size():
    assert tiled(painted()).masks.dense().shape == (0, *SIZE)


@pytest.mark.parametrize("size", [(200, 201), (90, 1000), (361, 365), (1080, 1920)])
def test_tiles_cover_the_picture_and_know_their_neighbours(size):
    layout, covered = tiling(size, TILE), np.zeros(size, bool)
    windows = np.array(layout.windows)
    for x1, y1, x2, y2 in windows[:-1]:
        assert (y2 - y1, x2 - x1) == covered[y1:y2, x1:x2].shape == (min(size[0], TILE), TILE)
        covered[y1:y2, x1:x2] = True
    assert covered.all()
    assert np.diff(np.unique(windows[:, 0])).max() <= 0.8 * TILE
    assert sorted(map(list, layout.neighbours)) == np.argwhere(np.triu(box_iou(windows, windows), 1)).tolist()


@pytest.fixture(scope="module")
def tiler():
    return foveate.load(bundled_model(), tile=384, threads=2)


@pytest.fixture(scope="module")
def wide_belt():
    """Six pictures in one, and the boxes of their parts."""
    scenes = [scene(seed, (216, 384)) for seed in range(6)]
    image = np.vstack([np.hstack([each.image for each in scenes[at : at + 3]]) for at in (0, 3)])
    return image, np.vstack([each.xyxy + [at % 3 * 384, at // 3 * 216] * 2 for at, each in enumerate(scenes)])


def test_f33_a_real_model_finds_each_small_part_once(bundled, tiler, wide_belt):
    image, truth = wide_belt
    plain, hits = (box_iou(truth, model(image, iou=0.5, agnostic=True).xyxy) > 0.7 for model in (bundled, tiler))
    assert plain.any(axis=1).mean() < 0.5
    assert hits.any(axis=1).mean() > 0.93
    assert hits.any(axis=0).mean() > 0.93
    assert hits.sum(axis=1).max() == 1


def test_a_picture_no_larger_than_a_tile_is_not_tiled(bundled, tiler, belt):
    assert_same(tiler(belt[:300, :384]), bundled(belt[:300, :384]), px=0.01, score=1e-4, iou=0.99)


def test_options_lists_and_the_crew_get_tiles_too(tiler, wide_belt):
    image = wide_belt[0][:216, :600]
    expected = tiler(image, classes="nut")
    assert set(expected.labels) == {"nut"}
    assert_same(tiler([image[:99, :99], image], classes="nut")[1], expected)
    *_, (_, last) = tiler.stream([image[:64, :64]] * 16 + [image], parallel=True, classes="nut")
    assert_same(last, expected, px=0.01, score=1e-4, iou=0.99)


def test_the_commands_take_it(run, tiler, wide_belt):
    cv2.imwrite("belt.png", wide_belt[0])
    record = json.loads(run("predict", bundled_model(), "belt.png", "--tile", 384, "--json", "-").stdout)
    np.testing.assert_allclose([each["box"] for each in record["detections"]], tiler(wide_belt[0]).xyxy, atol=0.02)
    rows = run("bench", bundled_model(), "belt.png", "--tile", 384, "--runs", 1).stdout.splitlines()[2:-1]
    means = {row.split()[0]: float(row.split()[1]) for row in rows}
    assert means.pop("total") == pytest.approx(sum(means.values()), rel=0.2)


def test_in_a_mosaic_of_photos_it_finds_what_the_plain_call_misses(assets, coco):
    plain, tiler = (foveate.load(assets / "weights" / "yolo11n.onnx", tile=tile, conf=0.4) for tile in (None, 640))
    photos = [cv2.resize(cv2.imread(str(photo)), (640, 480)) for photo in coco[:5]]
    sure = np.vstack([plain(photo, conf=0.6).xyxy + [640 * at, 0] * 2 for at, photo in enumerate(photos)])
    before, after = (
        box_iou(sure, model(np.hstack(photos)).xyxy).max(axis=1, initial=0) > 0.5 for model in (plain, tiler)
    )
    assert before.mean() < 0.6
    assert after.mean() > 0.85


@pytest.mark.parametrize(("tile", "reason"), [(4, "side in pixels"), (0, "whole number"), (1.5, "whole number")])
def test_a_size_that_makes_no_sense_is_refused(tile, reason):
    with pytest.raises(OptionError, match=reason):
        foveate.load(bundled_model(), tile=tile)
