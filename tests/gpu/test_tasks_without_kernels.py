"""A task that has no entry in `STEPS` runs its network on the GPU, and is finished on the host."""

import numpy as np

import foveate
from foveate.cuda.compiler import Kernels
from foveate.pipelines.cuda.steps import STEPS
from gpu.support import SMALL, assert_close
from support import toy_tasks


def test_a_segmenter_without_its_kernels_gives_the_same(load_on_gpu, on_cpu, belt, monkeypatch):
    launched = set()
    launch = Kernels.launch
    monkeypatch.setattr(Kernels, "launch", lambda *arguments: launched.add(arguments[2]) or launch(*arguments))
    monkeypatch.delitem(STEPS, "segment")
    model = load_on_gpu(imgsz=SMALL)
    model.warmup(belt.shape[:2])
    for found in model([belt, belt]):
        assert_close(found, on_cpu(belt))
    assert launched == {"resize_linear"}


def test_a_new_task_for_whole_pictures_builds_passes_its_check_and_runs(load_on_gpu, monkeypatch, tmp_path):
    toy_tasks.register(monkeypatch.setitem)
    model = load_on_gpu(toy_tasks.save_shade_model(tmp_path / "shade.onnx"))
    images, expected = zip(*map(toy_tasks.shade_case, range(3)), strict=True)
    assert model.gpu == 0
    np.testing.assert_allclose([result.values for result in model(images)], expected, atol=1e-3)


def test_a_new_task_for_objects_gives_what_it_gives_on_the_cpu(load_on_gpu, untrained, monkeypatch, tmp_path):
    from support.oracles import stock_export
    from support.untrained import PICTURES

    toy_tasks.register(monkeypatch.setitem)
    path = stock_export(untrained("yolov8n-pose"), tmp_path, imgsz=160)
    found = load_on_gpu(path)(PICTURES[0], max_det=5)
    expected = foveate.load(path, device="cpu")(PICTURES[0], max_det=5)
    assert_close(found, expected)
    np.testing.assert_allclose(found.joints, expected.joints, atol=0.5)
