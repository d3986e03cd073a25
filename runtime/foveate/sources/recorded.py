"""A video file in a camera's place: every frame once, as fast as they are taken."""

import logging
import threading
from collections.abc import Callable
from fractions import Fraction

from foveate.errors import InputError
from foveate.sources.feed import Counts, Shot, State
from foveate.sources.frame import Frame, with_aspect

log = logging.getLogger(__name__)


class RecordedFeed:
    is_live = False

    def __init__(self, path: str, aspect: Fraction | None = None) -> None:
        """`aspect` is the picture's true width over its height, if the file's own is wrong."""
        self._aspect = aspect
        self.state: State = "online"
        self.error, self.counts = "", Counts()
        self._path, self._changed, self._stopped = path, threading.Condition(), False
        self._next: Shot | None = None

    def start(self, on_news: Callable[[], None]) -> None:
        self._on_news = on_news
        threading.Thread(target=self._read, name="foveate-decoder", daemon=True).start()

    def waiting(self) -> Shot | None:
        return self._next

    def take(self) -> Shot | None:
        with self._changed:
            shot, self._next = self._next, None
            self._changed.notify()
            return shot

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def _read(self) -> None:
        from foveate.sources.video import video_frames  # FFmpeg is slow to load

        try:
            for frame in video_frames(self._path):
                if not self._hand_over(with_aspect(frame, self._aspect)):
                    break
        except InputError as error:
            self.error = error.reason
            log.error("Can't read %s", error)
        except Exception as error:
            self.error = f"reading it failed with {error!r}."
            log.error("Can't read %s: %s", self._path, self.error)
        finally:
            self.state = "ended"

    def _hand_over(self, frame: Frame) -> bool:
        self.counts.received += 1
        self._next = Shot(frame.time, lambda: frame)
        self._on_news()
        with self._changed:
            self._changed.wait_for(lambda: self._next is None or self._stopped)
            return not self._stopped
