"""Export the trained weights to ONNX, and score that file on scenes that training never saw."""

import argparse
import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import foveate_export
from foveate import Detections, ModelSpec, load
from foveate.demo.conveyor import NAMES, scene
from network import IMAGE_SIZE, Segmenter
from train import WEIGHTS

_SCORING_SEEDS = range(200)

Record = dict[str, Any]


def export(weights: Path, path: Path) -> None:
    """Write the ONNX file for a state dict from `train.py`."""
    module = Segmenter(len(NAMES))
    module.load_state_dict(torch.load(weights, weights_only=True))
    spec = ModelSpec(task="segment", names=NAMES, imgsz=(IMAGE_SIZE, IMAGE_SIZE), layout="yolov8", stride=32)
    foveate_export.export(module.eval(), spec, path)


def score(path: Path) -> dict[str, tuple[float, float]]:
    """Return an ONNX file's COCO mAP50 and mAP50-95, for boxes and for masks."""
    model = load(path)
    images: list[Record] = []
    truths: list[Record] = []
    predictions: list[Record] = []
    for seed in _SCORING_SEEDS:
        still = scene(seed)
        images.append({"id": seed, "height": still.image.shape[0], "width": still.image.shape[1]})
        true_masks = [coco_mask.encode(np.asfortranarray(mask, np.uint8)) for mask in still.masks]
        truths += _records(seed, still.xyxy, still.class_ids, np.ones(len(true_masks)), true_masks)
        found = model(still.image, conf=0.001, max_det=100)
        assert isinstance(found, Detections)
        assert found.masks is not None
        predictions += _records(seed, found.xyxy, found.class_ids, found.scores, found.masks.rle())

    scores = {}
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints at every step
        for name, kind in (("box", "bbox"), ("mask", "segm")):
            evaluation = COCOeval(_data_set(images, truths), _data_set(images, predictions), kind)
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
            scores[name] = (float(evaluation.stats[1]), float(evaluation.stats[0]))
    return scores


def _records(
    image_id: int, xyxy: NDArray[Any], class_ids: NDArray[Any], scores: NDArray[Any], masks: list[Any]
) -> list[Record]:
    """Return one picture's objects as COCO annotations."""
    return [
        {
            "image_id": image_id,
            "category_id": class_id,
            "score": confidence,
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
            "segmentation": mask,
            "iscrowd": 0,
        }
        for (left, top, right, bottom), class_id, confidence, mask in zip(
            xyxy.tolist(), class_ids.tolist(), scores.tolist(), masks, strict=True
        )
    ]


def _data_set(images: list[Record], records: list[Record]) -> COCO:
    data_set = COCO()
    data_set.dataset = {
        "images": images,
        "categories": [{"id": class_id, "name": name} for class_id, name in enumerate(NAMES)],
        # From 1, because pycocotools takes id 0 to mean "unmatched".
        "annotations": [{**record, "id": number} for number, record in enumerate(records, start=1)],
    }
    data_set.createIndex()
    return data_set


def main() -> None:
    """Write the ONNX file beside the weights and print its scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, default=WEIGHTS)
    weights = parser.parse_args().weights
    path = weights.with_suffix(".onnx")
    export(weights, path)
    print(f"{path.name}: {path.stat().st_size / 1e6:.2f} MB, scored on {len(_SCORING_SEEDS)} scenes")
    for name, (map50, map50_95) in score(path).items():
        print(f"{name:4}  mAP50 {map50:.3f}  mAP50-95 {map50_95:.3f}")


if __name__ == "__main__":
    main()
