"""A video file in a camera's place: every frame once, as fast as they are taken."""

import logging
import threading
from collections.abc import Callable

from foveate.errors import InputError
from foveate.sources.feed import Counts, Shot, State
from foveate.sources.frame import Frame

log = logging.getLogger(__name__)


class RecordedFeed:
    """A `Feed` that decodes one frame ahead, and waits for it to be taken."""

    is_live = False

    def __init__(self, path: str) -> None:
        self.state: State = "online"
        self.error = ""
        self.counts = Counts()
        self._path = path
        self._changed = threading.Condition()
        self._stopped = False
        self._next: Shot | None = None

    def start(self, on_news: Callable[[], None]) -> None:
        threading.Thread(target=self._read, args=[on_news], name="foveate-decoder", daemon=True).start()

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

    def _read(self, on_news: Callable[[], None]) -> None:
        from foveate.sources.video import video_frames  # FFmpeg is slow to load

        try:
            for frame in video_frames(self._path):
                # Every frame will be run, so it is converted here, while the model runs the one before.
                if not self._hand_over(frame.replace(image=frame.image), on_news):
                    break
        except InputError as error:
            self.error = error.reason
            log.error("Can't read %s", error)
        except Exception as error:
            self.error = f"reading it failed with {error!r}."
            log.error("Can't read %s: %s", self._path, self.error)
        finally:
            self.state = "ended"

    def _hand_over(self, frame: Frame, on_news: Callable[[], None]) -> bool:
        """Offer a frame, and wait until it is taken. Return False if the feed was stopped."""
        self.counts.received += 1
        self._next = Shot(frame.time, frame)
        on_news()
        with self._changed:
            self._changed.wait_for(lambda: self._next is None or self._stopped)
            return not self._stopped
