"""Every graph that we hand to TensorRT, through our own build code and the real TensorRT-RTX parser and builder."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
import pytest

from foveate import ModelError
from foveate.backends.choosing import cpu_target
from foveate.backends.engine import Recipe
from foveate.engines import EngineSettings
from foveate.engines.building import profiles
from foveate.graph.for_gpu import for_gpu
from foveate.loading import read_plan
from foveate.quantization.trials import Trials
from foveate.sources.images import read_image
from gpu.offline.families import FAMILIES, TRANSFORMERS, quantised, transformer
from gpu.offline.rtx import build_with_rtx
from gpu.support import CONVEYOR
from support.oracles import stock_export


@pytest.fixture(scope="module")
def build(packages):
    """build(path, half) -> the plan's size, as a future. The builder's processes have no driver in them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LD_LIBRARY_PATH")
        patch.syspath_prepend(packages / "tensorrt-rtx")
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as workers:

            def start(path, half, **settings):
                graph, plan = for_gpu(path.read_bytes(), half), read_plan(path)
                recipe = Recipe(graph.precision, profiles(plan, plan.spec.imgsz, EngineSettings(**settings)), 1 << 30)
                return workers.submit(build_with_rtx, graph.content, recipe)

            yield start


def builds_in_both_precisions(build, path):
    full, half = (job.result() for job in [build(path, half=False), build(path, half=True)])
    weights = sum(tensor.ByteSize() for tensor in onnx.load(path).graph.initializer)
    assert full - half > 0.25 * weights  # so it did build in FP16


@pytest.mark.parametrize(("architecture", "head"), FAMILIES)
def test_each_family_and_task(build, untrained, exported, architecture, head):
    builds_in_both_precisions(build, exported(untrained(architecture), head=head))


def test_a_one_channel_model(build, untrained, exported):
    builds_in_both_precisions(build, exported(untrained("yolov8n", channels=1)))


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformers(build, tmp_path_factory, name):
    builds_in_both_precisions(build, transformer(name, tmp_path_factory))


@pytest.mark.parametrize("name", ["yolov5n-cls-fit.pt", "yolo11n.onnx"])
def test_the_original_classifier_and_a_stock_file(build, assets, exported, name):
    path = assets / "weights" / name
    builds_in_both_precisions(build, exported(path) if path.suffix == ".pt" else path)


@pytest.mark.filterwarnings("ignore")  # from the tracer
def test_a_file_of_fixed_shape(build, untrained, tmp_path):
    builds_in_both_precisions(build, Path(stock_export(untrained("yolov8n-seg"), tmp_path, imgsz=(96, 160), batch=2)))


def test_several_profiles(build):
    assert build(CONVEYOR, half=True, frame_sizes=((1080, 1920), (640, 480)), batch=8).result() > 0


def test_q_dq(build, tmp_path, belt):
    assert build(quantised(tmp_path / "int8.onnx", [belt]), half=True).result() > 0


@pytest.mark.parametrize("name", ["yolov8n", "yolo26n-seg"])
def test_what_quantize_writes(build, assets, coco, exported, tmp_path, name):
    source = exported(assets / "weights" / f"{name}.pt")
    trials = Trials(source.read_bytes(), cpu_target())
    trials.calibrate(map(read_image, coco[:3]))
    (path := tmp_path / "int8.onnx").write_bytes(trials.file(trials.layers[::7] + trials.layers[10:]))  # some in float
    graph = onnx.load_from_string(for_gpu(path.read_bytes(), half=True).content).graph
    kinds = {tensor.data_type for tensor in graph.initializer if len(tensor.dims) == 4}
    assert {onnx.TensorProto.INT8, onnx.TensorProto.FLOAT16} <= kinds  # the trunk, and the heads
    assert build(path, half=True).result() > 0


def test_what_the_parser_refuses_is_named(build, tmp_path, belt):
    model = onnx.load(quantised(tmp_path / "int8.onnx", [belt]))
    for tensor in model.graph.initializer:
        if tensor.name.endswith("zero_point") and not tensor.dims:
            tensor.CopyFrom(onnx.helper.make_tensor(tensor.name, tensor.data_type, [], [3]))
    onnx.save(model, tmp_path / "skewed.onnx")
    with pytest.raises(ModelError, match=r"(?i)can't parse it: .*zero"):
        build(tmp_path / "skewed.onnx", half=True).result()
