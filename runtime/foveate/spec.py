"""What a model file says about itself, and what its graph says about its heads."""

import json
import math
import re
import unicodedata
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, get_args

from foveate.arrays import Size
from foveate.errors import ModelError

SPEC_KEY = "foveate"  # in the ONNX file's metadata_props
SPEC_VERSION = 1

MAX_METADATA = 4 << 20  # characters in a spec, an engine's header, or an entry that we read of a stock file's
MAX_CLASSES = 100_000
_LONGEST_NAME = 1000
_LARGEST_STRIDE = 1024

# letterbox      the whole picture, padded with grey
# resize-crop    the short edge goes to size / crop_fraction, then a centre crop
# stretch        each edge goes to size / crop_fraction, then a centre crop
# short-edge     no crop and no padding: the short edge goes to imgsz's shorter side, the long one at most to its longer
# crop-resize    the largest centred square, then a plain bilinear resize
Resize = Literal["letterbox", "resize-crop", "stretch", "short-edge", "crop-resize"]
Rounding = Literal["nearest", "down"]
Filter = Literal["bilinear", "bicubic"]
Channels = Literal["rgb", "bgr", "grey"]  # grey is one plane, to which a picture is turned before it is resized


@dataclass(frozen=True, kw_only=True)
class TaskRules:
    """The part of a task that the layers below `foveate.tasks` need."""

    noun: str  # what a message calls such a model
    layouts: tuple[str, ...]  # the forms that its outputs can have
    resizes: tuple[Resize, ...]  # the ways that its pictures can be fitted; the usual one comes first
    finds_objects: bool = False
    camera_shaped: bool = False  # whether a letterbox is padded only to the stride, and not to the full size


TASK_RULES: dict[str, TaskRules] = {}  # by name; `foveate.tasks` fills it in while `foveate` is being imported


@dataclass(frozen=True)
class Preprocessing:
    """How a picture becomes the network's input.

    `mean` and `std` apply to 0-1 values in `channels` order. For grey, each is one value, or the same one three times.
    """

    resize: Resize = "letterbox"
    crop_fraction: float = 1.0  # resize-crop and stretch: the share of the resized edge that the crop keeps
    filter: Filter = "bilinear"  # Pillow's, where the resize is antialiased
    channels: Channels = "rgb"
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    crop_rounding: Rounding = "nearest"  # of a crop that starts on half a pixel; transformers rounds down

    def __post_init__(self) -> None:
        _require_choice("resize", self.resize, get_args(Resize))
        _require_choice("filter", self.filter, get_args(Filter))
        _require_choice("channels", self.channels, get_args(Channels))
        _require_choice("crop_rounding", self.crop_rounding, get_args(Rounding))
        _require(0 < self.crop_fraction <= 1, f"crop_fraction must be above 0 and at most 1, not {self.crop_fraction}")
        if self.channels == "grey":
            _require(len(set(self.mean)) == len(set(self.std)) == 1, "for grey, mean and std each have one value")
        else:
            _require(len(self.mean) == len(self.std) == 3, "mean and std need 3 values")
        _require(min(self.std) > 0, "std must be above 0")
        _require(all(map(math.isfinite, (*self.mean, *self.std))), "mean and std must be finite")

    @property
    def planes(self) -> int:
        """How many channels the network's input has."""
        return 1 if self.channels == "grey" else 3

    @property
    def antialiased(self) -> bool:
        """Whether the resize is Pillow's, which averages over all the source pixels that a new pixel covers."""
        return self.resize in ("resize-crop", "stretch", "short-edge")

    def in_grey(self) -> "Preprocessing":
        """Return the same steps for a network with one plane, which takes the first plane's mean and deviation."""
        return replace(self, channels="grey", mean=self.mean[:1], std=self.std[:1])


