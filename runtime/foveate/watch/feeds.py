"""From a camera's config to the feed of its frames."""

from foveate.sources.connection import Connection
from foveate.sources.feed import Feed
from foveate.sources.live import LiveFeed
from foveate.sources.recorded import RecordedFeed
from foveate.watch.config import CameraConfig


def open_feed(name: str, config: CameraConfig, gpu: int | None) -> Feed:
    """Make the feed, not yet started. `gpu` is the one that the model runs on."""
    if config.source.kind == "file":
        return RecordedFeed(config.source.target)
    return LiveFeed(config.source, name, _connection(config), gpu if config.nvdec else None)


def feed_settings(config: CameraConfig) -> object:
    """All that `open_feed` reads. A camera stays connected through a reload that leaves these as they are."""
    return config.source, _connection(config), config.nvdec, config.aspect


def _connection(config: CameraConfig) -> Connection:
    return Connection(config.timeout, config.ca_file, config.verify, config.proxy)
