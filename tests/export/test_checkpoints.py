"""A checkpoint is a pickle, and must not get to run code."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from torch import nn

import foveate
from foveate_export import export_checkpoint
from foveate_export.checkpoint import load_checkpoint, load_tensors
from foveate_export.families import yolov5_code


class Call:
    """Unpickles as function(*arguments)."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


class HomeMadeActivation(nn.Module):
    def forward(self, values):
        return values.clamp(min=0)


def resaved(path, folder, **extras):
    torch.save({**torch.load(path, weights_only=False), **extras}, folder / "edited.pt")
    return folder / "edited.pt"


def test_a_call_is_refused_by_name_and_does_not_run(untrained, tmp_path):
    path = resaved(untrained("yolov8n"), tmp_path, note=Call(shutil.copy, __file__, str(tmp_path / "ran")))
    with pytest.raises(foveate.ExportError, match=r"shutil\.copy.*--trust"):
        export_checkpoint(path, tmp_path / "model.onnx")
    assert not (tmp_path / "ran").exists()


def test_getattr_reaches_only_forward_methods(untrained, tmp_path):
    path = resaved(untrained("yolov8n"), tmp_path, note=Call(getattr, nn.Conv2d, "__init__"))
    with pytest.raises(foveate.ExportError, match="attribute '__init__'"):
        export_checkpoint(path, tmp_path / "model.onnx")


@pytest.mark.parametrize("layer", [nn.LSTM(1, 1), nn.ParameterDict()], ids=["LSTM", "ParameterDict"])
def test_layers_that_fetch_attributes_by_name_are_refused(tmp_path, layer):
    torch.save(layer, tmp_path / "layer.pt")
    with pytest.raises(foveate.ExportError, match=f"not a known layer: .*{type(layer).__name__}"):
        load_checkpoint(tmp_path / "layer.pt", lambda name: None, trust=False)


def test_damaged_weights_are_refused(tmp_path):
    layer = nn.Linear(8, 8)
    weights = layer.weight.detach().numpy().tobytes()
    for name, saved in {"layer.pt": layer, "weights.pt": layer.state_dict()}.items():
        torch.save(saved, path := tmp_path / name)
        path.write_bytes(path.read_bytes().replace(weights, weights[::-1]))
    (tmp_path / "short.safetensors").write_bytes(b"\xff" * 4)
    with pytest.raises(foveate.ExportError, match=r"layer\.pt: it is damaged"):
        load_checkpoint(tmp_path / "layer.pt", lambda name: None, trust=False)
    for name in ("weights.pt", "short.safetensors"):
        with pytest.raises(foveate.ExportError, match=f"Can't load .*{name}"):
            load_tensors(tmp_path / name)


def test_the_constructors_of_allowed_layers_do_not_run(untrained, tmp_path):
    path = resaved(untrained("yolov8n"), tmp_path, note=Call(nn.Conv2d, "arguments that would fail"))
    assert not export_checkpoint(path, tmp_path / "model.onnx").failures


def test_a_layer_of_ones_own_needs_trust(untrained, tmp_path):
    model = torch.load(untrained("yolov8n"), weights_only=False)["model"]
    model.model[0].act = HomeMadeActivation()
    path = resaved(untrained("yolov8n"), tmp_path, model=model)
    with pytest.raises(foveate.ExportError, match="HomeMadeActivation"):
        export_checkpoint(path, tmp_path / "model.onnx")
    assert not export_checkpoint(path, tmp_path / "model.onnx", trust=True).failures


def test_averaged_weights_are_preferred(untrained, tmp_path):
    averaged = torch.load(untrained("yolov8n", classes=1), weights_only=False)["model"].half()
    export_checkpoint(resaved(untrained("yolov8n"), tmp_path, ema=averaged), tmp_path / "model.onnx")
    assert foveate.load(tmp_path / "model.onnx").spec.names == ("thing 0",)


def test_other_files_are_refused(untrained, tmp_path):
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "weights.pt")
    (tmp_path / "short.pt").write_bytes(untrained("yolov8n").read_bytes()[:100_000])
    (tmp_path / "page.pt").write_text("<html>Not Found</html>")
    reasons = {
        "weights": "weights but no layers",
        "short": "cut short",
        "page": "not a PyTorch",
        "absent": "No such file",
    }
    for name, reason in reasons.items():
        with pytest.raises(foveate.ExportError, match=reason):
            export_checkpoint(tmp_path / f"{name}.pt", tmp_path / "model.onnx")


@pytest.fixture
def original_format(assets):
    """Its pickle names `models.yolo`, as the repository's own training does."""
    return assets / "weights" / "yolov5n-seg-fit.pt"


def export_in(folder, *arguments):
    command = [sys.executable, "-m", "foveate", "export", "--imgsz", "96", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_models_package_in_the_working_folder_does_not_shadow_yolov5s(original_format, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "__init__.py").write_text("raise SystemExit('the wrong models')")
    assert export_in(tmp_path, original_format).returncode == 0
    assert foveate.load(tmp_path / "yolov5n-seg-fit.onnx").spec.task == "segment"


def test_the_users_checkout_is_what_runs(original_format, tmp_path):
    """The checkout is the packaged code with its imports as the repository has them."""
    checkout = shutil.copytree(Path(find_spec("yolov5").origin).parent, tmp_path / "checkout")
    for file in checkout.rglob("*.py"):
        file.write_text(re.sub(r"(from|import) yolov5\.", r"\1 ", file.read_text()))
    with (checkout / "models" / "yolo.py").open("a") as file:
        file.write("\nprint('from the checkout')\n")
    done = export_in(tmp_path, original_format, "--repo", "checkout")
    assert done.returncode == 0, done.stderr
    assert "from the checkout" in done.stdout


def test_without_yolov5s_code_both_ways_to_get_it_are_given(untrained, tmp_path, monkeypatch):
    checkpoint = untrained("original-yolov5n")
    with pytest.raises(foveate.ExportError, match=r"no models/yolo\.py"):
        export_checkpoint(checkpoint, tmp_path / "model.onnx", repo=tmp_path)
    monkeypatch.setattr(yolov5_code, "find_spec", lambda name: None)
    with pytest.raises(foveate.ExportError, match=r"(?s)--repo .*pip install --no-deps yolov5"):
        export_checkpoint(checkpoint, tmp_path / "model.onnx")
