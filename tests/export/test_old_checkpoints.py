"""Checkpoints in the forms that Ultralytics 8.0 to 8.2 wrote, and whole files that the safe reader can't take."""

import pickle
import sys
import types
import zipfile
from collections import defaultdict
from typing import Any

import cv2
import numpy as np
import pytest
import torch
from torch import nn
from torchvision import transforms

import foveate
from foveate_export import export_checkpoint
from foveate_export.checkpoint import load_checkpoint, load_tensors
from foveate_export.families import open_checkpoint
from support.untrained import IMGSZ, PICTURES


@pytest.fixture
def named(monkeypatch):
    """named("package.module.Name", value) gives a class or function that name until `monkeypatch.undo()`."""

    def give(name, value):
        module, _, member = name.rpartition(".")
        parts = module.split(".")
        for length in range(1, len(parts) + 1):
            if (package := ".".join(parts[:length])) not in sys.modules:
                monkeypatch.setitem(sys.modules, package, types.ModuleType(package))
        value.__module__ = module
        value.__name__ = value.__qualname__ = member
        monkeypatch.setattr(sys.modules[module], member, value, raising=False)
        return value

    return give


@pytest.fixture
def save_as_dill(named, monkeypatch):
    """Saves as dill 0.3.6 and later do: built-in types by name, and a method as its function and its owner."""
    load_type = named("dill._dill._load_type", lambda name: None)
    spelled = {set: "set", types.MethodType: "MethodType", types.CodeType: "CodeType"}

    class Pickler(pickle._Pickler):
        def reducer_override(self, value):
            if isinstance(value, types.MethodType):
                return types.MethodType, (value.__func__, value.__self__)
            return (load_type, (spelled[value],)) if isinstance(value, type) and value in spelled else NotImplemented

    def save(content, path):
        torch.save(content, path, pickle_module=types.SimpleNamespace(__name__="writer", Pickler=Pickler))
        monkeypatch.undo()  # reading it must not need dill
        return path

    return save


def read(path):
    return torch.load(path, weights_only=False)


def assert_same_network(path, model, trust=False):
    source = open_checkpoint(path, None, None, None, trust)
    planes = source.prepare(PICTURES[0])[None]
    with torch.no_grad():
        torch.testing.assert_close(source.original(planes)[0], model(planes)[0])
    assert source.spec.imgsz == (IMGSZ, IMGSZ)


@pytest.mark.parametrize("mean", [None, (0.485, 0.456, 0.406)])
def test_release_8_0s_classifiers_get_a_centre_square_in_rgb(untrained, tmp_path, mean):
    checkpoint = read(untrained("yolov8n-cls"))
    from ultralytics.data.augment import CenterCrop, ToTensor

    scaling = [transforms.Normalize(mean, (0.2,) * 3, inplace=True)] if mean else []
    checkpoint["model"].transforms = transforms.Compose([CenterCrop(IMGSZ), ToTensor(), *scaling])
    torch.save(checkpoint, tmp_path / "old.pt")
    export_checkpoint(tmp_path / "old.pt", tmp_path / "old.onnx")

    rgb = cv2.resize(PICTURES[0][:, 160:640], (IMGSZ, IMGSZ))[..., ::-1] / 255
    planes = torch.tensor((rgb - mean) / 0.2 if mean else rgb).float().permute(2, 0, 1)[None]
    with torch.no_grad():
        expected, swapped = (checkpoint["model"](each)[0][0] for each in (planes, planes.flip(1)))
    assert (expected - swapped).abs().max() > 1e-3
    np.testing.assert_allclose(foveate.load(tmp_path / "old.onnx")(PICTURES[0]).probs, expected, atol=1e-5)


@pytest.mark.parametrize("fused", [False, True])
def test_a_file_saved_through_dill_needs_neither_dill_nor_trust(untrained, tmp_path, save_as_dill, fused):
    checkpoint = read(untrained("yolov8n"))
    if fused:  # as `YOLO.save` writes a model that has predicted
        checkpoint["model"].fuse(verbose=False)
    path = save_as_dill(checkpoint, tmp_path / "dill.pt")
    assert (b"MethodType" in path.read_bytes()) == fused
    for trust in (False, True):
        assert_same_network(path, checkpoint["model"], trust)


