"""Annotated video and snapshots. They are drawn on the output's thread, and only if they are kept."""

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from foveate.arrays import Image, Size
from foveate.errors import OutputError
from foveate.pipelines import size_of
from foveate.sinks.annotated import save_picture
from foveate.sinks.video import VideoWriter
from foveate.sources.frame import Frame, true_shape
from foveate.watch.outputs.disk import NEARLY_FULL
from foveate.watch.outputs.names import plain_name, stamped
from foveate.watch.outputs.output import Item, Writer
from foveate.watch.outputs.retention import KeepAll

_LONGEST_CLIP = 600.0  # seconds
_LONGEST_PAUSE = 30.0  # seconds without a frame, after which a clip is finished
_LIVE_RATE = Fraction(10)  # it only spaces the key frames: each frame keeps its own time


class View(NamedTuple):
    """A camera's frame, and the way to draw it with its results."""

    camera: str
    frame: Frame
    moment: float
    draw: Callable[[], Image]


class _PictureWriter(Writer[Item]):
    """Writes pictures to a folder one by one, while its disk has room for them."""

    def __init__(self, retention: KeepAll) -> None:
        self._retention = retention

    @abstractmethod
    def _add(self, item: Item) -> None: ...

    def write(self, items: Sequence[Item]) -> None:
        """Try every item, and then raise the last failure, so that one camera's costs no other its picture."""
        failure = None
        for item in items:
            try:
                if not self._retention.disk.fits_pictures():
                    raise OutputError(f"Can't write in {self._retention.series.folder}. {NEARLY_FULL}")
                self._add(item)
            except Exception as error:
                failure = error
        if failure:
            raise failure

    def tidy(self) -> None:
        self._retention.prune()


class Snapshots(_PictureWriter[tuple[Path, View]]):
    """Writes a JPEG file for each view."""

    def new_path(self, camera: str) -> Path:
        return stamped(self._retention.series.folder, plain_name(camera), ".jpg")

    def _add(self, item: tuple[Path, View]) -> None:
        path, view = item
        save_picture(path, true_shape(view.draw(), view.frame.pixel_aspect))
        self._retention.add(path)


@dataclass
class _Clip:
    """An MP4 file that is being written."""

    path: Path
    writer: VideoWriter
    size: Size
    pixel_aspect: Fraction
    start: float  # its first frame's moment
    written: float = 0.0  # when a frame was last added

    def suits(self, view: View) -> bool:
        """Tell whether the view can be the clip's next frame."""
        has_same_shape = (self.size, self.pixel_aspect) == (size_of(view.frame.image), view.frame.pixel_aspect)
        return has_same_shape and 0 <= view.moment - self.start < _LONGEST_CLIP


class Videos(_PictureWriter[View]):
    """Writes a series of MP4 files for each camera."""

    def __init__(self, retention: KeepAll) -> None:
        super().__init__(retention)
        self._clips: dict[str, _Clip] = {}  # the open ones, by camera

    def _add(self, view: View) -> None:
        clip = self._clips.get(view.camera)
        if clip and not clip.suits(view):
            self._finish(view.camera)
        clip = self._clips.get(view.camera) or self._begin(view)
        try:
            clip.writer.write(view.draw(), view.moment - clip.start)
        except Exception:
            self._finish(view.camera)  # a muxer does not recover
            raise
        clip.written = time.monotonic()

    def tidy(self) -> None:
        """Delete old files, and finish the clips that are large enough or have paused."""
        super().tidy()
        share = self._retention.part_bytes() / max(len(self._clips), 1)
        for camera, clip in list(self._clips.items()):
            if time.monotonic() - clip.written > _LONGEST_PAUSE or _bytes(clip.path) > share:
                self._finish(camera)

    def close(self) -> None:
        for camera in list(self._clips):
            self._finish(camera)

    def _begin(self, view: View) -> _Clip:
        path = stamped(self._retention.series.folder, plain_name(view.camera), ".mp4")
        frame = view.frame
        writer = VideoWriter(path, fps=frame.rate or _LIVE_RATE, pixel_aspect=frame.pixel_aspect)
        clip = _Clip(path, writer, size_of(frame.image), frame.pixel_aspect, view.moment)
        return self._clips.setdefault(view.camera, clip)

    def _finish(self, camera: str) -> None:
        clip = self._clips.pop(camera)
        try:
            clip.writer.close()
        finally:
            if _bytes(clip.path):
                self._retention.add(clip.path)
            else:  # a full disk would collect one each second
                clip.path.unlink(missing_ok=True)


def _bytes(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
