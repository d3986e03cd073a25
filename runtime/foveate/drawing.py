"""Drawing boxes, masks, paths and captions. All the work is local to each object."""

import colorsys
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from foveate.arrays import Array, Floats, Image, Ints
from foveate.ops.masks import Masks

Colour = tuple[int, int, int]  # BGR

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_ENDS_AT = 0x80 if cv2.__version__.startswith("4.") else 0x500  # ASCII; from 5 on, Latin to Cyrillic
_MASK_OPACITY = 0.42
_GOLDEN_TURN = 0.381966  # steps round the hue circle so that neighbouring ids differ most
_SHADES = ((0.78, 1.0), (0.95, 0.78), (0.5, 1.0), (0.7, 0.62), (1.0, 0.95))  # saturation, value
_SLATE: Colour = (48, 40, 36)
_AMBER: Colour = (40, 200, 255)


def legible(name: str, class_id: int) -> str:
    """Return a class's name, or its id if the font would draw the name as question marks."""
    return name if all(ord(letter) < _FONT_ENDS_AT for letter in name) else f"#{class_id}"


@lru_cache(maxsize=1024)
def class_colour(class_id: int) -> Colour:
    # Ids that are 5, 8 or 13 apart come out close in hue, so those differ in shade.
    saturation, value = _SHADES[class_id // 3 % len(_SHADES)]
    red, green, blue = colorsys.hsv_to_rgb((0.53 + class_id * _GOLDEN_TURN) % 1, saturation, value)
    return round(blue * 255), round(green * 255), round(red * 255)


@lru_cache(maxsize=4096)  # each caption is measured to place it and to draw it, and most recur in a video
def _text_width(text: str, scale: float, weight: int) -> int:
    (width, _), _ = cv2.getTextSize(text, _FONT, scale, weight)
    return width


@lru_cache(maxsize=1024)
def _tint(colour: Colour) -> Array:
    """Return the matrix with which `cv2.transform` blends a colour into pixels."""
    return np.column_stack([np.eye(3) * (1 - _MASK_OPACITY), np.multiply(colour, _MASK_OPACITY)])


class Canvas:
    """A picture, or by default a copy of it, with lines and text sized to suit it.

    Objects are given best first. The best are drawn on top, and have the first choice of a place for their captions.
    """

    def __init__(self, image: Image, in_place: bool = False) -> None:
        self.image = image if in_place else image.copy()
        side = max(image.shape[:2])
        self._line = max(round(side / 600), 1)
        self._font_scale = max(side / 2200, 0.42)
        self._font_weight = max(round(self._font_scale * 1.4), 1)
        self._pad = round(9 * self._font_scale)
        self._tag_height = round(22 * self._font_scale) + 2 * self._pad
        # The left, right and top of each caption so far, under each band of rows from which a tag could reach it.
        self._captions = defaultdict[int, list[tuple[int, int, int]]](list)

    def masks(self, masks: Masks, colours: Sequence[Colour]) -> None:
        """Tint each mask, and draw its outline."""
        for (bitmap, left, top), colour in reversed(list(zip(masks.placed(), colours, strict=True))):
            if bitmap.size:
                region = self.image[top : top + bitmap.shape[0], left : left + bitmap.shape[1]]
                stencil = bitmap.view(np.uint8)
                cv2.copyTo(cv2.transform(region, _tint(colour)), stencil, region)
                outlines, _ = cv2.findContours(stencil, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
                cv2.drawContours(region, outlines, -1, colour, max(self._line // 2, 1), cv2.LINE_AA)

    def paths(self, paths: Sequence[Floats], colours: Sequence[Colour]) -> None:
        """Draw a line through the (K, 2) points of each path."""
        for path, colour in zip(paths[::-1], colours[::-1], strict=True):
            cv2.polylines(self.image, [path.round().astype(np.int32)], False, colour, self._line + 1, cv2.LINE_AA)

    def boxes(self, xyxy: Floats, colours: Sequence[Colour], captions: Sequence[str]) -> None:
        """Draw all the boxes and then their captions, so that no box strikes through one."""
        for (x1, y1, x2, y2), colour in zip(xyxy[::-1].round().astype(int).tolist(), colours[::-1], strict=True):
            cv2.rectangle(self.image, (x1, y1), (x2, y2), colour, self._line)
        self.captions(xyxy, colours, captions)

    def captions(self, xyxy: Floats, colours: Sequence[Colour], captions: Sequence[str]) -> None:
        """Draw each caption at the first free place round its box. One that is empty, or finds no room, is left out."""
        for box, colour, caption in zip(xyxy.round().astype(int).tolist(), colours, captions, strict=True):
            if caption and (place := self._claim_place(box, self._tag_width(caption))):
                self._tag(caption, *place, colour)

    def ranking(self, captions: Sequence[str], best_class: int) -> None:
        """List captions down from the top left corner, the first in its class's colour."""
        margin = 4 * self._line
        for rank, caption in enumerate(captions):
            self._tag(caption, margin, margin + rank * self._tag_height, _SLATE if rank else class_colour(best_class))

    def zone(self, corners: Ints, caption: str) -> None:
        """Draw a polygon of (K, 2) pixels, captioned at its top."""
        cv2.polylines(self.image, [corners.astype(np.int32)], True, _AMBER, self._line + 1, cv2.LINE_AA)
        self._tag_highest(corners, caption)

    def gate(self, ends: Ints, caption: str) -> None:
        """Draw a line between (2, 2) pixels. Its arrow points to the right of one who walks from first to second."""
        (x1, y1), (x2, y2) = ends.tolist()
        cv2.line(self.image, (x1, y1), (x2, y2), _AMBER, self._line + 1, cv2.LINE_AA)
        middle = ends.mean(axis=0)
        reach = 2 * self._tag_height / max(np.hypot(x2 - x1, y2 - y1), 1)
        tail, tip = np.rint([middle, middle + reach * np.array([y1 - y2, x2 - x1])]).astype(int).tolist()
        cv2.arrowedLine(self.image, tail, tip, _AMBER, self._line + 1, cv2.LINE_AA, tipLength=0.35)
        self._tag_highest(ends, caption)

    def _claim_place(self, box: list[int], width: int) -> tuple[int, int] | None:
        """Find a free place for a box's tag, mark it as taken, and return its left and top."""
        x1, y1, x2, y2 = box
        lefts = self._kept_inside(x1 - self._line // 2, width), self._kept_inside(x2 + self._line // 2 - width, width)
        height = self._tag_height
        for top, left in product(self._tops_round(y1, y2), lefts):
            band = top // height
            for other_left, other_right, other_top in self._captions[band]:
                if other_left - width <= left <= other_right and abs(top - other_top) <= height:
                    break
            else:
                for near in (band - 1, band, band + 1):
                    self._captions[near].append((left, left + width, top))
                return left, top
        return None

    def _tops_round(self, y1: int, y2: int) -> list[int]:
        """Return the rows in which the tag of a box that reaches from y1 to y2 may start, the best first."""
        height = self._tag_height
        lowest = max(self.image.shape[0] - 1 - height, 0)
        inside = [min(max(top, 0), lowest) for top in (y1, y2 - height)]
        is_large = y2 - y1 > 3 * height  # a tag would hide much of a small box
        touching = [y1 - height, *inside, y2] if is_large else [y1 - height, y2, *inside]
        stacked = [y1 - 2 * height - 1, y2 + height + 1]  # next to a caption that has taken the place above or below
        return [top for top in touching + stacked if 0 <= top <= lowest]

    def _kept_inside(self, left: int, width: int) -> int:
        """Return a tag's left edge, moved sideways if it would leave the picture."""
        return max(min(left, self.image.shape[1] - 1 - width), 0)

    def _tag_width(self, text: str) -> int:
        return _text_width(text, self._font_scale, self._font_weight) + 2 * self._pad

    def _tag_highest(self, points: Ints, text: str) -> None:
        """Draw a tag above the highest of (K, 2) points."""
        top, left = min(points[:, ::-1].tolist())
        self._tag(text, left, max(top - self._tag_height, 0), _AMBER)

    def _tag(self, text: str, left: int, top: int, colour: Colour) -> None:
        """Draw text on a filled rectangle, in black or white, whichever is easier to read."""
        width = self._tag_width(text)
        left = self._kept_inside(left, width)
        bottom = top + self._tag_height
        cv2.rectangle(self.image, (left, top), (left + width, bottom), colour, cv2.FILLED)
        blue, green, red = colour
        ink = (24, 24, 24) if 0.114 * blue + 0.587 * green + 0.299 * red > 135 else (255, 255, 255)
        origin = left + self._pad, bottom - self._pad - 1
        cv2.putText(self.image, text, origin, _FONT, self._font_scale, ink, self._font_weight, cv2.LINE_AA)
