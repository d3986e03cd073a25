"""Labelled conveyor scenes, in YOLO's and COCO's formats. The labels are spoilt a little, so that mAP can move."""

import json

import cv2
import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from foveate.demo.conveyor import NAMES, scene

CATEGORY_IDS = (7, 3, 12)  # in another order than the model's
SIZES = [(270, 480), (301, 333), (400, 250)]


def write_data_set(folder, count, first_seed=0, spoilt=True):
    """images/val, labels/val, data.yaml and coco.json. The last picture has no objects."""
    for part in ("images", "labels"):
        (folder / part / "val").mkdir(parents=True)
    images, annotations, random = [], [], np.random.default_rng(first_seed)
    for number in range(1, count + 1):
        height, width = SIZES[number % 3]
        still, lines = scene(first_seed + number, (height, width)), []
        image = still.image if number < count else np.full_like(still.image, 60)
        cv2.imwrite(str(folder / "images" / "val" / f"{number:04}.png"), image)
        images.append({"id": number, "file_name": f"val/{number:04}.png", "height": height, "width": width})
        for mask, class_id in zip(still.masks, still.class_ids, strict=True) if number < count else ():
            ring = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))).reshape(-1, 2) + 0.5
            if len(ring) < 3 or (spoilt and random.random() < 0.1):
                continue
            if spoilt:
                ring = (ring + random.normal(0, 0.04, 2) * np.ptp(ring, axis=0)).clip(0, (width, height))
                class_id = random.integers(3) if random.random() < 0.1 else class_id
            lines.append(" ".join([str(class_id), *map("{:.6f}".format, (ring / (width, height)).ravel())]))
            box = [*ring.min(axis=0), *np.ptp(ring, axis=0)]
            annotations.append({"image_id": number, "category_id": CATEGORY_IDS[class_id], "bbox": box, "iscrowd": 0})
            annotations[-1] |= {"segmentation": [ring.ravel().tolist()], "area": cv2.contourArea(np.float32(ring))}
        (folder / "labels" / "val" / f"{number:04}.txt").write_text("".join(f"{line}\n" for line in lines))
    (folder / "data.yaml").write_text(f"val: images/val\nnames: [{', '.join(NAMES)}]\n")
    categories = [{"id": key, "name": name} for key, name in zip(CATEGORY_IDS, NAMES, strict=True)]
    annotations = [{"id": number, **entry} for number, entry in enumerate(annotations, start=1)]
    content = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "coco.json").write_text(json.dumps(content))
    return folder


def with_crowds(content):
    """In every other picture the nuts' labels give way to one crowd region, over its left half."""
    crowded = {image["id"]: image for image in content["images"][::2]}
    kept = [
        it for it in content["annotations"] if it["image_id"] not in crowded or it["category_id"] != CATEGORY_IDS[0]
    ]
    for key, image in crowded.items():
        height, width = image["height"], image["width"]
        runs = {"size": [height, width], "counts": [0, height * (width // 2), height * (width - width // 2)]}
        kept.append({"id": 10_000 + key, "image_id": key, "category_id": CATEGORY_IDS[0], "iscrowd": 1})
        kept[-1] |= {"segmentation": runs, "bbox": [0, 0, width // 2, height], "area": height * (width // 2)}
        assert coco_mask.area(coco_mask.frPyObjects(runs, height, width)) == kept[-1]["area"]
    return {**content, "annotations": kept}


def pycocotools_figures(labels, detections, kind):
    truth = COCO(labels)
    scorer = COCOeval(truth, truth.loadRes(detections), {"box": "bbox", "mask": "segm"}[kind])
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    names = {"map": 0, "map50": 1, "map75": 2, "map_small": 3, "map_medium": 4, "map_large": 5, "mar": 8}
    return {name: None if scorer.stats[at] < 0 else scorer.stats[at] for name, at in names.items()}
