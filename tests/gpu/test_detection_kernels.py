"""The kernels after the network, against `ops` on the same made-up outputs."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from foveate import ModelError, ModelSpec
from foveate.cuda.job import MAX_CANDIDATES, MAX_DETECTIONS
from foveate.ops import Fit
from foveate.options import Options
from foveate.pipelines.cuda import pipeline as cuda_pipeline
from foveate.pipelines.cuda.workspace import Workspace
from foveate.spec import HeadLayout
from foveate.tasks import task_of
from gpu.support import CannedEngine, assert_equal_but_for_rounding
from support.compare import assert_same

CLASSES, MASKS, STRIDES = 5, 8, (8, 16, 32)
ANCHORS = tuple(tuple((2.0 * stride + 7 * n, 3.0 * stride - 5 * n) for n in range(3)) for stride in STRIDES)
# The spec's layout, and the raw heads' if the graph was cut there.
LAYOUTS = {
    "raw with DFL": ("yolov8", HeadLayout(STRIDES, CLASSES, MASKS, dfl_bins=16)),
    "raw distances": ("yolov8", HeadLayout(STRIDES, CLASSES, MASKS)),
    "raw without NMS": ("nms-free", HeadLayout(STRIDES, CLASSES, MASKS, nms=False)),
    "raw anchors": ("yolov5", HeadLayout(STRIDES, CLASSES, MASKS, anchors=ANCHORS)),
    "decoded v8": ("yolov8", None),
    "decoded v5": ("yolov5", None),
    "decoded without NMS": ("nms-free", None),
}
USUAL = Options(conf=0.25, iou=0.5, max_det=300)


class Case:
    """Random outputs for one picture, which a test may edit before it compares."""

    def __init__(self, gpu, layout, source=(270, 480), imgsz=160, masks=True, dtype=np.float32, seed=0):
        kind, head = LAYOUTS[layout]
        self.gpu, self.frame = gpu, np.zeros((*source, 3), np.uint8)
        self.head = head and replace(head, masks=MASKS * masks)
        self.spec = ModelSpec("segment" if masks else "detect", tuple("abcde"), (imgsz, imgsz), kind)
        self.fit, random = Fit.of(source, self.spec.imgsz, 32), np.random.default_rng(seed)
        size = self.fit.network
        outputs = dict(_raw(self.head, size, random) if head else _decoded(kind, MASKS * masks, size, random))
        if masks:
            outputs["prototypes"] = random.normal(0, 1, (MASKS, size[0] // 4, size[1] // 4))
        self.outputs = {name: values.astype(dtype) for name, values in outputs.items()}

    def expected(self, options):
        maps = {name: it.transpose(1, 2, 0) if it.ndim == 3 else it for name, it in self.outputs.items()}
        task = task_of(self.spec)
        heads = task.read(self.spec, self.head, {name: it.astype(np.float32) for name, it in maps.items()}, {})
        return task.finish(heads, self.fit, self.spec, options)

    def pipeline(self, *others):
        arrays = {name: np.stack([case.outputs[name] for case in (self, *others)]) for name in self.outputs}
        return cuda_pipeline.CudaPipeline(
            CannedEngine(self.gpu, arrays, self.spec.imgsz), self.spec, self.head, self.spec.imgsz
        )

    def compare(self, options=USUAL):
        [found] = self.pipeline().run([self.frame], options)
        assert_equal_but_for_rounding(found, self.expected(options))
        return found


def _raw(head, size, random):
    for level, stride in enumerate(head.strides):
        grid = size[0] // stride, size[1] // stride
        if head.objectness:
            yield f"scores{level}", random.normal(-1, 1.5, (3 * (5 + CLASSES + head.masks), *grid))
            continue
        yield f"scores{level}", random.normal(-4, 2, (CLASSES, *grid))
        yield (
            f"boxes{level}",
            random.normal(2, 1, (4, *grid)) if head.dfl_bins == 1 else random.normal(0, 3, (64, *grid)),
        )
        if head.masks:
            yield f"coefficients{level}", random.normal(0, 1, (head.masks, *grid))


def _decoded(kind, masks, size, random, count=400):
    first, extent = random.uniform(-10, size[::-1], (count, 2)), random.uniform(0, 70, (count, 2))
    if kind == "nms-free":
        values = [first, first + extent, random.random((count, 1)) ** 4, random.integers(0, CLASSES, (count, 1))]
    else:
        values = [first, extent, random.random((count, CLASSES + (kind == "yolov5"))) ** 4]
    rows = np.hstack([*values, random.normal(0, 1, (count, masks))])
    yield "predictions", rows.T if kind == "yolov8" else rows


@pytest.fixture(autouse=True)
def _exact_enlargement(monkeypatch):
    """OpenCV 4, as on a Jetson, rounds positions to 1/32 of a cell, which the kernel does not."""

    def enlarge(values, matrix, size, **_):
        for axis in (0, 1):
            cells = np.arange(values.shape[1])
            positions = np.arange(size[axis]) * matrix[axis, axis] + matrix[axis, 2]
            values = np.array([np.interp(positions, cells, row) for row in values]).T
        return values

    if cv2.__version__.startswith("4."):
        monkeypatch.setattr(cv2, "warpAffine", enlarge)


@pytest.fixture(autouse=True)
def in_numpy(monkeypatch, request):
    """The pictures that the pipeline finished on the host. Unless a test asks for this list, there must be none."""
    calls = []
    download = Workspace.download_outputs
    monkeypatch.setattr(Workspace, "download_outputs", lambda *arguments: calls.append(1) or download(*arguments))
    yield calls
    assert not calls or "in_numpy" in request.function.__code__.co_varnames


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_head_layout(gpu, layout, masks, dtype):
    assert len(Case(gpu, layout, masks=masks, dtype=dtype).compare()) > 20


@pytest.mark.parametrize(
    "change", [{"conf": 0}, {"conf": 1}, {"iou": 0}, {"iou": 1}, {"max_det": 1}, {"classes": (1, 3)}, {"classes": ()}]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_options_at_their_limits(gpu, layout, change):
    Case(gpu, layout, masks=False).compare(replace(USUAL, **change))


@pytest.mark.parametrize(
    "change",
    [{"multi_label": True}, {"agnostic": True}, {"max_nms": 15}, {"class_conf": ((0, 0.05), (2, 0.7))}],
    ids=lambda change: next(iter(change)),
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_options_of_nms(gpu, layout, change):
    Case(gpu, layout, masks=False).compare(replace(USUAL, **change))


@pytest.mark.parametrize("change", [{"merge": True}, {"mask_recipe": "yolov5"}])
def test_rare_options_are_finished_in_numpy(gpu, in_numpy, change):
    assert len(Case(gpu, "raw anchors").compare(replace(USUAL, iou=0.2, **change)))
    assert in_numpy


@pytest.mark.parametrize("source", [(715, 1283), (901, 613), (160, 160), (33, 47), (1, 1), (2, 900)])
@pytest.mark.parametrize("keep_empty_masks", [False, True])
def test_f6_masks_for_odd_tall_tiny_and_thin_pictures(gpu, source, keep_empty_masks):
    case = Case(gpu, "raw distances", source)
    case.spec = replace(case.spec, keep_empty_masks=keep_empty_masks)
    case.compare(replace(USUAL, max_det=40))


@pytest.mark.parametrize("layout", ["raw distances", "raw without NMS"])
def test_equal_scores_keep_their_order_on_every_run(gpu, layout):
    case = Case(gpu, layout)
    for level in range(3):
        case.outputs[f"scores{level}"] = np.where(case.outputs[f"scores{level}"] > -2, np.float32(30), np.float32(-30))
    first = case.compare()
    assert set(first.scores) == {1}
    for _ in range(3):
        assert_same(case.compare(), first)


def test_empty_inside_out_and_identical_boxes_and_an_overlap_exactly_at_the_threshold(gpu):
    case = Case(gpu, "decoded v8", source=(160, 160), masks=False)
    boxes = [[50, 50, 0, 0], [50, 50, 0, 0], [50, 50, -20, 20], [50, 50, 20, 20], [50, 50, 20, 20], [50, 45, 20, 10]]
    rows = np.zeros((len(boxes), 4 + CLASSES), np.float32)
    rows[:, :4], rows[:, 4] = boxes, [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]
    case.outputs["predictions"] = rows.T
    assert case.compare().scores.tolist() == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.4])


def test_f11_many_classes_and_large_coordinates_in_half_precision(gpu):
    case = Case(gpu, "decoded v8", source=(64, 8192), masks=False)
    case.spec = replace(case.spec, names=tuple(map(str, range(1200))), imgsz=(64, 8192))
    case.fit, rows = Fit.of((64, 8192), (64, 8192)), np.zeros((40, 1204), np.float16)
    rows[:, :4] = 8100, 30, 60, 40
    rows[np.arange(40), 4 + 1180 + np.arange(40) % 20] = np.linspace(0.9, 0.5, 40)
    case.outputs["predictions"] = rows.T
    assert case.compare().class_ids.tolist() == list(range(1180, 1200))


@pytest.mark.parametrize(("count", "overflows"), [(MAX_CANDIDATES, False), (MAX_CANDIDATES + 1, True)])
def test_more_candidates_than_fit_are_not_dropped(gpu, in_numpy, count, overflows):
    case = Case(gpu, "decoded v8", masks=False)
    case.outputs = {
        name: it.astype(np.float32) for name, it in _decoded("yolov8", 0, (96, 160), np.random.default_rng(0), count)
    }
    assert len(case.compare(replace(USUAL, conf=0))) == 300
    assert bool(in_numpy) == overflows


@pytest.mark.parametrize(("max_det", "overflows"), [(MAX_DETECTIONS, False), (MAX_DETECTIONS + 1, True), (2**40, True)])
def test_more_detections_than_fit_are_not_dropped(gpu, in_numpy, max_det, overflows):
    case = Case(gpu, "decoded without NMS", source=(96, 160))
    rows = dict(_decoded("nms-free", MASKS, (96, 160), np.random.default_rng(0), 1500))["predictions"]
    case.outputs["predictions"], case.spec = rows.astype(np.float32), replace(case.spec, keep_empty_masks=True)
    assert len(case.compare(Options(conf=0, iou=1, max_det=max_det))) == min(max_det, 1500)
    assert bool(in_numpy) == overflows


def test_the_mask_buffer_grows_and_past_its_limit_numpy_takes_over(gpu, in_numpy, monkeypatch):
    case = Case(gpu, "raw with DFL")
    pipeline = case.pipeline()
    monkeypatch.setattr(cuda_pipeline, "MAX_MASK_BYTES", 2 << 20)
    for max_det, on_host in [(1, 0), (10, 0), (300, 1), (10, 1)]:
        options = replace(USUAL, max_det=max_det, iou=1)
        assert_equal_but_for_rounding(pipeline.run([case.frame], options)[0], case.expected(options))
        assert len(in_numpy) == on_host


@pytest.mark.parametrize("layout", LAYOUTS)
def test_f10_each_picture_of_a_batch_gets_what_it_gets_alone(gpu, layout):
    cases = [Case(gpu, layout, source, seed=seed) for seed, source in enumerate([(270, 480), (90, 160), (300, 520)])]
    results = cases[0].pipeline(*cases[1:]).run([case.frame for case in cases], USUAL)
    for found, case in zip(results, cases, strict=True):
        assert_same(found, case.compare())


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("output", ["scores0", "boxes0", "coefficients0", "prototypes"])
def test_nan_and_overflow_are_errors_and_not_an_empty_scene(gpu, output, dtype, value):
    case = Case(gpu, "raw distances", dtype=dtype)
    case.outputs[output][0] = value
    with pytest.raises(ModelError, match="NaN or infinite"):
        case.pipeline().run([case.frame], USUAL)
