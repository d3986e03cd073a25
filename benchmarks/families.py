"""Every family and task: exported, checked against its source, and timed beside that source's own pipeline."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

import foveate
from benchmarks.contenders import Foveate, Library, Original
from benchmarks.jobs import heat
from benchmarks.racing import lanes
from benchmarks.report import Verdicts, show_table
from benchmarks.workspace import Workspace
from foveate.arrays import Array
from foveate.sources.images import read_image

_HEIGHT, _WIDTH = 448, 640  # multiples of every stride
_PHOTOS, _PHOTOS_FOR_DETR = 10, 3
_OBJECTS = 8  # in a photo, on average: random weights get the threshold that finds this many, as trained ones would

Weights = Literal["trained", "trained, head briefly fitted", "random", "random, reduced"]
_FITTED: Weights = "trained, head briefly fitted"
_REDUCED: Weights = "random, reduced"

_FAMILIES: dict[tuple[str, Library], dict[str, Weights]] = {
    ("YOLOv5 repository", "yolov5"): {
        "yolov5n": "trained",
        "yolov5n6": "random",
        "yolov5n-seg-fit": _FITTED,
        "yolov5n-cls-fit": _FITTED,
    },
    ("YOLOv9 repository", "yolov9"): dict.fromkeys(
        ["yolov9-t", "gelan-t", "yolov9-c-dseg", "gelan-c-seg", "gelan-t-cls"], _REDUCED
    ),
    ("Ultralytics", "ultralytics"): {
        "yolov5n": "random",
        "yolov8n": "trained",
        "yolov8n-seg-fit": _FITTED,
        "yolov8n-cls-fit": _FITTED,
        "yolov9t": "random",
        "yolo11n": "random",
        "yolo11n-seg": "random",
        "yolo11n-cls": "random",
        "yolo26n": "trained",
        "yolo26n-seg": "trained",
        "yolo26n-cls": "random",
    },
    ("timm", "timm"): {"resnet18.a1_in1k": "trained"},
    ("torchvision", "torchvision"): {"resnet18": "trained"},
    ("transformers", "hf"): {"microsoft/resnet-50": "trained", "facebook/detr-resnet-50": "trained"},
}


def run(workspace: Workspace, verdicts: Verdicts) -> None:
    header = ["Source", "Model", "Task", "Weights", "Score gap", "Box gap, px", "ms", "Source's ms", "Ratio"]
    with lanes(2) as workers:
        show_table(f"Families, on {_WIDTH}x{_HEIGHT} photos", header, list(_rows(workspace, workers)))


def _rows(workspace: Workspace, workers: list[ProcessPoolExecutor]) -> Iterator[list[str]]:
    photos = [cv2.resize(read_image(photo), (_WIDTH, _HEIGHT)) for photo in workspace.photos()[:_PHOTOS]]
    frames = workspace.folder / "family.npy"
    for (title, library), models in _FAMILIES.items():
        for name, weights in models.items():
            original = Original(library, name, _file(workspace, library, name, weights))
            path = workspace.folder / f"{library}-{Path(name).name}.onnx"
            gaps = _export(original, path)
            model = foveate.load(path, device="cpu")
            spec, conf = model.spec, _threshold(model, photos, weights)
            np.save(frames, photos[:_PHOTOS_FOR_DETR] if spec.preprocessing.resize == "short-edge" else photos)
            original = replace(original, task=spec.task, imgsz=spec.imgsz[0], conf=conf)
            ours, theirs = (timing.milliseconds for timing in heat(workers, [Foveate(path, conf), original], frames))
            times = f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}x"
            yield [title, name.removesuffix("-fit"), spec.task, weights, *gaps, *times]


def _file(workspace: Workspace, library: Library, name: str, weights: Weights) -> Path | None:
    """The checkpoint or state dict, unless the name is enough."""
    from support import oracles, untrained

    path = workspace.folder / f"{library}-{name}.pt"
    if library in ("timm", "hf"):
        return None
    if library == "torchvision":
        oracles.save_trained_resnet18(path)
    elif weights.startswith("random"):
        untrained.save_checkpoint(path, name if library == "ultralytics" else f"original-{name}", classes=80)
    else:
        return workspace.checkpoint(name)
    return path


def _export(original: Original, path: Path) -> list[str]:
    """The worst differences in score and box that the export's check found."""
    from foveate_export import export_checkpoint

    if original.library in ("timm", "torchvision", "hf"):
        report = export_checkpoint(f"{original.library}:{original.name}", path, weights=original.file)
    else:
        report = export_checkpoint(str(original.file), path, imgsz=224 if "-cls" in original.name else _WIDTH)
    gaps = (
        [row.differences[measure] for row in report.rows if measure in row.differences]
        for measure in ("score", "box px")
    )
    return [f"{max(found):.0e}" if found else "" for found in gaps]


def _threshold(model: Any, photos: list[Array], weights: Weights) -> float | None:
    if model.spec.task == "classify":
        return None
    if not weights.startswith("random"):
        return float(model.spec.conf)
    return threshold_for_random_weights(model, photos)


def threshold_for_random_weights(model: Any, photos: list[Array]) -> float:
    wanted = _OBJECTS * len(photos)
    scores = np.concatenate([found.scores for found in model(photos, conf=0, max_det=wanted)])
    return float(np.sort(scores)[-wanted])
