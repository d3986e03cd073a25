"""What YOLOv9 and GELAN add to the YOLOv5 code that they grew from: their heads, and branches for training only."""

from copy import deepcopy
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from foveate_export.families.common import split_in_one_node

# A head with several branches has the main one last. For each: the plain head that its main branch amounts to, and
# where that head's parts are.
_SECOND = {"cv2": "cv4", "cv3": "cv5", "dfl": "dfl2"}
_THIRD = {"cv2": "cv6", "cv3": "cv7", "dfl": "dfl3"}
_MAIN_BRANCHES = {
    "DualDetect": ("Detect", _SECOND),
    "DualDDetect": ("DDetect", _SECOND),
    "TripleDetect": ("Detect", _THIRD),
    "TripleDDetect": ("DDetect", _THIRD),
    "DualDSegment": ("DSegment", _SECOND | {"cv4": "cv7", "proto": "proto2"}),
}
TASKS = {name: "segment" if name.endswith("Segment") else "detect" for name in ("DDetect", "DSegment", *_MAIN_BRANCHES)}
# Every detector has the first, and every backbone one of the others. YOLOv5 has none.
_OWN_LAYERS = tuple(f"models.common.{layer}" for layer in ("DFL", "RepNCSPELAN4", "MP"))


def wrote(pickled: list[str]) -> bool:
    """Tell whether a checkpoint that holds these names is YOLOv9's rather than YOLOv5's."""
    return any(name.startswith("yolo9.") or name in _OWN_LAYERS for name in pickled)


class MainOutputs(nn.Module):
    """The main branch's predictions, picked out as the repository's scripts do, and the head's last other output.

    That is a segmenter's prototypes.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Any]:
        predictions, extras = self.model(images)
        main = predictions[-1] if isinstance(predictions, list) else predictions
        return main, extras[-1]


def fused(model: nn.Module) -> Any:
    """Return a copy in which each pair of parallel convolutions is one."""
    copy = deepcopy(model)
    layers: list[Any] = list(copy.modules())
    for layer in layers:
        if hasattr(layer, "fuse_convs"):
            layer.fuse_convs()
            layer.forward = layer.forward_fuse
    split_in_one_node(copy)
    return copy


def deployed(model: nn.Module, heads: ModuleType) -> Any:
    """Return a fused copy whose head has the main branch alone. Tracing drops the layers that fed only the others."""
    copy = fused(model)
    head = copy.model[-1]
    if type(head).__name__ in _MAIN_BRANCHES:
        _keep_main_branch(head, heads)
    head.export = True
    return copy


def _keep_main_branch(head: Any, heads: ModuleType) -> None:
    """Turn a head with several branches into the plain head of its main one. `head.f` lists a head's inputs."""
    plain, parts = _MAIN_BRANCHES[type(head).__name__]
    head.__class__ = getattr(heads, plain)
    for ours, theirs in parts.items():
        setattr(head, ours, getattr(head, theirs))
    if plain == "DSegment":  # its inputs end with one map for each branch's prototypes
        head.f = [*head.f[-2 - head.nl : -2], head.f[-1]]
        head.detect = heads.DDetect.forward
    else:
        head.f = head.f[-head.nl :]
