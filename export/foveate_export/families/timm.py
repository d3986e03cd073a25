"""timm's classifiers, pretrained or with the user's weights."""

from pathlib import Path
from typing import Any

from foveate.arrays import Size
from foveate.errors import ExportError
from foveate.options import network_size
from foveate.spec import ModelSpec
from foveate_export.families.transforms import read_transforms
from foveate_export.fine_tuned import load_fine_tuned, names_for
from foveate_export.hub import fetching
from foveate_export.source import Source


def open_source(name: str, imgsz: int | Size | None, weights: Path | None) -> Source:
    """Open one of timm's architectures by name, with its pretrained weights or with those in a file."""
    origin = f"timm:{name}"
    with fetching(origin, extra="timm"):
        import timm

        size = network_size(imgsz, 1) if imgsz else None
        # A transformer's position embedding is made for one size, so it has to know before it is built.
        fixed = getattr(timm.models.get_pretrained_cfg(name), "fixed_input_size", False)
        shape = {"img_size": size} if size and fixed else {}
        model: Any
        if weights:
            model, classes = load_fine_tuned(lambda count: timm.create_model(name, num_classes=count, **shape), weights)
        else:
            model = timm.create_model(name, pretrained=True, **shape)
            classes = model.num_classes
        square = {"img_size": size[0]} if size else {}  # `read_transforms` makes any other shape of that
        transforms = timm.data.create_transform(**timm.data.resolve_model_data_config(model, square))
        names = names_for(classes, _pretrained_names(model.pretrained_cfg))
    if not names:
        raise ExportError(f"{origin} gives features, not classes. Name a classifier, or pass yours with --weights.")
    if weights:
        origin = f"{weights.name} ({origin})"
    recipe, size, prepare = read_transforms(transforms, size)
    return Source(ModelSpec("classify", names, size, "logits", 1, recipe, source=origin), model.eval(), model, prepare)


def _pretrained_names(config: dict[str, Any]) -> list[str]:
    """Return the class names that go with the pretrained weights, if timm knows them."""
    from timm.data import ImageNetInfo, infer_imagenet_subset

    if config.get("label_names"):
        return list(map(str, config["label_names"]))
    subset = infer_imagenet_subset(config)
    if subset is None:
        return []
    info = ImageNetInfo(subset)
    return [info.index_to_description(class_id) for class_id in range(info.num_classes())]
