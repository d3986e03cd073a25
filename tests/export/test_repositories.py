"""The original YOLOv9 repository's models, and both repositories' classifiers: from checkpoints and their own ONNX."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import foveate
from foveate.loading import read_plan
from foveate_export import export_checkpoint
from foveate_export.families import yolov5_code
from foveate_export.pickles import pickled_names
from support.compare import Parity
from support.oracles import Yolov5, Yolov9, repository_export
from support.untrained import IMGSZ, PICTURES

pytestmark = pytest.mark.filterwarnings("ignore")  # from the tracer

IMAGE = np.ascontiguousarray(PICTURES[0][::5, ::5])  # 160x96, so network pixels are source pixels
OPTIONS = {"max_det": 20}


def parity_with(original, path, branch=-1, **settings):
    parity = Parity(px=0.1, score=0.001)
    parity.add(foveate.load(path, **settings)(IMAGE, **OPTIONS), *original.answer(IMAGE, branch, **OPTIONS))
    assert parity.total > 20
    return parity


def convolutions(path):
    return sum(node.op_type == "Conv" for node in onnx.load(path).graph.node)


@pytest.mark.parametrize(
    "architecture",
    ["gelan-t", "yolov9-t", "yolov9-cf", "gelan-c-seg", "gelan-c-dseg", "yolov9-c-dseg"],
)
def test_checkpoints_give_the_repositorys_answers(untrained, exported, architecture):
    checkpoint = untrained(f"original-{architecture}")
    assert "models.common.Conv" in pickled_names(checkpoint)
    path = exported(checkpoint)
    assert {"boxes0", *(["prototypes"] if "seg" in architecture else [])} <= set(read_plan(path).branches)
    parity = parity_with(Yolov9(checkpoint), path)
    assert parity.share == 1, parity
    assert bool(parity.mask_ious) == ("seg" in architecture)
    assert min(parity.mask_ious, default=1) > 0.99


@pytest.mark.parametrize(("dual", "single"), [("yolov9-t", "gelan-t"), ("yolov9-c-dseg", "gelan-c-dseg")])
def test_f2_the_auxiliary_branch_is_removed(untrained, exported, dual, single):
    """Without it, a YOLOv9 is the GELAN of its size."""
    assert convolutions(exported(untrained(f"original-{dual}"))) == convolutions(
        exported(untrained(f"original-{single}"))
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_f2_a_two_branch_onnx_file_is_decoded_from_its_main_branch(untrained, tmp_path, dynamic):
    original = Yolov9(untrained("original-yolov9-t"))
    path = repository_export(original.model, tmp_path / "stock.onnx", (96, 160), dynamic)
    assert len(onnx.load(path).graph.output) == 2
    assert "boxes0" in read_plan(path).branches
    assert parity_with(original, path, imgsz=(96, 160)).share == 1
    assert parity_with(original, path, branch=0, imgsz=(96, 160)).share == 0


def test_f2_an_unknown_layout_is_refused_with_its_shapes_until_its_outputs_are_named(untrained, run, tmp_path):
    original = Yolov9(untrained("original-gelan-c-seg"))
    path = repository_export(original.model, tmp_path / "raw-maps-too.onnx", (96, 160), False, export_mode=False)
    with pytest.raises(foveate.ModelError, match=r"\(1, 43, 315\).*\(1, 32, 24, 40\).* fit no layout.*foveate attach"):
        foveate.load(path)
    first, *_, last = (output.name for output in onnx.load(path).graph.output)
    (tmp_path / "names.txt").write_text("\n".join(original.model.names.values()))
    run("attach", path, "--names", "names.txt", "--keep", first, "--keep", last, "-o", path)
    assert parity_with(original, path, iou=0.45).share == 1


def test_a_segmenters_own_onnx_file(untrained, tmp_path):
    original = Yolov9(untrained("original-gelan-c-seg"))
    parity = parity_with(original, repository_export(original.model, tmp_path / "stock.onnx", (96, 160), False))
    assert parity.share == 1
    assert min(parity.mask_ious) > 0.99


def test_yolov5_p6s_own_onnx_file(untrained, tmp_path):
    original = Yolov5(untrained("original-yolov5n6"))
    path = repository_export(original.model, tmp_path / "stock.onnx", (192, 192), dynamic=True)
    assert read_plan(path).head.strides == (8, 16, 32, 64)
    image = np.ascontiguousarray(PICTURES[0][:384:3, :576:3])
    (rows, _, _), parity = original.answer(image, 192, **OPTIONS), Parity(px=0.1, score=0.001)
    rows[:, :4] = rows[:, :4].clip(0, (192, 128, 192, 128))
    parity.add(foveate.load(path, imgsz=192)(image, **OPTIONS), rows)
    assert (parity.share, parity.total) == (1, 40)


@pytest.mark.parametrize(("architecture", "oracle"), [("yolov5n-cls", Yolov5), ("gelan-t-cls", Yolov9)])
def test_classifiers(untrained, exported, tmp_path, architecture, oracle):
    checkpoint = untrained(f"original-{architecture}")
    model = oracle(checkpoint).model
    prepare = Yolov9(untrained("original-gelan-t-cls")).augmentations.classify_transforms(IMGSZ)
    stock = repository_export(model, tmp_path / "stock.onnx", (IMGSZ, IMGSZ), dynamic=False)
    for ours in map(foveate.load, [exported(checkpoint), stock]):
        for image in PICTURES:
            np.testing.assert_allclose(ours(image).probs, torch.softmax(model(prepare(image)[None])[0], 0), atol=1e-5)


def test_the_users_checkout_is_what_runs(untrained, tmp_path):
    """The checkout is the packaged code with its imports as the repository has them."""
    package = Path(find_spec("yolo9").origin).parent
    checkout = shutil.copytree(package, tmp_path / "checkout", ignore=shutil.ignore_patterns("__pycache__"))
    for file in checkout.rglob("*.py"):
        file.write_text(re.sub(r"(from|import) yolo9\.", r"\1 ", file.read_text()))
    with (checkout / "models" / "yolo.py").open("a") as file:
        file.write("\nprint('from the checkout')\n")
    command = [sys.executable, "-m", "foveate", "export", untrained("original-gelan-t-cls"), "--repo", checkout]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "from the checkout" in done.stdout


def test_a_panoptic_model_is_refused(untrained, tmp_path):
    with pytest.raises(foveate.ExportError, match="has a Panoptic head; foveate runs detect, segment and classify"):
        export_checkpoint(untrained("original-gelan-c-pan"), tmp_path / "model.onnx")


def test_without_yolov9s_code_both_ways_to_get_it_are_given(untrained, tmp_path, monkeypatch):
    checkpoint = untrained("original-gelan-t")
    monkeypatch.setattr(yolov5_code, "find_spec", lambda name: None)
    with pytest.raises(foveate.ExportError, match=r"(?s)--repo path/to/yolov9.*pip install --no-deps yolo9"):
        export_checkpoint(checkpoint, tmp_path / "model.onnx")
