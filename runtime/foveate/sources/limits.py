"""How large a picture may be. A small file can claim any size, so each is judged by its header."""

from foveate.arrays import Size, size_text
from foveate.errors import InputError

IMAGE_MEGAPIXELS = 300  # phones take 200
VIDEO_MEGAPIXELS = 100  # 12K is 80, and a decoder holds many frames
IMAGE_BYTES = 2 * 10**9  # OpenCV counts them in 31 bits


class TooLarge(InputError):
    """A picture is over a limit, or too large for the memory that there is."""


def require_within(megapixels: float, size: Size, name: str) -> None:
    """Refuse a picture of more than this many megapixels."""
    if size[0] * size[1] > megapixels * 1e6:
        raise TooLarge(name, f"it is {size_text(size)}, over {megapixels:g} megapixels. Scale it down.")
