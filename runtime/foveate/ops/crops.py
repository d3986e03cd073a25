"""The centre crops that classifiers are trained with."""

import cv2
import numpy as np

from foveate.arrays import Image, Size
from foveate.spec import Filter, Preprocessing

# Resizing all of a picture more than this many times as long as it is wide would take too much memory.
_LONGEST_RESIZE = 64


def resize_crop(image: Image, size: Size, crop_fraction: float = 1.0, filter: Filter = "bilinear") -> Image:
    """Resize with antialiasing and crop the centre, as torchvision does for YOLOv8 and later.

    The short edge goes to size / crop_fraction. A size that isn't square stretches both edges.
    """
    return antialiased(image, size, Preprocessing("resize-crop", crop_fraction, filter))


def antialiased(image: Image, size: Size, recipe: Preprocessing) -> Image:
    """Resize and crop a picture by any of the recipes that use Pillow."""
    import PIL.Image  # only these recipes pay for this import

    rows, columns = image.shape[:2]
    (height, width), top, left = antialiased_layout((rows, columns), size, recipe)
    bottom, right = top + size[0], left + size[1]
    # This copies the picture. Feeding Pillow without a copy, or a plane at a time, is no faster.
    picture = PIL.Image.fromarray(image)
    resample = PIL.Image.Resampling[recipe.filter.upper()]
    if max(height, width) > _LONGEST_RESIZE * min(height, width):
        box = left * columns / width, top * rows / height, right * columns / width, bottom * rows / height
        return np.asarray(picture.resize(size[::-1], resample, box))
    return np.asarray(picture.resize((width, height), resample))[top:bottom, left:right]


def antialiased_layout(source: Size, size: Size, recipe: Preprocessing) -> tuple[Size, int, int]:
    """Return the size after the resize, and the crop's top and left in that."""
    height, width = before_crop(size, recipe.crop_fraction)
    if recipe.resize == "resize-crop" and size[0] == size[1]:
        height, width = height * source[0] // min(source), width * source[1] // min(source)
    to_pixel = round if recipe.crop_rounding == "nearest" else int
    return (height, width), to_pixel((height - size[0]) / 2), to_pixel((width - size[1]) / 2)


def before_crop(size: Size, crop_fraction: float) -> Size:
    """Return the size of which a crop of `size` is that fraction."""
    height, width = (int(side / crop_fraction + 1e-6) for side in size)
    return height, width


def centre_square(source: Size) -> tuple[int, int, int]:
    """Return the side, top and left of the largest square in the middle of a picture."""
    side = min(source)
    return side, (source[0] - side) // 2, (source[1] - side) // 2


def crop_resize(image: Image, size: Size) -> Image:
    """Crop the largest centred square and resize it without antialiasing, as YOLOv5 and YOLOv9 do."""
    side, top, left = centre_square(image.shape[:2])
    square = image[top : top + side, left : left + side]
    return np.asarray(cv2.resize(square, size[::-1], interpolation=cv2.INTER_LINEAR), np.uint8)
