"""Label files, as the YOLO training code reads them."""

import logging
import os
from pathlib import Path

from foveate.arrays import Size, size_text
from foveate.errors import OptionError
from foveate.files import save
from foveate.ops.outlines import Strategy
from foveate.options import checked_size
from foveate.results import Detections, Result
from foveate.results.result import LabelStyle
from foveate.sinks import Sink
from foveate.sinks.places import Places
from foveate.sources.frame import Frame
from foveate.sources.paths import is_video

log = logging.getLogger(__name__)


def label_name(name: Path) -> Path:
    """Return the name of an input's label file. A video's is a folder, with a file for each frame."""
    return name if is_video(name.name) else name.with_suffix(".txt")


def label_path(places: Places, frame: Frame) -> Path:
    """Return where a frame's label file goes."""
    return places[frame.source] if frame.rate is None else places[frame.source] / f"{frame.index:06}.txt"


def save_labels(
    path: str | os.PathLike[str],
    found: Detections,
    frame_size: Size,
    *,
    masks: bool = True,
    with_scores: bool = False,
    strategy: Strategy = "bridge",
    tolerance: float = 0,
) -> None:
    """Write the YOLO label file of a picture of (height, width): polygons if there are masks, and otherwise boxes.

    `masks=False` asks for boxes anyway. `strategy` and `tolerance` are those of `Masks.outlines`.
    """
    if not isinstance(found, Detections):
        raise OptionError(f"save_labels needs a detector's Detections, not {type(found).__name__}.")
    size = checked_size(frame_size)
    fits = (found.xywh[:, :2] <= size[::-1]).all() if found.masks is None else found.masks.size == size
    if not fits:
        raise OptionError(f"These objects are not from a picture of {size_text(size)}. frame_size is (height, width).")
    shown = found if masks else found.replace(masks=None)
    text = shown.label_text(size, LabelStyle(with_scores, strategy, tolerance))
    save(Path(path), text.encode(), durable=False)


class Labels(Sink):
    """Saves a file for every frame, even an empty one, so that a second run leaves nothing of the first."""

    def __init__(self, places: Places, style: LabelStyle) -> None:
        self._places = places
        self._style = style
        self._has_warned = False

    def write(self, frame: Frame, result: Result) -> None:
        text = result.label_text(frame.size, self._style)
        self._warn_of_lost_detail(frame, result)
        save(label_path(self._places, frame), text.encode(), durable=False)

    def _warn_of_lost_detail(self, frame: Frame, result: Result) -> None:
        """Warn, once a run, of a mask that one ring can't describe."""
        if self._has_warned or not isinstance(result, Detections) or result.masks is None:
            return
        self._has_warned = any(len(pieces) != 1 or pieces[0].holes for pieces in result.masks.polygons())
        if self._has_warned:
            log.warning(
                "A label line holds one ring, so masks with holes, several pieces or no pixels, as in %s, lose detail. "
                "--json keeps them exactly.",
                frame.source,
            )
