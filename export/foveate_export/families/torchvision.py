"""torchvision's classifiers, pretrained or with the user's weights."""

from pathlib import Path
from typing import Any

from torchvision import models, transforms

from foveate.arrays import Size
from foveate.errors import ExportError
from foveate.spec import ModelSpec
from foveate_export.families.transforms import read_transforms
from foveate_export.fine_tuned import load_fine_tuned, names_for
from foveate_export.hub import fetching
from foveate_export.source import Source

_RESCALE_IF_PRETRAINED = ("googlenet", "inception_v3")


def open_source(name: str, imgsz: int | Size | None, weights: Path | None) -> Source:
    """Open an architecture by its name, which may end in its weights' version: resnet50.IMAGENET1K_V1."""
    origin = f"torchvision:{name}"
    architecture, _, version = name.partition(".")
    pretrained = _pretrained(architecture, version)
    if weights and architecture in _RESCALE_IF_PRETRAINED:
        raise ExportError(
            f"A state dict doesn't say whether {architecture} was trained with transform_input. "
            "Build the model, and call foveate_export.export(module, spec, path)."
        )
    names = tuple(pretrained.meta["categories"])
    with fetching(origin, extra="timm"):  # which has the reader of .safetensors files
        if weights:
            model, classes = load_fine_tuned(lambda count: models.get_model(architecture, num_classes=count), weights)
            names = names_for(classes, names)
            origin = f"{weights.name} ({origin})"
        else:
            model = models.get_model(architecture, weights=pretrained)
    recipe, size, prepare = read_transforms(_as_steps(pretrained.transforms()), imgsz)
    return Source(ModelSpec("classify", names, size, "logits", 1, recipe, source=origin), model.eval(), model, prepare)


def _pretrained(architecture: str, version: str) -> Any:
    """Return torchvision's description of a classifier's pretrained weights, which are not fetched."""
    if architecture not in models.list_models(models):
        raise ExportError(
            f"{architecture} is not one of torchvision's classifiers, such as resnet18 or efficientnet_b0."
        )
    versions = models.get_model_weights(architecture).__members__
    if version and version.upper() not in versions:
        raise ExportError(f"torchvision's {architecture} has the weights {', '.join(versions)}, and no {version}.")
    return versions[version.upper() or "DEFAULT"]


def _as_steps(preset: Any) -> Any:
    """Spell a preset out as the transforms that it stands for."""
    return transforms.Compose(
        [
            transforms.Resize(preset.resize_size, preset.interpolation),
            transforms.CenterCrop(preset.crop_size),
            transforms.ToTensor(),
            transforms.Normalize(preset.mean, preset.std),
        ]
    )
