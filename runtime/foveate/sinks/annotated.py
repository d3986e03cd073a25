"""Annotated copies of pictures and videos."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from foveate.arrays import Image
from foveate.errors import InputError, OutputError
from foveate.files import save
from foveate.results import Result
from foveate.sources.frame import Frame
from foveate.sources.paths import is_video

if TYPE_CHECKING:
    from foveate.sinks.video import VideoWriter

_KEPT_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def annotated_name(name: Path) -> Path:
    if is_video(name.name):
        return name.with_suffix(".mp4")
    return name if name.suffix.lower() in _KEPT_SUFFIXES else name.with_suffix(".jpg")


def save_picture(path: Path, image: Image) -> None:
    encoded, data = cv2.imencode(path.suffix, image)
    if not encoded:
        raise OutputError(f"Can't write {path}: the picture is too large for that format.")
    save(path, data.tobytes(), durable=False)


class Annotated:
    """Draws each result, and saves it at its source's place."""

    def __init__(self, place_of: Callable[[str], Path]) -> None:
        self._place_of, self.count, self.last = place_of, 0, Path()
        self._video: VideoWriter | None = None

    def write(self, frame: Frame, result: Result) -> None:
        path, image = self._place_of(frame.source), result.plot(frame.image)
        if frame.index == 0:
            self.close()
            self.count, self.last = self.count + 1, path
        if frame.rate is None:
            save_picture(path, image)
            return
        if self._video is None:
            from foveate.sinks.video import VideoWriter  # FFmpeg is slow to load

            self._video = VideoWriter(path, fps=frame.rate, pixel_aspect=frame.pixel_aspect)
        self._video.write(image, frame.time)

    def unreadable(self, error: InputError) -> None:
        self.close()

    def close(self) -> None:
        video, self._video = self._video, None
        if video is not None:
            video.close()
