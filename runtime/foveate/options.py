"""The options of one prediction, and how an option is declared.

Each option is declared once, as a field of `Overrides` or of `LoadOptions`. Type checkers read its type. The command
line, the config file, the HTTP API and `foveate triton` read its type and its `Option` through `declared`.
"""

import logging
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, cast, get_args

import numpy as np

from foveate.arrays import Floats, Size, size_text
from foveate.errors import OptionError
from foveate.hints import class_hint
from foveate.spec import TASK_RULES, ModelSpec

MAX_SIDE = 8192  # of the network's input

MaskRecipe = Literal["source", "yolov5"]
ClassFilter = Iterable[int | str] | int | str | None
ClassThresholds = Mapping[str, float] | Mapping[int, float] | Mapping[int | str, float] | None

log = logging.getLogger(__name__)


class Option(NamedTuple):
    """All that is known of an option beside its name and its type."""

    help: str
    check: Callable[[str, Any], object] | None = None  # takes the name and the value, and returns the value to use
    choices: Callable[[], Sequence[str]] | None = None
    resolve: Callable[[Any, tuple[str, ...]], object] | None = None  # a check that needs the model's class names
    default: str | None = None  # the value that stands for "not given"
    default_help: str | None = None  # what happens then, in words
    metavar: str | None = None
    needs_nms: bool = False
    settled_by_server: bool = False  # a client of Triton can't choose it

    def checked(self, name: str, value: object, class_names: tuple[str, ...] = ()) -> Any:
        """Return the value to use, or raise OptionError."""
        if self.resolve:
            return self.resolve(value, class_names)
        if self.choices:
            return one_of(name, value, self.choices())
        return self.check(name, value) if self.check else value


def declared(options: type) -> dict[str, tuple[Any, Option]]:
    """Return the type and the `Option` of each field of a TypedDict, by name."""
    return {name: get_args(annotation) for name, annotation in options.__annotations__.items()}


def require_known(name: str, known: Mapping[str, object]) -> None:
    if name not in known:
        raise OptionError(f"There is no option {name!r}. Use {', '.join(known)}.")


def one_of(name: str, value: object, choices: Sequence[object]) -> object:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
    return value


def fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise OptionError(f"{name} must be a number between 0 and 1, not {value!r}.")
    return float(value)


