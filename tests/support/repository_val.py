"""repository_val.py PACKAGE WEIGHTS IMAGES IMGSZ RECT: the `val` of YOLOv5 or v9, called as their training calls it."""

import json
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import torch

from foveate_export.families.yolov5_code import YOLOV5, YOLOV9, yolov5_code

np.trapz = np.trapezoid

package, weights, images, imgsz, rect = sys.argv[1:]
with yolov5_code(None, YOLOV5 if package == YOLOV5.package else YOLOV9) as code:
    sys.modules.update(code, models=sys.modules[f"{package}.models"], utils=sys.modules[f"{package}.utils"])
    sys.modules["pandas"] = MagicMock(**{"DataFrame.return_value.to_html.return_value": ""})  # for a table of results
    model = torch.load(weights, weights_only=False)["model"].float()
    for layer in model.modules():
        vars(layer).setdefault("recompute_scale_factor", None)
    if package == YOLOV9.package:  # given more than the predictions, its NMS takes the model for one of two branches
        model.register_forward_hook(lambda _model, _inputs, outputs: outputs[0])
    has_masks = hasattr(model.model[-1], "nm")
    task = "segment." if has_masks else ""
    loader, _ = import_module(f"{package}.utils.{task}dataloaders").create_dataloader(
        images,
        int(imgsz),
        batch_size=32,
        stride=32,
        pad=0.5,
        rect=rect == "True",
        workers=0,
        **({"mask_downsample_ratio": 4, "overlap_mask": True} if has_masks else {}),
    )
    figures, *_ = import_module(f"{package}.{task}val").run(
        {"nc": len(model.names)},
        model=model,
        dataloader=loader,
        plots=False,
        save_dir=Path(),
        **({"overlap": True} if has_masks else {}),
    )
names = "precision", "recall", "map50", "map"
kinds = ["box", "mask"] if has_masks else ["box"]
print(
    json.dumps({kind: dict(zip(names, map(float, figures[4 * at :]), strict=False)) for at, kind in enumerate(kinds)})
)
