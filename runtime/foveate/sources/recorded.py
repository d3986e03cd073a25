"""A video file in a camera's place: every frame once, as fast as they are taken."""

import logging
import threading
from collections.abc import Callable

from foveate.errors import InputError
from foveate.sources.feed import Feed, Shot

log = logging.getLogger(__name__)


class RecordedFeed(Feed):
    """A feed that decodes one frame ahead, and waits for it to be taken."""

    is_live = False

    def __init__(self, path: str) -> None:
        super().__init__("online")
        self._path = path

    def start(self, on_news: Callable[[], None]) -> None:
        threading.Thread(target=self._read, args=[on_news], name="foveate-decoder", daemon=True).start()

    def take(self) -> Shot | None:
        with self._changed:
            self._changed.notify()  # the reader waits for this
            return super().take()

    def _read(self, on_news: Callable[[], None]) -> None:
        from foveate.sources.video import video_frames  # FFmpeg is slow to load

        try:
            for frame in video_frames(self._path):
                # Every frame will be run, so it is converted here, while the model runs the one before.
                shot = Shot(frame.time, frame.replace(image=frame.image))
                self.counts.received += 1
                self._shot = shot
                on_news()
                with self._changed:
                    self._changed.wait_for(lambda: self._shot is None or self._stopped.is_set())
                if self._stopped.is_set():
                    break
        except InputError as error:
            self.error = error.reason
            log.error("Can't read %s", error)
        except Exception as error:
            self.error = f"reading it failed with {error!r}."
            log.error("Can't read %s: %s", self._path, self.error)
        finally:
            self.state = "ended"
