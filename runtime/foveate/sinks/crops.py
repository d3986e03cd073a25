"""A picture of each object, in a folder for each class."""

import re
from typing import cast

from foveate.pipelines.true_shape import in_true_shape
from foveate.results import Detections, Result
from foveate.sinks import Sink
from foveate.sinks.annotated import save_picture
from foveate.sinks.labels import label_path
from foveate.sinks.places import Places
from foveate.sources.frame import Frame


class Crops(Sink):
    """Saves JPEG crops, or PNG cut-outs, named as label files are and then numbered from the best."""

    def __init__(self, places: Places, margin: float, cut_out: bool) -> None:
        self._places = places
        self._margin = margin
        self._cut_out = cut_out

    def write(self, frame: Frame, result: Result) -> None:
        image, found = in_true_shape(frame, cast(Detections, result))
        folder = self._places.folder
        pictures = found.cutouts(image, self._margin) if self._cut_out else found.crops(image, self._margin)
        name = label_path(self._places, frame).relative_to(folder)
        for number, (picture, label) in enumerate(zip(pictures, found.labels, strict=True), start=1):
            class_folder = re.sub(r"[^\w -]", "_", label).strip()[:60] or "_"  # a model's text is never a path
            file = f"{name.stem}-{number}.{'png' if self._cut_out else 'jpg'}"
            save_picture(folder / class_folder / name.parent / file, picture)
