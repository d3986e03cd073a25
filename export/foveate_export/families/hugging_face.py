"""Classifiers and DETR from `transformers`, by their names on the hub or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from foveate.arrays import Size
from foveate.errors import ExportError, OptionError
from foveate.spec import ModelSpec
from foveate_export.families.common import class_names
from foveate_export.families.processors import read_processor
from foveate_export.hub import fetching
from foveate_export.source import Source

_DETR_CONF = 0.5  # the default of transformers' post-processing
# The check takes in the queries that find nothing, and rounding alone moves their boxes by up to 0.05 px.
_DETR_LIMITS = {"box px": 0.5}


def open_source(name: str, imgsz: int | Size | None, weights: Path | None) -> Source:
    """Open a model by its name on the hub, or by the folder that `save_pretrained` wrote."""
    origin = f"hf:{name}"
    if weights:
        raise OptionError("Leave --weights out, and name the folder that save_pretrained wrote: hf:path/to/folder")
    with fetching(origin, extra="hf"):
        import transformers

        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        is_detr = _is_detr(config, origin)
        kind = transformers.AutoModelForObjectDetection if is_detr else transformers.AutoModelForImageClassification
        with _only_errors(transformers.logging):
            model, loading = kind.from_pretrained(
                name, attn_implementation="eager", output_loading_info=True, trust_remote_code=False
            )
        # Pillow's resize is the one that these models were trained with.
        processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil", trust_remote_code=False)
    if missing := sorted(loading["missing_keys"]):  # transformers has filled those with random numbers
        raise ExportError(f"{origin} has no weights for {', '.join(missing[:3])}. Name a model that was trained whole.")
    model = model.float().eval()
    names = class_names(config.id2label)
    recipe, size, prepare = read_processor(processor, imgsz)
    if is_detr:
        spec = ModelSpec("detect", names, size, "nms-free", 1, recipe, conf=_DETR_CONF, source=origin)
        return Source(spec, _DetrRows(model), _DetrReference(model, processor), prepare, _DETR_LIMITS)
    logits = _Logits(model)
    return Source(ModelSpec("classify", names, size, "logits", 1, recipe, source=origin), logits, logits, prepare)


def _is_detr(config: Any, origin: str) -> bool:
    """Tell DETR from a classifier, and refuse any other model."""
    architecture = (config.architectures or [config.model_type])[0]
    if architecture == "DetrForObjectDetection":
        return True
    if "ForImageClassification" not in architecture:
        raise ExportError(f"{origin} is a {architecture}; from transformers, foveate runs image classifiers and DETR.")
    if config.num_labels == 1 or getattr(config, "problem_type", None) in ("regression", "multi_label_classification"):
        raise ExportError(f"{origin} scores each output by itself, and foveate's classifiers choose one class of many.")
    return False


@contextmanager
def _only_errors(logging: Any) -> Iterator[None]:
    """Silence transformers' warnings. Loading warns at length about spare keys, which don't matter."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)


class _Logits(nn.Module):
    """A classifier that takes and returns plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Any:
        return self.model(pixel_values=images).logits


class _DetrRows(nn.Module):
    """DETR as it is traced. Each query gives a row of the `nms-free` layout: its box in pixels, and its best class."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.model(pixel_values=images)
        scores, class_ids = outputs.logits.softmax(2)[:, :, :-1].max(2)  # the last class is "no object"
        x, y, across, down = outputs.pred_boxes.unbind(2)
        _, _, height, width = images.shape
        edges = (x - across / 2) * width, (y - down / 2) * height, (x + across / 2) * width, (y + down / 2) * height
        return torch.stack([*edges, scores, class_ids.float()], dim=2)


class _DetrReference(nn.Module):
    """The same rows for one picture, from transformers' own post-processing."""

    def __init__(self, model: nn.Module, processor: Any) -> None:
        super().__init__()
        self.model = model
        self.processor = processor

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.model(pixel_values=images)
        [found] = self.processor.post_process_object_detection(outputs, threshold=-1, target_sizes=[images.shape[2:]])
        return torch.column_stack([found["boxes"], found["scores"], found["labels"]])[None]
