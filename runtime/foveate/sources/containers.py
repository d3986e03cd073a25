"""Opening a video file or stream in the same way with each PyAV, and with a limit on its frames."""

from fractions import Fraction
from typing import Any, cast

import av
from av.container import InputContainer

from foveate.sources.limits import VIDEO_MEGAPIXELS

# For every decoder: a stream can change its size at any frame, whatever its header said.
PIXEL_LIMIT = {"max_pixels": str(VIDEO_MEGAPIXELS * 10**6)}

# Before 19, PyAV fails on a title that is not UTF-8 unless it gets this, which 19 doesn't take.
_ANY_TITLE: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


def open_container(target: str, options: dict[str, str], timeout: float | None = None) -> InputContainer:
    # Opening decodes a few frames, and those decoders get only `options`.
    opened = av.open(target, "r", options=PIXEL_LIMIT, container_options=options, timeout=timeout, **_ANY_TITLE)
    return cast(InputContainer, opened)


def as_fraction(ratio: Fraction | None) -> Fraction | None:
    """PyAV 19 has a type of its own for ratios. An unknown one is None."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None
