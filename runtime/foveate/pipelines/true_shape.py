"""Running a video's frames in their true shape, where their pixels are not square.

Results stay in the pixels of the frame as it is stored, which is what any other program that decodes the video gets.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from foveate.arrays import Bitmap, Image, Size
from foveate.ops.masks import Masks
from foveate.options import Options
from foveate.pipelines import Pipeline, size_of
from foveate.results import Detections, Result
from foveate.sources.frame import Frame, true_shape, true_size


def run_frames(pipeline: Pipeline, frames: Sequence[Frame], options: Options) -> list[Result]:
    """One result for each frame, in order."""
    results = pipeline.run([true_shape(frame.image, frame.pixel_aspect) for frame in frames], options)
    return list(map(as_stored, frames, results))


def as_stored(frame: Frame, result: Result) -> Result:
    """Move what was found in a frame's true shape to the frame's own pixels."""
    if frame.pixel_aspect == 1 or not isinstance(result, Detections):
        return result
    size = size_of(frame.image)
    return _rescaled(result, true_size(size, frame.pixel_aspect), size)


def in_true_shape(frame: Frame, found: Detections) -> tuple[Image, Detections]:
    """A frame's picture and its objects with square pixels, for cutting out crops that keep their shapes."""
    image = true_shape(frame.image, frame.pixel_aspect)
    return image, found if image is frame.image else _rescaled(found, size_of(frame.image), size_of(image))


def _rescaled(found: Detections, old: Size, new: Size) -> Detections:
    """The same objects, after their picture is resized from `old` to `new`."""
    scale = np.divide(new, old)[::-1]
    boxes = found.xyxy * np.tile(scale, 2)
    if found.masks is None:
        return found.replace(xyxy=boxes)
    moved = [_rescaled_bitmap(*placed, old, new) for placed in found.masks.placed()]
    origins = np.array([origin for _, origin in moved], np.int64).reshape(-1, 2)
    return found.replace(xyxy=boxes, masks=Masks([bitmap for bitmap, _ in moved], origins, new))


def _rescaled_bitmap(bitmap: Bitmap, left: int, top: int, old: Size, new: Size) -> tuple[Bitmap, list[int]]:
    """A mask's bitmap and its origin in the resized picture."""
    step = np.divide(old, new)[::-1]  # old pixels for each new one, across and down
    origin = np.array([left, top])
    start = np.ceil(origin / step - 0.5).astype(int)
    end = np.ceil((origin + bitmap.shape[::-1]) / step - 0.5).astype(int)
    width, height = (end - start).tolist()
    if not (width and height):
        return np.zeros((0, 0), bool), start.tolist()
    new_to_old = np.column_stack([np.diag(step), (start + 0.5) * step - 0.5 - origin])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(
        bitmap.astype(np.uint8), new_to_old, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return moved.astype(bool), start.tolist()
