"""Checkpoints of real architectures, with random weights that keep every layer's output lively."""

import zipfile

import numpy as np
import torch
from torch import nn

from foveate.ops import letterbox
from foveate.sources.probes import probe_pictures
from foveate_export.families.common import guest_imports
from foveate_export.families.yolov5_code import YOLOV5, YOLOV9, yolov5_code
from foveate_export.source import rgb_planes

IMGSZ = 160
# Their padding ends on the edges of the mask grid's cells, which is where the training code's masks are exact.
PICTURES = [
    np.ascontiguousarray(image[:height, :width])
    for image, (height, width) in zip(probe_pictures().values(), [(480, 800), (800, 400), (500, 500)], strict=True)
]
_TASKS = {"seg": "segment", "cls": "classify", "pose": "pose"}


def save_checkpoint(path, architecture, classes=7, masks=32, channels=3):
    """An architecture is one of Ultralytics' configs, or "original-" and one of the YOLOv5 or v9 repository's."""
    torch.manual_seed(0)
    original = architecture.startswith("original-")
    build = _original if original else _ultralytics
    model = build(architecture.removeprefix("original-"), classes, masks, channels)
    model.names = {index: f"thing {index}" for index in range(classes)}
    _enliven(model, channels)
    settings = {"imgsz": IMGSZ, "task": _TASKS.get(architecture.rpartition("-")[2], "detect")}
    torch.save({"model": model, "opt" if original else "train_args": settings}, path)
    if repository_of(architecture) is YOLOV9:
        _rename_as_in_a_checkout(path)
    return path


def save_detr(folder, timm_backbone=False):
    """A very small DETR, as `save_pretrained` writes it."""
    import transformers

    torch.manual_seed(0)
    if timm_backbone:
        backbone = transformers.TimmBackboneConfig(backbone="test_resnet", features_only=True, out_indices=[4])
    else:
        backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16] * 4, depths=[1] * 4)
    widths = {"d_model": 64, "encoder_ffn_dim": 8192, "decoder_ffn_dim": 8192, "num_queries": 20, "num_labels": 7}
    config = transformers.DetrConfig(backbone_config=backbone, encoder_layers=1, decoder_layers=2, **widths)
    model = transformers.DetrForObjectDetection(config)
    return _save_lively(
        folder, model, transformers.DetrImageProcessorPil(size={"shortest_edge": IMGSZ, "longest_edge": 267})
    )


def save_vit(folder):
    import transformers

    torch.manual_seed(0)
    widths = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_labels": 7}
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=IMGSZ, num_hidden_layers=2, **widths)
    )
    return _save_lively(folder, model, transformers.ViTImageProcessorPil(size=IMGSZ))


def _save_lively(folder, model, processor):
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.Embedding):
            nn.init.normal_(layer.weight, 0, 1 if isinstance(layer, nn.Embedding) else layer.weight[0].numel() ** -0.5)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def repository_of(architecture):
    return YOLOV9 if any(name in architecture for name in ("yolov9-", "gelan-", "yolov7-")) else YOLOV5


def _rename_as_in_a_checkout(path):
    """Real checkpoints name `models.yolo`, where the package that made this one has `yolo9.models.yolo`."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"cyolo9.", b"c") if name.endswith(".pkl") else content)


def _ultralytics(architecture, classes, masks, channels):
    with guest_imports():
        from ultralytics.nn import tasks

    config = tasks.yaml_model_load(f"{architecture}.yaml")
    kinds = {"seg": tasks.SegmentationModel, "cls": tasks.ClassificationModel, "pose": tasks.PoseModel}
    kind = kinds.get(architecture.rpartition("-")[2], tasks.DetectionModel)
    if kind is tasks.SegmentationModel:
        config["head"][-1][3][1] = masks
    return kind(config, ch=channels, nc=classes, verbose=False)


def _original(architecture, classes, masks, channels):
    import yaml

    repository, detector = repository_of(architecture), architecture.removesuffix("-cls")
    with yolov5_code(None, repository) as code:
        yolo = code["models.yolo"]
        config = yaml.safe_load(next(yolo.Path(yolo.__file__).parent.rglob(f"{detector}.yaml")).read_text())
        if architecture.endswith("seg"):
            config["head"][-1][3][2 if repository is YOLOV5 else 1] = masks
        for layer in [*config["backbone"], *config["head"][:-1]] if repository is YOLOV9 else []:
            layer[3] = layer[3] if detector.endswith("-t") else _narrowed(layer[3])
            if layer[2] == "RepNCSPELAN4":  # repeats of a block only make tracing slower
                layer[3][3] = 1
        kind = yolo.SegmentationModel if architecture.endswith("seg") else yolo.DetectionModel
        model = kind(config, ch=channels, nc=classes)
        return model if detector == architecture else yolo.ClassificationModel(model=model, nc=classes)


def _narrowed(arguments):
    """A quarter of the channels, since some of YOLOv9's heads come only on networks of 25 million weights or more."""
    if isinstance(arguments, list):
        return list(map(_narrowed, arguments))
    return arguments // 4 if isinstance(arguments, int) and arguments >= 32 else arguments


def _enliven(model, channels):
    """A fresh network's signal dies out within a few layers, and then any export at all would agree with it."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.3, 0.7)
            nn.init.normal_(layer.bias, 0.5, 0.2)
            layer.momentum = 1.0
        elif isinstance(layer, nn.Conv2d) and layer.bias is not None:
            nn.init.normal_(layer.weight, 0, 2 / np.sqrt(layer.weight[0].numel()))
            # Four outputs are distances to a box's edges, which must be positive for a mask to have pixels.
            nn.init.normal_(layer.bias, 4 if layer.out_channels == 4 else 0, 0.3)
    pictures = [letterbox(image, IMGSZ + 32)[0] for image in PICTURES]
    with torch.no_grad():
        model.train()(torch.stack([rgb_planes(picture)[:channels] for picture in pictures]))
    model.eval()
