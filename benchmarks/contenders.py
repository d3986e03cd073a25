"""The set-ups that are timed. They are plain data, so that each can be sent to its process and opened there."""

import sys
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

import foveate
from foveate.arrays import Array, Image, Size
from foveate.backends.cores import usable_cores
from foveate.ops.fitting import Fit

Predict = Callable[[Any], Any]
Library = Literal["ultralytics", "yolov5", "yolov9", "timm", "torchvision", "hf"]

# In the peer's processes too: importing openvino reports to an analytics service, unless this is missing.
NO_TELEMETRY = "import sys; sys.modules['openvino_telemetry'] = None"
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


class Contender(Hashable, Protocol):
    def open(self) -> Predict: ...


@lru_cache(maxsize=8)
def opened(contender: Contender) -> Any:
    return contender.open()


@dataclass(frozen=True)
class Foveate:
    path: Path
    conf: float | None = None
    max_det: int | None = None
    precision: str = "auto"
    tile: int | None = None

    def open(self) -> foveate.Model:
        options: dict[str, Any] = {"conf": self.conf, "max_det": self.max_det, "tile": self.tile}
        return foveate.load(self.path, device="cpu", precision=self.precision, **options)


@dataclass(frozen=True)
class Ultralytics:
    path: Path
    task: str
    imgsz: Size
    all_cores: bool = True  # as shipped, it gives torch one core fewer than there are
    conf: float | None = None
    max_det: int = 300
    retina_masks: bool = True
    batch: int = 1

    @property
    def options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("imgsz", "max_det", "retina_masks", "batch")}
        return options | {"conf": self.conf or 0.25, "device": "cpu", "verbose": False}

    def open(self) -> "OpenYolo":
        return OpenYolo(self)


class OpenYolo:
    """Called as a foveate model is."""

    def __init__(self, setup: Ultralytics) -> None:
        from ultralytics import YOLO

        self._setup, self._model = setup, YOLO(setup.path, task=setup.task, verbose=False)
        self._model(np.zeros((*setup.imgsz, 3), np.uint8), **setup.options)  # its first call sets torch's threads

    def __call__(self, images: Image | list[Image]) -> Any:
        if isinstance(images, list) and self._setup.path.suffix != ".pt":  # its exports take one picture at a time
            return [self(image) for image in images]
        results = list(self._results(images))
        return results if isinstance(images, list) else results[0]

    def stream(self, source: Path) -> Iterator[tuple[None, Any]]:
        return ((None, result) for result in self._results(source))

    def _results(self, source: Any) -> Iterator[Any]:
        import torch

        torch.set_num_threads(max(usable_cores() - (not self._setup.all_cores), 1))
        results: Iterator[Any] = self._model(source, stream=True, **self._setup.options)
        return results


@dataclass(frozen=True)
class Sliced:
    """supervision's slicer round Ultralytics, with foveate's overlap. It doesn't also run the whole frame."""

    inner: Ultralytics
    tile: int

    def open(self) -> Predict:
        import supervision

        model = self.inner.open()
        slicer = supervision.InferenceSlicer(
            lambda tile: supervision.Detections.from_ultralytics(model(tile)), self.tile, self.tile // 5
        )
        return lambda image: np.column_stack([(found := slicer(image)).xyxy, found.class_id])


@dataclass(frozen=True)
class TimmFolder:
    name: str
    batch: int
    workers: int

    def open(self) -> "OpenTimm":
        return OpenTimm(self)


class OpenTimm:
    def __init__(self, setup: TimmFolder) -> None:
        import timm.data

        self._setup, self._model = setup, timm.create_model(setup.name, pretrained=True).eval().requires_grad_(False)
        self._transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self._model))

    def __call__(self, _: object) -> None:
        """It only reads folders."""

    def stream(self, folder: Path) -> Iterator[tuple[None, Any]]:
        import timm.data
        import torch

        torch.set_num_threads(usable_cores())
        pictures, workers = timm.data.ImageDataset(str(folder), transform=self._transform), self._setup.workers
        start = "fork" if workers else None  # as in a user's own script
        for planes, _ in torch.utils.data.DataLoader(
            pictures, self._setup.batch, num_workers=workers, multiprocessing_context=start
        ):
            yield from ((None, probs) for probs in self._model(planes).softmax(1))


@dataclass(frozen=True)
class Original:
    """A source's own pipeline in PyTorch, from a BGR array to finished results. It uses the tests' oracles."""

    library: Library
    name: str
    file: Path | None
    task: str = ""
    imgsz: int = 0
    conf: float | None = None

    def open(self) -> Predict:
        import torch

        predict = self._yolo() if self.library in ("ultralytics", "yolov5", "yolov9") else self._named()

        def on_all_cores(image: Image) -> Any:
            torch.set_num_threads(usable_cores())  # Ultralytics takes one away
            return predict(image)

        return torch.inference_mode()(on_all_cores)

    def _yolo(self) -> Predict:
        from support import oracles

        if self.library == "ultralytics":
            model, options = oracles.ultralytics_model(self.file), {"imgsz": self.imgsz, "conf": self.conf}
            return lambda image: model(image, retina_masks=True, device="cpu", verbose=False, **options)[0]
        original = (oracles.Yolov5 if self.library == "yolov5" else oracles.Yolov9)(self.file)
        original.model.fuse()
        if self.task == "classify":
            prepare = getattr(original.model, "transforms", None)
            prepare = prepare or original.augmentations.classify_transforms(self.imgsz)
            return lambda image: original.model(prepare(image)[None]).softmax(1)[0]

        def detect(image: Image) -> Array:
            rows, fit = original.answer(image, conf_thres=self.conf)[0], Fit.of(image.shape[:2], (self.imgsz,) * 2, 32)
            return np.column_stack([fit.to_source(rows[:, :4]), rows[:, 5]])

        return detect

    def _named(self) -> Predict:
        from foveate_export.source import pillow_picture
        from support import oracles

        if self.task == "detect":
            answer: Predict = oracles.Detr(self.name, backend="torchvision").answer
            return answer
        if self.library == "hf":
            classify = oracles.transformers_classifier(self.name, backend="torchvision")  # its faster resize
        elif self.library == "timm":
            classify = oracles.timm_classifier(self.name)
        else:
            classify = oracles.torchvision_classifier(self.name, self.file)
        return lambda image: classify(pillow_picture(image))


def objects(result: Any) -> Array:
    """(N, 5) rows of box and class, from any side's result. A classifier's best class gets a unit box."""
    if isinstance(result, foveate.Detections):
        return np.column_stack([result.xyxy, result.class_ids])
    if getattr(result, "boxes", None) is not None:
        result = result.boxes.data.cpu().numpy()
    if isinstance(result, np.ndarray):
        return result[:, [0, 1, 2, 3, -1]]
    probs = getattr(result, "probs", result)
    return np.array([[0, 0, 1, 1, probs.top1 if hasattr(probs, "top1") else int(probs.argmax())]], float)
