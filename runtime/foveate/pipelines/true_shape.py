"""Running a video's frames in their true shape, where their pixels are not square.

Results stay in the pixels of the frame as it is stored, which is what any other program that decodes the video gets.
"""

from collections.abc import Sequence

from foveate.arrays import Image
from foveate.options import Options
from foveate.pipelines import Pipeline, size_of
from foveate.results import Detections, Result
from foveate.sources.frame import Frame, true_shape, true_size


def run_frames(pipeline: Pipeline, frames: Sequence[Frame], options: Options) -> list[Result]:
    """Run the frames in their true shape, and return a result for each, in its own pixels."""
    results = pipeline.run([true_shape(frame.image, frame.pixel_aspect) for frame in frames], options)
    return list(map(as_stored, frames, results))


def as_stored(frame: Frame, result: Result) -> Result:
    """Move what was found in a frame's true shape to the frame's own pixels."""
    if frame.pixel_aspect == 1:
        return result
    return result.rescaled(true_size(frame.size, frame.pixel_aspect), frame.size)


def in_true_shape(frame: Frame, found: Detections) -> tuple[Image, Detections]:
    """Return a frame's picture and its objects with square pixels, for cutting out crops that keep their shapes."""
    image = true_shape(frame.image, frame.pixel_aspect)
    return image, found if image is frame.image else found.rescaled(frame.size, size_of(image))
