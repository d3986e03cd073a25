"""The tuned path against the exported file, run whole by plain ONNX Runtime."""

from functools import cache
from unittest.mock import patch

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import foveate
from foveate.backends.choosing import cpu_target
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import scene
from foveate.graph.specialise import specialise
from foveate.loading import from_plan, read_plan
from foveate.pipelines import lazy
from support.compare import assert_same

# Whatever the estimate of cost says, the answer must be the same.
STRATEGIES = {
    "windows": {"_CALL_COST": 0, "_BATCH_PENALTY": 0},
    "estimated": {"_CALL_COST": lazy._CALL_COST},
    "one window": {"_CALL_COST": 1e30, "_BATCH_PENALTY": 1e30},
}
strategies = st.sampled_from(list(STRATEGIES.values()))
sizes = st.sampled_from([(32, 32), (32, 160), (160, 64), (96, 160), (160, 160)])


@pytest.fixture(scope="module", params=["bundled", "yolov8n-seg", "yolo11n-seg", "yolo26n-seg", "original-yolov5n-seg"])
def both_ways(request, exported, untrained):
    """size -> (the lazy heads, (cells, values) dense predictions, (height, width, channels) dense prototypes)."""
    path = bundled_model() if request.param == "bundled" else exported(untrained(request.param))
    session, plan = onnxruntime.InferenceSession(path), read_plan(path)
    assert "prototypes" in plan.branches

    @cache
    def run(size):
        image, pipeline = scene(3, (160, 160)).image[: size[0], : size[1]], foveate.load(path, imgsz=size).pipeline
        [rows], [prototypes] = session.run(
            None, {"images": image[None, ..., ::-1].transpose(0, 3, 1, 2) / np.float32(255)}
        )
        heads = pipeline.heads(pipeline.infer([image])[0])
        return heads, rows if plan.spec.layout == "yolov5" else rows.T, prototypes.transpose(1, 2, 0)

    return run


def assert_cells_agree(heads, rows, prototypes, cells):
    centres, extents = rows[cells, :2], rows[cells, 2:4]
    np.testing.assert_allclose(heads.boxes(cells), np.hstack([centres - extents / 2, centres + extents / 2]), atol=5e-3)
    np.testing.assert_allclose(heads.extras(cells), rows[cells, -prototypes.shape[2] :], atol=5e-4)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_cell_at_once(both_ways, strategy):
    heads, rows, prototypes = both_ways((96, 160))
    with patch.multiple(lazy, **STRATEGIES[strategy]):
        assert_cells_agree(heads, rows, prototypes, np.arange(len(rows)))


@given(size=sizes, strategy=strategies, data=st.data())
def test_any_cells(both_ways, size, strategy, data):
    heads, rows, prototypes = both_ways(size)
    cells = np.array(data.draw(st.lists(st.integers(0, len(rows) - 1), max_size=12)), np.int64)
    with patch.multiple(lazy, **strategy):
        assert_cells_agree(heads, rows, prototypes, cells)


@given(size=sizes, strategy=strategies, count=st.sampled_from([0, 1, 2, 6, 300]), seed=st.integers(0, 10**6))
def test_any_windows_of_the_prototypes(both_ways, size, strategy, count, seed):
    heads, _, prototypes = both_ways(size)
    random, limits = np.random.default_rng(seed), np.array(prototypes.shape[1::-1])
    starts = random.integers(-8, limits + 4, (count, 2)).clip(0, limits - 1)  # many land on borders and corners
    windows = np.hstack([starts, np.minimum(starts + random.geometric(0.15, (count, 2)), limits)])
    with patch.multiple(lazy, **strategy):
        patches = heads.prototypes.windows(windows)
    for found, (x1, y1, x2, y2) in zip(patches, windows, strict=True):
        np.testing.assert_allclose(found, prototypes[y1:y2, x1:x2], atol=5e-4)


@pytest.fixture(scope="module")
def whole():
    return from_plan(specialise(bundled_model().read_bytes(), cut=False), cpu_target())


@settings(max_examples=30)
@given(seed=st.integers(0, 500), top=st.integers(0, 200), left=st.integers(0, 300), strategy=strategies)
def test_finished_results_with_parts_cut_by_the_borders(bundled, whole, seed, top, left, strategy):
    image = scene(seed, (360, 640)).image[top:, left:]
    with patch.multiple(lazy, **strategy):
        found = bundled(image)
    expected = whole(image)
    by_place = [it[np.lexsort(it.xyxy.T)] for it in (found, expected)]  # equal scores may swap
    assert_same(*by_place, px=5e-3, score=1e-5, iou=0.99)


def test_an_empty_scene_runs_no_branch(bundled):
    with patch.object(lazy.LazyMap, "_run", side_effect=AssertionError):
        found = bundled(np.full((540, 960, 3), 60, np.uint8))
    assert (len(found), found.masks.dense().shape) == (0, (0, 540, 960))


def test_one_small_object_runs_only_small_windows(bundled, belt):
    with patch.object(lazy.LazyMap, "_run", autospec=True, side_effect=lazy.LazyMap._run) as run:
        assert len(bundled(belt, max_det=1, classes="nut")) == 1
    source, _, _, height, width = run.call_args.args  # the prototypes come last
    assert height * width < 0.1 * source.features[..., 0].size
