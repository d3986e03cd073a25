"""Annotated copies of pictures and videos."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from foveate.arrays import Image
from foveate.errors import OutputError
from foveate.files import save
from foveate.results import Result
from foveate.sinks import Sink
from foveate.sources.frame import Frame
from foveate.sources.paths import is_video

if TYPE_CHECKING:
    from foveate.sinks.video import VideoWriter

_KEPT_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def annotated_name(name: Path) -> Path:
    """Return the name of an input's annotated copy, in a format that can be written."""
    if is_video(name.name):
        return name.with_suffix(".mp4")
    return name if name.suffix.lower() in _KEPT_SUFFIXES else name.with_suffix(".jpg")


def save_picture(path: Path, image: Image) -> None:
    """Write a picture in the format that its suffix names."""
    encoded, data = cv2.imencode(path.suffix, image)
    if not encoded:
        raise OutputError(f"Can't write {path}: the picture is too large for that format.")
    save(path, data.tobytes(), durable=False)


class Annotated(Sink):
    """Draws each result, and saves it at its source's place."""

    def __init__(self, place_of: Callable[[str], Path]) -> None:
        self.count = 0  # of the files that it has begun
        self.last = Path()  # the latest of those
        self._place_of = place_of
        self._video: VideoWriter | None = None

    def write(self, frame: Frame, result: Result) -> None:
        path = self._place_of(frame.source)
        image = result.plot(frame.image)
        if frame.index == 0:
            self.close()
            self.count += 1
            self.last = path
        if frame.rate is None:
            save_picture(path, image)
            return
        if self._video is None:
            from foveate.sinks.video import VideoWriter  # FFmpeg is slow to load

            self._video = VideoWriter(path, fps=frame.rate, pixel_aspect=frame.pixel_aspect)
        self._video.write(image, frame.time)

    def close(self) -> None:
        video = self._video
        self._video = None  # first, in case closing fails
        if video is not None:
            video.close()
