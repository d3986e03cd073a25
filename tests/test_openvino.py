"""OpenVINO against ONNX Runtime, and the choice between them."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import foveate
from foveate.backends import openvino
from foveate.backends.onnxruntime import OnnxRuntimeSession
from foveate.demo.bundled import bundled_model
from support.compare import Parity, assert_same


def load(**settings):
    return foveate.load(bundled_model(), imgsz=256, threads=2, **settings)


def test_fp32_gives_onnx_runtimes_answers_at_any_shape_and_from_any_thread(belt):
    model, reference = load(backend="openvino"), load(backend="onnxruntime")
    assert (model.target.backend, model.target.precision) == ("openvino", "fp32")
    pictures = [belt[:height, :640] for height in (160, 240, 320, 400, 480, 540)]  # more than get a graph each
    assert len({model.input_size(picture.shape[:2]) for picture in pictures}) == 6
    with ThreadPoolExecutor(3) as threads:
        results = [*threads.map(model, pictures * 2), *model([belt] * 16)]
    for picture, found in zip([*pictures * 2, *[belt] * 16], results, strict=True):
        assert len(found)
        assert_same(found, reference(picture), px=0.01, score=1e-4, iou=0.99)  # BF16 would be far outside these


def test_bf16_is_close_or_refused(belt):
    if not openvino.has_bf16():
        with pytest.raises(foveate.DeviceError, match="no BF16"):
            load(precision="bf16")
        return
    model, reference, parity = load(precision="bf16"), load()(belt), Parity(px=2, score=0.05)
    assert (model.target.backend, model.target.precision) == ("openvino", "bf16")
    parity.add(found := model(belt), np.column_stack([reference.xyxy, reference.scores, reference.class_ids]))
    assert parity.share == 1
    assert abs(found.scores - reference.scores).max() > 1e-4


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": "onnxruntime", "precision": "bf16"},
        {"backend": "openvino", "precision": "fp16"},
        {"backend": "openvino", "device": "cuda"},
    ],
)
def test_choices_that_clash_are_refused(settings):
    with pytest.raises(foveate.DeviceError, match="don't go together"):
        load(**settings)


@pytest.mark.parametrize(
    ("slowed", "winner"), [(OnnxRuntimeSession, "openvino"), (openvino.OpenVinoSession, "onnxruntime")]
)
def test_auto_takes_the_faster_and_remembers_it(slowed, winner, monkeypatch, tmp_path):
    monkeypatch.delenv("FOVEATE_CPU_BACKEND")
    monkeypatch.setenv("FOVEATE_CACHE", str(tmp_path))
    run = slowed.run
    monkeypatch.setattr(slowed, "run", lambda *arguments: time.sleep(0.1) or run(*arguments))
    assert load().target.backend == winner
    monkeypatch.setattr(slowed, "run", None)
    assert load().target.backend == winner


def test_auto_does_without_an_openvino_that_is_broken(monkeypatch, tmp_path, caplog):
    def refuse():
        raise foveate.DeviceError("OpenVINO doesn't load")

    monkeypatch.delenv("FOVEATE_CPU_BACKEND")
    monkeypatch.setenv("FOVEATE_CACHE", str(tmp_path))
    monkeypatch.setattr(openvino, "core", refuse)
    assert load().target.backend == "onnxruntime"
    assert "OpenVINO doesn't load" in caplog.text
    with pytest.raises(foveate.DeviceError):
        load(backend="openvino")


def test_auto_does_without_an_openvino_that_is_fast_but_wrong(monkeypatch, tmp_path, caplog):
    monkeypatch.delenv("FOVEATE_CPU_BACKEND")
    monkeypatch.setenv("FOVEATE_CACHE", str(tmp_path))
    run = openvino.OpenVinoSession.run
    monkeypatch.setattr(openvino.OpenVinoSession, "run", lambda *them: {k: 1.02 * v for k, v in run(*them).items()})
    assert load().target.backend == "onnxruntime"
    assert "differ from ONNX Runtime's" in caplog.text


def test_f19_a_forked_worker_predicts_and_exits():
    program = f"""
