"""The letterbox: fitting a picture into the network's input, and mapping boxes back."""

from dataclasses import dataclass

import cv2
import numpy as np

from foveate.arrays import Array, Floats, Image, Size
from foveate.options import network_size

PAD_GREY = 114


@dataclass(frozen=True)
class Fit:
    """Where a picture of size `source` lies in an input of size `network`, once resized to `scaled`."""

    source: Size
    scaled: Size
    network: Size

    @classmethod
    def of(cls, source: Size, size: Size, stride: int | None = None) -> "Fit":
        """Fit `source` into `size`. With a stride, the input loses whole strides of padding, to suit the picture."""
        height, width = size
        gain = min(height / source[0], width / source[1])
        scaled = max(round(source[0] * gain), 1), max(round(source[1] * gain), 1)
        if stride:
            height = scaled[0] + (height - scaled[0]) % stride
            width = scaled[1] + (width - scaled[1]) % stride
        return cls(source, scaled, (height, width))

    @property
    def offset(self) -> tuple[int, int]:
        """The padding at the left and top. An odd pixel goes to the right or bottom."""
        return (self.network[1] - self.scaled[1]) // 2, (self.network[0] - self.scaled[0]) // 2

    @property
    def gain(self) -> tuple[float, float]:
        """Network pixels for each source pixel, across and down. They differ because `scaled` is rounded."""
        return self.scaled[1] / self.source[1], self.scaled[0] / self.source[0]

    def apply(self, image: Image, out: Image | None = None) -> Image:
        """Resize and pad `image`, straight into `out` if it is given."""
        if out is None:
            out = np.empty((*self.network, *image.shape[2:]), image.dtype)
        left, top = self.offset
        bottom, right = top + self.scaled[0], left + self.scaled[1]
        out[:top] = out[bottom:] = out[top:bottom, :left] = out[top:bottom, right:] = PAD_GREY
        cv2.resize(image, self.scaled[::-1], dst=out[top:bottom, left:right], interpolation=cv2.INTER_LINEAR)
        return out

    def to_source(self, xyxy: Array) -> Floats:
        """Map (N, 4) boxes from network pixels to source pixels, and clip them to the picture."""
        height, width = self.source
        boxes = (xyxy - np.array(self.offset * 2, np.float32)) / np.array(self.gain * 2, np.float32)
        clipped: Floats = np.clip(boxes, 0, (width, height, width, height)).astype(np.float32)
        return clipped


def letterbox(image: Image, size: int | Size = 640, stride: int | None = None) -> tuple[Image, Fit]:
    """Scale `image` to fit `size` (height, width) and centre it on grey, as YOLO's training code does.

    With a `stride`, pad only up to its next multiple. The `Fit` maps results back to the picture.
    """
    fit = Fit.of(image.shape[:2], network_size(size, stride or 1), stride)
    return fit.apply(image), fit
