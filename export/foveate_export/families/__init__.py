"""One module for each kind of source. Each turns it into a `Source`."""

from pathlib import Path
from typing import Literal

from foveate.arrays import Size
from foveate.errors import ExportError, OptionError
from foveate.masking import refuse_addresses
from foveate_export.families import hugging_face, timm, torchvision, ultralytics, yolov5
from foveate_export.families.common import for_its_channels
from foveate_export.pickles import pickled_names
from foveate_export.source import Source

HeadChoice = Literal["nms", "nms-free"]

_LIBRARIES = {"timm": timm.open_source, "torchvision": torchvision.open_source, "hf": hugging_face.open_source}


def open_source(
    model: str, imgsz: int | Size | None, head: HeadChoice | None, repo: Path | None, weights: Path | None, trust: bool
) -> Source:
    """Open `model`, which is a checkpoint's path or LIBRARY:NAME, and refuse the options that don't go with it."""
    library, _, name = model.partition(":")
    if library not in _LIBRARIES or not name:
        refuse_addresses(checkpoint=model)
        if weights:
            raise OptionError("--weights goes with an architecture's name, such as torchvision:resnet18.")
        return open_checkpoint(Path(model), imgsz, head, repo, trust)
    refuse_addresses(model=name)  # with its prefix, hf:/folder would pass for an address
    if head or repo or trust:
        raise OptionError(f"--head, --repo and --trust are for YOLO checkpoints, not for {model}.")
    return _LIBRARIES[library](name, imgsz, weights)


def open_checkpoint(
    path: Path, imgsz: int | Size | None, head: HeadChoice | None, repo: Path | None, trust: bool
) -> Source:
    """Open a YOLO checkpoint. The names in its pickle say which training code wrote it."""
    if head not in (None, "nms", "nms-free"):
        raise OptionError(f"head must be nms or nms-free, not {head!r}.")
    names = pickled_names(path, trust)
    if any(name.startswith("ultralytics.nn.") for name in names):
        if repo:
            raise OptionError(f"--repo is for the YOLOv5 and v9 repositories, and {path} is from Ultralytics.")
        source = ultralytics.open_source(path, imgsz, head, trust)
    elif yolov5.wrote(names):
        source = yolov5.open_source(path, names, imgsz, repo, trust)
    else:
        held = f"it names {', '.join(names[:4])}" if names else "it holds weights but no layers"
        raise ExportError(
            f"{path} is not a YOLO checkpoint: {held}. For a state dict, name its architecture: "
            f"foveate export torchvision:resnet18 --weights {path}. "
            "For a model of your own, call foveate_export.export(module, spec, path)."
        )
    if head and (head == "nms-free") != (source.spec.layout == "nms-free"):
        raise OptionError(f"{path} has no {head} head. Leave --head out.")
    return for_its_channels(source, path)
