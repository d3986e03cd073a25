"""The settings of one prediction, checked against the model."""

import logging
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from foveate.arrays import Floats, Size, size_text
from foveate.errors import OptionError
from foveate.hints import class_hint
from foveate.spec import ModelSpec

MAX_SIDE = 8192  # of the network's input

_NMS_ONLY = ("iou", "max_nms", "merge", "redundant")

log = logging.getLogger(__name__)


MaskRecipe = Literal["source", "yolov5"]


class Overrides(TypedDict, total=False):
    """What a caller may set. None leaves a setting as it is."""

    conf: float | None
    class_conf: Mapping[str, float] | Mapping[int, float] | Mapping[int | str, float] | None
    iou: float | None
    classes: Iterable[int | str] | int | str | None
    max_det: int | None
    max_nms: int | None
    multi_label: bool | None
    agnostic: bool | None
    merge: bool | None
    redundant: bool | None
    mask_recipe: MaskRecipe | None


@dataclass(frozen=True)
class Options:
    conf: float
    iou: float
    max_det: int
    classes: tuple[int, ...] | None = None
    class_conf: tuple[tuple[int, float], ...] = ()  # for these classes, in place of `conf`
    max_nms: int = 30_000  # the best this many go into NMS
    multi_label: bool = False  # a candidate for each class that passes, and not only for a box's best
    agnostic: bool = False  # boxes of different classes suppress each other too
    merge: bool = False  # a kept box becomes the weighted mean of those that overlap it
    redundant: bool = True  # with `merge`, a box that no other overlaps is dropped
    mask_recipe: MaskRecipe = "source"

    @classmethod
    def of(cls, spec: ModelSpec) -> "Options":
        return cls(spec.conf, spec.iou, spec.max_det)

    def updated(self, overrides: Overrides, spec: ModelSpec) -> "Options":
        changes: dict[str, Any] = {}
        for name, value in overrides.items():
            if name not in Overrides.__annotations__:
                raise OptionError(f"There is no option {name!r}. Use {', '.join(Overrides.__annotations__)}.")
            if value is None:
                continue
            if spec.task == "classify":
                raise OptionError(f"{name} applies to detectors, and this model is a classifier. Leave it out.")
            changes[name] = _checked(name, value, spec.names)
            if spec.layout == "nms-free" and name in _NMS_ONLY and value is not False:
                warnings.warn(f"{name} has no effect: this model has no NMS, or has it built in.", stacklevel=3)
        return replace(self, **changes) if changes else self

    def every_class(self, spec: ModelSpec) -> bool:
        """Whether all of a cell's classes compete, as they do in an NMS-free head unless it is agnostic."""
        return not self.agnostic if spec.layout == "nms-free" else self.multi_label


@lru_cache(64)
def thresholds(options: Options, class_count: int) -> Floats:
    """The score that each class must exceed. None can exceed that of a class that is not wanted."""
    values = np.full(class_count, options.conf, np.float32)
    for class_id, conf in options.class_conf:
        values[class_id] = conf
    if options.classes is not None:
        values[~np.isin(np.arange(class_count), options.classes)] = np.inf
    values.flags.writeable = False
    return values


def lowest_conf(options: Options) -> float:
    return min([options.conf, *(conf for _, conf in options.class_conf)])


def _checked(name: str, value: object, names: tuple[str, ...]) -> object:
    match name, value:
        case "conf", Mapping():
            raise OptionError("conf is one number. Give a threshold for each class as class_conf={'person': 0.5}.")
        case "conf" | "iou", _:
            return fraction(name, value)
        case "max_det" | "max_nms", _:
            return positive_int(name, value)
        case "classes", _:
            return _class_ids(value, names)
        case "class_conf", Mapping() as given:
            return tuple((at, fraction(name, conf)) for key, conf in given.items() for at in _class_ids(key, names))
        case "class_conf", _:
            raise OptionError(f"class_conf maps classes to thresholds, as in {{'person': 0.5}}, not {value!r}.")
        case "mask_recipe", _:
            return one_of(name, value, get_args(MaskRecipe))
        case _:
            return bool(one_of(name, value, (True, False)))


def one_of(name: str, value: object, choices: tuple[object, ...]) -> object:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
    return value


def positive_int(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def checked_bit_depth(value: object) -> int | None:
    if value is not None and not (isinstance(value, Integral) and 9 <= int(value) <= 16):
        raise OptionError(f"bit_depth is how many bits of a uint16 are in use, from 9 to 16, not {value!r}.")
    return None if value is None else int(value)


def positive_number(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise OptionError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def checked_size(frame_size: object) -> Size:
    if not isinstance(frame_size, tuple | list) or len(frame_size) != 2:
        raise OptionError(f"A frame size is (height, width), not {frame_size!r}.")
    return positive_int("height", frame_size[0]), positive_int("width", frame_size[1])


def size_from_text(text: str) -> Size | None:
    """ "640" or "640x384", which is width first, as (height, width)."""
    sides = re.fullmatch(r"([1-9]\d{0,4})(?:[xX]([1-9]\d{0,4}))?", text)
    return (int(sides[2] or sides[1]), int(sides[1])) if sides else None


def network_size(imgsz: int | Size, stride: int) -> Size:
    """`imgsz` as (height, width), rounded up to the stride as the training code does."""
    sides = tuple(imgsz) if isinstance(imgsz, tuple | list) else (imgsz, imgsz)
    if len(sides) != 2:
        raise OptionError(f"imgsz must be one number or (height, width), not {imgsz!r}.")
    height, width = (-(-positive_int("imgsz", side) // stride) * stride for side in sides)
    if max(height, width) > MAX_SIDE:
        raise OptionError(f"imgsz can be at most {MAX_SIDE}, not {imgsz!r}.")
    if (height, width) != sides:
        log.warning("imgsz must be a multiple of the stride, %d: using %s.", stride, size_text((height, width)))
    return height, width


def fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise OptionError(f"{name} must be a number between 0 and 1, not {value!r}.")
    return float(value)


def _class_ids(classes: object, names: tuple[str, ...]) -> tuple[int, ...]:
    ids: set[int] = set()
    for wanted in classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]:
        if wanted in names:  # names first: a digit reader's class "1" need not have the id 1
            ids.update(class_id for class_id, name in enumerate(names) if name == wanted)
        elif isinstance(wanted, str) and "," in wanted:
            ids.update(_class_ids([word.strip() for word in wanted.split(",") if word.strip()], names))
        elif isinstance(wanted, Integral | str) and str(wanted).isdecimal() and int(wanted) < len(names):
            ids.add(int(wanted))
        else:
            hint = class_hint(str(wanted), names)
            raise OptionError(f"The model has no class {wanted!r}; its ids are 0 to {len(names) - 1}. {hint}")
    return tuple(sorted(ids))