def test_weights_saved_through_dill_are_read(tmp_path, save_as_dill):
    path = save_as_dill({"weight": torch.ones(2), "frozen": {"weight"}}, tmp_path / "weights.pt")
    assert load_tensors(path)["frozen"] == {"weight"}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (types.CodeType, "the type 'CodeType'"),
        (types.MethodType(nn.Conv2d.forward, nn.ReLU()), "not a layer's forward"),
        (types.MethodType(nn.Conv2d.forward, "text"), "not a layer's forward"),
        (types.MethodType(torch.Size, nn.ReLU()), "not a layer's forward"),
    ],
)
def test_dills_names_reach_nothing_else(tmp_path, save_as_dill, content, reason):
    path = save_as_dill({"model": nn.ReLU(), "note": content}, tmp_path / "dill.pt")
    with pytest.raises(foveate.ExportError, match=f"{reason}.*--trust"):
        load_checkpoint(path, lambda name: None, trust=False)


def test_training_state_of_the_first_releases_is_left_out_but_gives_the_size(untrained, tmp_path, named, monkeypatch):
    def instance(name, **state):
        made = named(name, type("Old", (), {}))()
        vars(made).update(state)
        return made

    checkpoint = read(untrained("yolov8n"))
    notes = instance("omegaconf.base.ContainerMetadata", ref_type=Any, object_type=dict, cache=defaultdict(dict))
    size = instance("omegaconf.nodes.AnyNode", _val=IMGSZ)
    checkpoint["train_args"] = instance("omegaconf.dictconfig.DictConfig", _metadata=notes, _content={"imgsz": size})
    checkpoint["model"].criterion = instance("ultralytics.yolo.utils.loss.v8DetectionLoss", nc=7)
    torch.save(checkpoint, tmp_path / "old.pt")
    monkeypatch.undo()
    assert_same_network(tmp_path / "old.pt", checkpoint["model"])


def test_the_model_class_of_yolov10s_own_fork(untrained, tmp_path, named, monkeypatch):
    checkpoint = read(untrained("yolov10n"))
    model = checkpoint["model"]
    model.__class__ = named("ultralytics.nn.tasks.YOLOv10DetectionModel", type("Fork", (type(model),), {}))
    torch.save(checkpoint, tmp_path / "fork.pt")
    monkeypatch.undo()
    assert_same_network(tmp_path / "fork.pt", model)


@pytest.mark.parametrize("protocol", [4, 5])
def test_another_protocol_is_called_whole_and_is_read_with_trust(untrained, tmp_path, protocol):
    checkpoint = read(untrained("yolov8n"))
    checkpoint["model"].fuse(verbose=False)
    torch.save(checkpoint, tmp_path / "new.pt", pickle_protocol=protocol)
    with pytest.raises(foveate.ExportError, match=r"is whole.*--trust"):
        export_checkpoint(tmp_path / "new.pt", tmp_path / "new.onnx")
    assert_same_network(tmp_path / "new.pt", checkpoint["model"], trust=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_whole_files_of_other_kinds_are_called_what_they_are(tmp_path):
    torch.save(nn.ReLU(), tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.jit.trace(nn.ReLU(), torch.ones(1)).save(tmp_path / "script.pt")
    with zipfile.ZipFile(tmp_path / "archive.pt", "w") as archive:
        archive.writestr("runs/best.pt", "weights")
    (tmp_path / "page.pt").write_text("<html>Not Found</html>")
    reasons = {"legacy": r"before 1\.6", "script": "TorchScript", "archive": "zip archive", "page": "not a PyTorch"}
    for name, reason in reasons.items():
        with pytest.raises(foveate.ExportError, match=reason) as caught:
            export_checkpoint(tmp_path / f"{name}.pt", tmp_path / "model.onnx")
        assert "cut short" not in str(caught.value)
