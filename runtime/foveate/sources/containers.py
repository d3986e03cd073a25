"""Opening a video file or stream in the same way with each PyAV, and with a limit on its frames."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, cast

import av
from av.container import InputContainer

from foveate.sources.limits import VIDEO_MEGAPIXELS

# For every decoder: a stream can change its size at any frame, whatever its header said.
PIXEL_LIMIT = {"max_pixels": str(VIDEO_MEGAPIXELS * 10**6)}

# Before 19, PyAV fails on a title that is not UTF-8 unless it gets this, which 19 doesn't take.
_ANY_TITLE: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}

# One set of options serves all formats and protocols, and PyAV 19.1 warns of those that don't apply.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)


def open_container(target: str, options: dict[str, str], **settings: Any) -> InputContainer:
    """Open a file or URL for reading. `options` are FFmpeg's, and `settings` are keywords of `av.open`."""
    # Opening decodes a few frames, and those decoders get only `options`.
    opened = av.open(target, "r", options=PIXEL_LIMIT, container_options=options, **settings, **_ANY_TITLE)
    return cast(InputContainer, opened)


def packets_of(container: InputContainer) -> Iterator["av.Packet[Any]"]:
    """Yield every packet of the streams that were there at the start."""
    with suppress(IndexError):  # PyAV's, after the last packet, if a stream has appeared since
        yield from container.demux()


def as_fraction(ratio: Any) -> Fraction | None:
    """Return a ratio as a plain `Fraction`, or None if it is unknown. PyAV 19 has a type of its own for ratios."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None
