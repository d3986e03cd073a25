"""Small files and objects under the names that the manual's examples use."""

import shutil

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper

import foveate
from docs.pages import blocks_of
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import NAMES, scene
from foveate.spec import SPEC_KEY
from support.clips import write_clip
from support.datasets import write_data_set

CLASSES = ("person", "car", "dog")


def write_files(folder):
    write_data_set(folder, 8, spoilt=False)
    (folder / "data.yaml").write_text(f"val: images/val\nnames: [{', '.join(CLASSES)}]\n")
    (folder / "names.txt").write_text("\n".join(CLASSES))
    (folder / "pets.txt").write_text("cat\ndog\n")
    (folder / "models").mkdir()
    shutil.copy(bundled_model(), folder / "models")

    image = scene(1, (270, 480)).image
    cv2.imwrite(str(folder / "street.jpg"), image)
    for name in ("photos", "frames", "aerial"):
        (folder / name).mkdir()
    for seed in range(100, 108):  # other scenes than the labelled ones, which `quantize` keeps apart
        picture = scene(seed, (270, 480)).image
        for name in ("photos", "frames", "aerial"):
            cv2.imwrite(str(folder / name / f"{seed}.jpg"), picture)
    sliding = [np.roll(image, 12 * step, axis=1) for step in range(20)]
    for name in ("traffic.mp4", "vtest.avi"):
        write_clip(folder / name, sliding)

    [config] = [block.code for block in blocks_of("README.md") if block.language == "yaml"]
    assert "://" not in config  # it is run
    for name in ("count.yaml", "cameras.yaml"):
        (folder / name).write_text(config)

    _save(_segmenter(), folder, "detector", described=["seg", "seg-int8"])
    _save(_classifier(), folder, "classifier", described=["breeds", "birds"])
    return folder


def write_checkpoint(name, untrained):
    """Those that take torch to make are made only for the examples that name them."""
    if name == "yolo26n-seg.pt":
        shutil.copy(untrained("yolo26n-seg"), name)
    elif name == "pets.pth":
        import torch
        import torchvision

        torch.manual_seed(0)
        torch.save(torchvision.models.resnet18(num_classes=2).state_dict(), name)


def variables(code):
    """What a Python example may use without making it."""
    known = {"foveate": foveate, "image": cv2.imread("street.jpg"), "model": foveate.load("seg.onnx")}
    return known | {"my_engine": _engine, "module": _module() if "foveate_export" in code else None}


def _save(model, folder, bare, described):
    for name in described:
        onnx.save(model, folder / f"{name}.onnx")
    del model.metadata_props[:]
    onnx.save(model, folder / f"{bare}.onnx")


def _segmenter():
    model = onnx.load(bundled_model())
    [entry] = [entry for entry in model.metadata_props if entry.key == SPEC_KEY]
    for old, new in zip(NAMES, CLASSES, strict=True):
        entry.value = entry.value.replace(f'"{old}"', f'"{new}"')
    return model


def _classifier():
    """Its logits are the means of the three channels."""
    graph = helper.make_graph(
        [helper.make_node("GlobalAveragePool", ["x"], ["means"]), helper.make_node("Flatten", ["means"], ["y"])],
        "classifier",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 3])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    spec = foveate.ModelSpec("classify", CLASSES, (64, 64), "logits", preprocessing=foveate.Preprocessing("stretch"))
    helper.set_model_props(model, {SPEC_KEY: spec.to_json()})
    return model


def _module():
    from torch import nn

    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _engine(padded):
    boxes, prototypes = np.float32([[8, 8, 90, 90]]), np.ones((4, padded.shape[0] // 4, padded.shape[1] // 4), "f4")
    return boxes, np.float32([0.9]), np.array([0]), np.ones((1, 4), "f4"), prototypes