def positive_int(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def positive_number(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise OptionError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def checked_bit_depth(value: object) -> int | None:
    if value is not None and not (isinstance(value, Integral) and 9 <= int(value) <= 16):
        raise OptionError(f"bit_depth is how many bits of a uint16 are in use, from 9 to 16, not {value!r}.")
    return None if value is None else int(value)


def checked_size(frame_size: object) -> Size:
    if not isinstance(frame_size, tuple | list) or len(frame_size) != 2:
        raise OptionError(f"A frame size is (height, width), not {frame_size!r}.")
    return positive_int("height", frame_size[0]), positive_int("width", frame_size[1])


def size_from_text(text: str) -> Size | None:
    """Return (height, width) for "640" or for "640x384", which is width first. Other text gives None."""
    sides = re.fullmatch(r"([1-9]\d{0,4})(?:[xX]([1-9]\d{0,4}))?", text)
    return (int(sides[2] or sides[1]), int(sides[1])) if sides else None


def network_size(imgsz: int | Size, stride: int) -> Size:
    """Return `imgsz` as (height, width), rounded up to the stride as the training code does."""
    sides = tuple(imgsz) if isinstance(imgsz, tuple | list) else (imgsz, imgsz)
    if len(sides) != 2:
        raise OptionError(f"imgsz must be one number or (height, width), not {imgsz!r}.")
    height, width = (-(-positive_int("imgsz", side) // stride) * stride for side in sides)
    if max(height, width) > MAX_SIDE:
        raise OptionError(f"imgsz can be at most {MAX_SIDE}, not {imgsz!r}.")
    if (height, width) != sides:
        log.warning("imgsz must be a multiple of the stride, %d: using %s.", stride, size_text((height, width)))
    return height, width


def _switch(name: str, value: object) -> bool:
    return bool(one_of(name, value, (True, False)))


def _conf(name: str, value: object) -> float:
    if isinstance(value, Mapping):
        raise OptionError("conf is one number. Give a threshold for each class as class_conf={'person': 0.5}.")
    return fraction(name, value)


def _class_ids(classes: object, names: tuple[str, ...]) -> tuple[int, ...]:
    """Return the sorted ids for a class's name or id, for several with commas between, or for a list of those."""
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


def _class_thresholds(value: object, names: tuple[str, ...]) -> tuple[tuple[int, float], ...]:
    if not isinstance(value, Mapping):
        raise OptionError(f"class_conf maps classes to thresholds, as in {{'person': 0.5}}, not {value!r}.")
    return tuple((at, fraction("class_conf", conf)) for key, conf in value.items() for at in _class_ids(key, names))


class Overrides(TypedDict, total=False):
    """The options that each call may set. None leaves an option as it is."""

    conf: Annotated[float | None, Option("Keep scores above this.", _conf, default_help="the model's, usually 0.25")]
    class_conf: Annotated[ClassThresholds, Option("For some classes: person=0.5,2=0.3", resolve=_class_thresholds)]
    iou: Annotated[
        float | None,
        Option("NMS drops overlaps above this.", fraction, default_help="0.7; 0.45 for YOLOv5", needs_nms=True),
    ]
    classes: Annotated[ClassFilter, Option("Keep only these names or ids: person,2", resolve=_class_ids)]
    max_det: Annotated[
        int | None, Option("Keep at most this many objects in a frame.", positive_int, default_help="300")
    ]
    max_nms: Annotated[
        int | None, Option("The best this many boxes go into NMS.", positive_int, default_help="30000", needs_nms=True)
    ]
    multi_label: Annotated[
        bool | None, Option("Let a box have every class that passes, and not only its best.", _switch)
    ]
    agnostic: Annotated[bool | None, Option("Let boxes of different classes suppress each other.", _switch)]
    merge: Annotated[
        bool | None, Option("Make each kept box the weighted mean of those that overlap it.", _switch, needs_nms=True)
    ]
    redundant: Annotated[
        bool | None, Option("With --merge, drop lone boxes.", _switch, default_help="drop", needs_nms=True)
    ]
    mask_recipe: Annotated[
        MaskRecipe | None, Option("", choices=lambda: get_args(MaskRecipe), default_help="source, the sharper")
    ]


OVERRIDES = declared(Overrides)


def overrides_in(options: Mapping[str, Any]) -> Overrides:
    """Return those of `options` that each call may set."""
    return cast(Overrides, {name: value for name, value in options.items() if name in OVERRIDES})


@dataclass(frozen=True)
class Options:
    """The value of each of the `Overrides`, checked against a model, and with its classes as ids."""

    conf: float
    iou: float
    max_det: int
    classes: tuple[int, ...] | None = None
    class_conf: tuple[tuple[int, float], ...] = ()  # for these classes, in place of `conf`
    max_nms: int = 30_000
    multi_label: bool = False
    agnostic: bool = False
    merge: bool = False
    redundant: bool = True
    mask_recipe: MaskRecipe = "source"

    @classmethod
    def of(cls, spec: ModelSpec) -> "Options":
        """Return the model's own defaults."""
        return cls(spec.conf, spec.iou, spec.max_det)

    def updated(self, overrides: Overrides, spec: ModelSpec) -> "Options":
        """Check `overrides` against the model, and return these options with them applied."""
        changes: dict[str, Any] = {}
        for name, value in overrides.items():
            require_known(name, OVERRIDES)
            if value is None:
                continue
            if not spec.finds_objects:
                noun = TASK_RULES[spec.task].noun
                raise OptionError(f"{name} applies to detectors, and this model is a {noun}. Leave it out.")
            _, option = OVERRIDES[name]
            changes[name] = option.checked(name, value, spec.names)
            if spec.layout == "nms-free" and option.needs_nms and value is not False:
                warnings.warn(f"{name} has no effect: this model has no NMS, or has it built in.", stacklevel=3)
        return replace(self, **changes) if changes else self

    def every_class(self, spec: ModelSpec) -> bool:
        """Return whether all of a cell's classes compete, as they do in an NMS-free head unless it is agnostic."""
        return not self.agnostic if spec.layout == "nms-free" else self.multi_label


@lru_cache(64)
def thresholds(options: Options, class_count: int) -> Floats:
    """Return the score that each class must exceed. It is infinite for a class that is not wanted."""
    values = np.full(class_count, options.conf, np.float32)
    for class_id, conf in options.class_conf:
        values[class_id] = conf
    if options.classes is not None:
        values[~np.isin(np.arange(class_count), options.classes)] = np.inf
    values.flags.writeable = False
    return values


def lowest_conf(options: Options) -> float:
    """Return the lowest threshold of any class."""
    return min([options.conf, *(conf for _, conf in options.class_conf)])