import os, signal, foveate
from foveate.demo.conveyor import scene
model = foveate.load({str(bundled_model())!r}, imgsz=256, threads=2, backend="openvino")
expected = model(belt := scene(1, (540, 960)).image).summary()
if os.fork():
    assert os.wait()[1] == 0
else:
    signal.alarm(60)
    assert model(belt).summary() == expected
    assert len(model(belt[:, :500]))  # a shape that the parent never saw
"""
    subprocess.run([sys.executable, "-c", program], check=True)


_PRELUDE = f"""
import os, signal, threading, numpy as np, foveate
from foveate.demo.conveyor import scene
signal.alarm(120)
def load(): return foveate.load({str(bundled_model())!r}, imgsz=128, threads=2, backend="openvino")
belt = scene(1, (360, 640)).image
"""


def run_program(body):
    done = subprocess.run([sys.executable, "-c", _PRELUDE + body], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_threads_that_make_the_first_call_together_all_finish():
    """Each thread is held just before OpenVINO's first use of numpy until the others are there, if they can be."""
    run_program("""
models = [load(), load()]
import openvino
together, infer, met = threading.Barrier(4), openvino.InferRequest.infer, []
def held(*arguments, **options):
    try:
        met.append(together.wait(1))
    except threading.BrokenBarrierError:
        pass
    return infer(*arguments, **options)
openvino.InferRequest.infer = held
found = []
threads = [threading.Thread(target=lambda model=model: found.append(len(model(belt)))) for model in models * 2]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
assert not met, "the first call was not made alone"
assert len(found) == 4 and min(found) > 0
""")


@pytest.mark.parametrize(
    "before",
    [
        "model([belt] * 16)",  # the workers' threads are there
        "next(frames := model.stream([belt] * 99, parallel=True))",
        "load()([belt] * 16)",  # a closed model's threads wait to be used again
        "from foveate.backends import openvino; openvino._first_use.__enter__(); model.scheduler._opening.__enter__()",
    ],
    ids=["list", "stream", "closed model", "compiling"],
)
def test_a_forked_worker_gets_its_parents_results_whatever_the_parent_was_doing(before):
    done = run_program(f"""
model = load()
expected = model(belt)
assert len(expected)
{before}
if os.fork():
    os._exit(bool(os.wait()[1]))
signal.alarm(60)
fresh = load()
assert fresh.target.backend == "onnxruntime"
for found in [model(belt), *model([belt] * 16), *fresh([belt] * 16)]:
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=0.01)
""")
    assert done.stderr.count("was forked after OpenVINO started") == 1


def test_a_child_that_was_forked_before_the_first_run_keeps_openvino():
    done = run_program("""
model = load()
if os.fork():
    os._exit(bool(os.wait()[1]))
signal.alarm(60)
assert all(map(len, model([belt] * 16)))
assert load().target.backend == "openvino"
""")
    assert "forked" not in done.stderr


def test_a_child_leaves_a_session_of_onnx_runtime_that_was_forked_in_mid_run():
    """A lock in Python stands for those inside the session, which the parent's thread holds across the fork."""
    run_program("""
import onnxruntime
model = load()
expected = model(belt).summary()
run, locks, inside = onnxruntime.InferenceSession.run, {}, threading.Event()
def locking(session, *arguments):
    with locks.setdefault(session, threading.Lock()):
        if threading.current_thread().daemon:
            inside.set()
            threading.Event().wait()
        return run(session, *arguments)
onnxruntime.InferenceSession.run = locking
threading.Thread(target=model, args=[belt], daemon=True).start()
inside.wait()
if os.fork():
    os._exit(bool(os.wait()[1]))
signal.alarm(60)
assert model(belt).summary() == expected
""")


def test_a_forked_worker_does_without_opencv_s_threads_which_are_not_there():
    run_program("""
import cv2
cv2.setNumThreads(2)
load()(belt)
if not os.fork():
    os._exit(cv2.getNumThreads() > 1)
assert (os.wait()[1], cv2.getNumThreads()) == (0, 2)
""")