@dataclass(frozen=True)
class ModelSpec:
    """All that it takes to run a network: stored as versioned JSON inside the model file."""

    task: str
    names: tuple[str, ...]  # by class id
    imgsz: Size  # pictures are fitted into this
    layout: str
    stride: int = 32  # the network takes heights and widths that are multiples of this
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    conf: float = 0.25
    iou: float = 0.7
    max_det: int = 300
    keep_empty_masks: bool = False  # whether a detection stands when its mask has no pixels
    source: str = ""  # what it was exported from, for people to read

    def __post_init__(self) -> None:
        _require_choice("task", self.task, tuple(TASK_RULES))
        _require_choice("layout", self.layout, known_layouts())
        rules = TASK_RULES[self.task]
        recipe = self.preprocessing
        _require(self.layout in rules.layouts, f"a {self.task} model can't give {self.layout}")
        _require(recipe.resize in rules.resizes, f"a {self.task} model's resize must be {' or '.join(rules.resizes)}")
        may_crop = "resize-crop" in rules.resizes
        _require(may_crop or recipe.crop_fraction == 1, f"a {self.task} model can't crop its pictures")
        _require_names(self.names)
        _require(isinstance(self.imgsz, tuple | list), f"imgsz must be (height, width), not {self.imgsz!r}")
        sides = (*self.imgsz, self.stride, self.max_det)
        _require(
            len(self.imgsz) == 2 and all(type(side) is int and side > 0 for side in sides),
            "imgsz (height, width), stride and max_det must be positive whole numbers",
        )
        _require(0 <= self.conf <= 1 and 0 <= self.iou <= 1, "conf and iou must lie between 0 and 1")
        _require(self.stride <= _LARGEST_STRIDE, f"stride can be at most {_LARGEST_STRIDE}")
        _require(isinstance(self.source, str), "source must be text")

    @property
    def finds_objects(self) -> bool:
        """Whether the model's results are `Detections`."""
        return TASK_RULES[self.task].finds_objects

    def with_yolov5_defaults(self) -> "ModelSpec":
        """Return a copy with the defaults of the YOLOv5 and v9 repositories."""
        return replace(self, iou=0.45, keep_empty_masks=True)

    def to_json(self) -> str:
        """Return the spec as a model file stores it."""
        return json.dumps({"version": SPEC_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> "ModelSpec":
        """Read a stored spec, of this version or any earlier one."""
        require_small_metadata("spec", len(text))
        try:
            fields = frozen(json.loads(text))
            version = fields.pop("version")
            if version > SPEC_VERSION:
                raise ModelError(
                    f"its spec has format {version}, and this foveate reads up to {SPEC_VERSION}. Upgrade foveate."
                )
            return cls(**{**fields, "preprocessing": Preprocessing(**fields["preprocessing"])})
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
            raise ModelError(f"its spec is damaged ({error!r}). Export the model again.") from error


@dataclass(frozen=True)
class HeadLayout:
    """How a detector's raw head outputs encode boxes. It is read off the graph, and drives the decoder."""

    strides: tuple[int, ...]  # one for each level
    classes: int
    masks: int  # extras for each cell, such as mask coefficients; engine files store it under this name
    dfl_bins: int = 1  # anchor-free: bins for each edge distance; with 1, the value is the distance itself
    anchors: tuple[tuple[tuple[float, ...], ...], ...] = ()  # by level, then anchor: (width, height) in pixels
    nms: bool = True

    @property
    def objectness(self) -> bool:
        """Whether the heads are anchor-based, and so give box, objectness, classes and extras in one map a level."""
        return bool(self.anchors)


def known_layouts() -> tuple[str, ...]:
    """Return the layouts of all tasks."""
    return tuple(dict.fromkeys(layout for rules in TASK_RULES.values() for layout in rules.layouts))


def plain_name(name: str) -> str:
    """Return the form in which class names are compared. It is normalised, as a Mac writes "é" as two characters."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold() or name


def require_small_metadata(what: str, length: int) -> None:
    """Refuse a piece of metadata that is too long to parse safely."""
    if length > MAX_METADATA:
        raise ModelError(f"its {what} is over {MAX_METADATA >> 20} MB, the limit for a model's metadata.")


def frozen(value: Any) -> Any:
    """Return parsed JSON with tuples for its lists, as our frozen dataclasses hold them."""
    if isinstance(value, dict):
        return {key: frozen(item) for key, item in value.items()}
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ModelError(f"invalid model spec: {problem}.")


def _require_names(names: tuple[str, ...]) -> None:
    listed = isinstance(names, tuple | list) and all(isinstance(name, str) for name in names)
    _require(listed and bool(names), "names must be a list of text")
    _require(len(names) <= MAX_CLASSES, f"it has {len(names):,} classes, and foveate takes at most {MAX_CLASSES:,}")
    _require(max(map(len, names)) <= _LONGEST_NAME, f"a class name can have at most {_LONGEST_NAME} characters")
    _require(not re.search("[\ud800-\udfff]", "".join(names)), "a class name is not valid Unicode")


def _require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    _require(value in choices, f"{name} must be one of {', '.join(choices)}, not {value!r}")
