"""foveate quantize, on the bundled model."""

import shutil

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import foveate
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import clip
from foveate.graph.specialise import specialise
from foveate.loading import from_plan, read_plan
from foveate.quantization.judges import ByAgreement
from foveate.quantization.pictures import Still, find_stills, hold_back
from foveate.scheduling import Scheduler
from support.clips import write_clip
from support.compare import assert_same
from support.datasets import write_data_set

MODEL = bundled_model()


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_data_set(tmp_path_factory.mktemp("scenes"), 32, first_seed=100, spoilt=False)


@pytest.fixture(scope="module")
def int8(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "int8.onnx"
    return path, foveate.quantize(MODEL, path, scenes / "images", data=scenes, max_drop=2)


def test_the_loss_is_measured_on_images_that_it_did_not_calibrate_on(int8, scenes, tmp_path):
    path, result = int8
    assert (result.calibrated_on, result.basis) == (8, "24 labelled images")
    rest = shutil.copytree(scenes, tmp_path / "rest")
    for image in sorted(rest.glob("images/val/*"))[::4]:
        image.unlink()
    [box] = [row for row in result.loss.rows if row.what == "box mAP"]
    measured = [100 * foveate.evaluate(model, rest)["box"]["map"] for model in (MODEL, path)]
    assert [box.before, box.after] == pytest.approx(measured)
    assert box.before != box.after


def test_a_12_bit_cameras_pictures_give_the_same_file(int8, scenes, run, tmp_path):
    deep = shutil.copytree(scenes, tmp_path / "deep")
    for image in deep.glob("images/val/*"):
        cv2.imwrite(str(image), cv2.imread(str(image)).astype(np.uint16) << 4)
    arguments = "quantize", MODEL, "-o", "deep.onnx", "--calib", deep / "images", "--data", deep, "--max-drop", 2
    assert "--bit-depth" in run(*arguments, status=1).stderr
    run(*arguments, "--bit-depth", 12)
    assert (tmp_path / "deep.onnx").read_bytes() == int8[0].read_bytes()


def test_the_file_is_ordinary_symmetric_q_dq_and_keeps_the_lazy_heads(int8, run):
    path, result = int8
    model = onnx.load(path)
    onnx.checker.check_model(model)
    assert [entry.domain for entry in model.opset_import] == [""]
    assert [value.name for value in model.graph.input] == ["images"]
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    zeros = [weights[node.input[2]] for node in model.graph.node if node.op_type.endswith("uantizeLinear")]
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert (
        sum(values.dtype == np.int8 and values.ndim == 4 for values in weights.values()) == len(result.int8_layers) > 5
    )
    assert read_plan(path).branches == read_plan(MODEL).branches
    assert "int8" in run("info", path).stdout


def test_it_runs_as_plain_onnx_runtime_runs_it_and_on_integers(int8, belt, tmp_path):
    path, _ = int8
    model, (padded, _) = foveate.load(path, precision="int8"), foveate.ops.letterbox(belt, 384, 32)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    planes = padded[None, ..., ::-1].transpose(0, 3, 1, 2) / np.float32(255)
    expected = onnxruntime.InferenceSession(path, options).run(None, {"images": planes})[0][0, 4:7].T
    _, scores = model.pipeline.heads(model.pipeline.infer([belt])[0]).scores(-np.inf)
    assert np.abs(scores - expected)[expected > 0.1].mean() < 0.02  # a rounding that falls the other way spreads
    assert_same(model(belt), from_plan(specialise(path.read_bytes(), cut=False), model.target)(belt), 0.01, 1e-4, 0.99)

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnxruntime.InferenceSession(read_plan(path).graphs["trunk"], options)
    fused = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert fused.count("QLinearConv") == len(int8[1].int8_layers)
    assert model.target.precision == "int8"
    for file, precision in ((path, "fp32"), (MODEL, "int8")):
        with pytest.raises(foveate.OptionError, match="doesn't suit"):
            foveate.load(file, precision=precision)


def save_fragile(path, pairs):
    """Pairs of convolutions that change nothing go in. One channel inside each is huge, and drowns the rest."""
    model = onnx.load(MODEL)
    shapes, nodes = {tensor.name: tensor.dims for tensor in model.graph.initializer}, list(model.graph.node)
    node = [node for node in nodes if node.op_type == "Conv"][1]
    width = shapes[node.input[1]][1]
    for number in range(pairs):
        widen = np.eye(width + 1, width, dtype=np.float32)[..., None, None]
        arrays = {"widen": widen, "lift": np.float32([0] * width + [3000]), "narrow": widen.swapaxes(0, 1)}
        model.graph.initializer.extend(numpy_helper.from_array(it, f"{name}{number}") for name, it in arrays.items())
        nodes[nodes.index(node) : nodes.index(node)] = [
            onnx.helper.make_node("Conv", [node.input[0], f"widen{number}", f"lift{number}"], [f"wide{number}"]),
            onnx.helper.make_node("Conv", [f"wide{number}", f"narrow{number}"], [f"same{number}"]),
        ]
        node.input[0] = f"same{number}"
    model.graph.CopyFrom(
        onnx.helper.make_graph(nodes, "fragile", model.graph.input, model.graph.output, model.graph.initializer)
    )
    onnx.save(model, path)
    return path


def test_the_most_sensitive_layers_stay_in_float(scenes, tmp_path):
    fragile = save_fragile(tmp_path / "fragile.onnx", 1)
    result = foveate.quantize(fragile, tmp_path / "out.onnx", scenes / "images", max_drop=5)
    assert set(result.float_layers[:2]) == {"wide0", "same0"}
    assert len(result.int8_layers) > len(result.float_layers)
    assert result.basis == "21 images that it was not calibrated on"


def test_a_loss_that_stays_too_large_writes_nothing(run, scenes, tmp_path):
    fragile = save_fragile(tmp_path / "fragile.onnx", 20)  # more such layers than may stay in float
    (tmp_path / "old.onnx").write_bytes(b"an earlier result")
    result = run(
        "quantize", fragile, "-o", "old.onnx", "--calib", scenes / "images", "--data", scenes, "--imgsz", 192, status=3
    )
    assert "Nothing was written" in result.stderr
    assert "mAP fell by" in result.stderr
    assert (tmp_path / "old.onnx").read_bytes() == b"an earlier result"


def test_what_cannot_be_measured_is_refused(run, int8, scenes, parts, tmp_path):
    (tmp_path / "blank").mkdir()
    for number in range(30):
        cv2.imwrite(str(tmp_path / "blank" / f"{number}.png"), np.full((99, 99, 3), 50 + number, np.uint8))
    assert "0 results" in run("quantize", MODEL, "--calib", "blank", status=1).stderr
    assert "too few" in run("quantize", MODEL, "--calib", parts / "images", status=1).stderr
    assert "quantised already" in run("quantize", int8[0], "--calib", scenes, status=1).stderr
    assert "replace the float model" in run("quantize", MODEL, "-o", MODEL, "--calib", scenes, status=2).stderr
    assert not list(tmp_path.glob("*.onnx"))


def test_copies_and_neighbouring_frames_stay_on_one_side(scenes, tmp_path):
    shutil.copytree(scenes / "images", tmp_path / "again")
    assert sum(map(len, hold_back(find_stills([str(scenes / "images"), str(tmp_path / "again")])))) == 32
    video = str(write_clip(tmp_path / "clip.mp4", [frame.image for frame in clip(1, 96, (64, 96))]))
    calibration, held_back = hold_back(find_stills([video]))
    assert (len(calibration), len(held_back)) == (32, 64)
    assert sum(Still(video, still.frame + 1) in held_back for still in calibration) == 8


def test_scores_that_sink_fail_even_where_every_object_is_still_matched(bundled, scenes):
    class Timid:
        def run(self, images, options):
            found = bundled.pipeline.run(images, options)
            return [each.replace(scores=each.scores * 0.2) for each in found]

    judge = ByAgreement(find_stills([str(scenes / "images")]), bundled, 1)
    [failure] = judge.loss(foveate.Model(bundled.spec, Scheduler(Timid()), bundled.target, bundled.options)).failures
    assert failure.startswith("scores fell")
