"""What can be said in a config file. The command line fills in the same classes."""

import datetime
import os
import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from foveate.arrays import Size
from foveate.errors import OptionError
from foveate.load_options import MODEL_OPTIONS, FrameSizes, NetworkSize, SpecSource
from foveate.loading import is_remote
from foveate.masking import is_address
from foveate.options import ClassFilter, ClassThresholds, size_from_text
from foveate.sources.addresses import Address, expand
from foveate.sources.connection import TIMEOUT, checked_ca_file
from foveate.sources.local import NO_GSTREAMER, has_gstreamer
from foveate.tracking import Counter, Line, Zone
from foveate.tracking.change import REFRESH
from foveate.tracking.counter import Anchor
from foveate.tracking.places import Region
from foveate.watch.output_config import OutputsConfig
from foveate.watch.sections import File, Section, changed, expanded_path, from_text, path_from

_LONGEST_NAME = 60  # bytes; escaped, and with a date, it must fit a file's name
_WIDEST = 8  # times as wide as it is high


def _model(text: str, folder: Path) -> Path | str:
    """Return a model's file, or its triton:// address."""
    if is_remote(location := expand(text)):
        return location
    if is_address(location):  # it may be a camera's, with its password
        raise OptionError("It must be a model's file or a triton:// address. The model comes before the cameras.")
    return path_from(text, folder)


def _source(text: str, folder: Path) -> Address:
    """Return the address of a camera, or of a video file that exists."""
    address = Address.parse(text)
    if address.kind == "gstreamer" and not has_gstreamer():
        raise OptionError(NO_GSTREAMER)
    if address.kind != "file":
        return address
    path = expanded_path(text, folder)
    if os.path.isfile(path):  # noqa: PTH113 (it never raises)
        return Address("file", str(path), str(path))
    named = "It" if re.search("[@=:$]", text) else path  # a mistyped URL, or a variable, may hold a password
    raise OptionError(f"{named} is not a video file, a URL such as rtsp://HOST/PATH, or a USB camera such as 0.")


def _size(text: str, _: Path) -> Size:
    if not (size := size_from_text(text)):
        raise OptionError("It must be one number, such as 640, or WIDTHxHEIGHT.")
    return size


def _aspect(text: str, _: Path) -> Fraction:
    parts = re.fullmatch(r"([1-9][0-9]{0,4}) *[:/x] *([1-9][0-9]{0,4})", text)
    if not parts or not 1 / _WIDEST <= int(parts[1]) / int(parts[2]) <= _WIDEST:
        raise OptionError("It must be the picture's true width and height, such as 16:9 or 4:3.")
    return Fraction(int(parts[1]), int(parts[2]))


def _time_of_day(text: str, _: Path) -> datetime.time:
    if not (parts := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::00)?", text)):
        raise OptionError("It must be a time from 00:00 to 23:59.")
    return datetime.time(int(parts[1]), int(parts[2]))


def _name(name: str) -> str:
    if not name.isprintable() or not 0 < len(name.encode()) <= _LONGEST_NAME or "://" in name:
        raise OptionError(f"A name must be plain text of at most {_LONGEST_NAME} bytes, and no URL.")
    return name


def _listed(value: object) -> object:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


Name = Annotated[str, AfterValidator(_name)]
Classes = Annotated[list[str], BeforeValidator(_listed)]
Sides = Annotated[Size, from_text(_size)]
Point = tuple[float, float]
Polygon = Annotated[list[Point], AfterValidator(lambda points: list(Region(points, "It").points))]


# How a config writes the types of option that differ from Python's.
_WRITTEN_AS: dict[object, Any] = {
    NetworkSize: Sides,
    FrameSizes: Annotated[list[Sides], BeforeValidator(_listed)],
    SpecSource: File,
    ClassFilter: Classes,
    ClassThresholds: dict[str, float],
}
_model_keys: dict[str, Any] = {
    name: (_WRITTEN_AS.get(annotation, annotation) | None, None) for name, (annotation, _) in MODEL_OPTIONS.items()
}


class ModelConfig(create_model("ModelOptions", __base__=Section, **_model_keys)):  # type: ignore[misc]
    """A model's path, and a key for each of the model options. `foveate.load` checks their values."""

    main_key = "path"

    path: Annotated[Path | str, from_text(_model)]

    def keywords(self) -> dict[str, Any]:
        """Return the options that are set, for `foveate.load`."""
        return {name: value for name, value in vars(self).items() if name != "path" and value is not None}


class ZoneConfig(Section):
    points: Polygon
    classes: Classes | None = None


class LineConfig(Section):
    start: Point
    end: Point
    classes: Classes | None = None


class CameraDefaults(Section):
    """The keys that `defaults` may set for all cameras."""

    fps: PositiveFloat | None = None
    track: bool = False
    anchor: Anchor = "bottom"
    skip_still: bool = False
    refresh: PositiveFloat = REFRESH
    timeout: Annotated[float, Field(gt=0, le=600)] = TIMEOUT
    nvdec: bool = True
    aspect: Annotated[Fraction, from_text(_aspect)] | None = None
    ca_file: Annotated[Path, from_text(lambda text, folder: checked_ca_file(path_from(text, folder)))] | None = None
    verify: bool = True
    proxy: bool = False


class CameraConfig(CameraDefaults):
    main_key = "source"

    source: Annotated[Address, from_text(_source)]
    enabled: bool = True
    ignore: list[Polygon] = Field(default_factory=list)
    zones: dict[Name, ZoneConfig] = Field(default_factory=dict)
    lines: dict[Name, LineConfig] = Field(default_factory=dict)

    @property
    def counts(self) -> bool:
        return bool(self.zones or self.lines)

    @property
    def tracks(self) -> bool:
        return self.track or self.counts

    def counter(self) -> Counter:
        zones = [Zone(name, zone.points, zone.classes) for name, zone in self.zones.items()]
        lines = [Line(name, line.start, line.end, line.classes) for name, line in self.lines.items()]
        return Counter(zones, lines, self.anchor)

    @model_validator(mode="after")
    def _places_make_sense(self) -> "CameraConfig":
        self.counter()  # which checks the zones and lines
        return self


class Config(Section):
    """A whole config file."""

    version: Literal["1"] = "1"
    model: ModelConfig
    defaults: CameraDefaults = CameraDefaults()
    cameras: Annotated[dict[Name, CameraConfig], Field(min_length=1)]
    outputs: OutputsConfig = OutputsConfig()
    state: File = Field(default="state", validate_default=True)
    reset_at: Annotated[datetime.time, from_text(_time_of_day)] | None = None
    stall_after: PositiveFloat = 60

    @property
    def needs_state(self) -> bool:
        return bool(self.outputs.mqtt or self.outputs.webhook or any(camera.counts for camera in self.cameras.values()))

    @field_validator("cameras")
    @classmethod
    def _with_defaults(cls, cameras: dict[str, CameraConfig], info: ValidationInfo) -> dict[str, CameraConfig]:
        """Give each camera the defaults for the keys that it doesn't set itself."""
        defaults = dict(info.data.get("defaults", ()))
        return {
            name: changed(camera, **{key: defaults[key] for key in defaults.keys() - camera.model_fields_set})
            for name, camera in cameras.items()
        }
