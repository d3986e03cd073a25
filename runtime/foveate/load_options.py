"""The options of `foveate.load`, each declared once. `foveate.options` says who reads the declarations."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, cast

from foveate.arrays import Size
from foveate.backends.choosing import checked_device
from foveate.backends.table import PRECISIONS, backend_choices
from foveate.errors import OptionError
from foveate.options import (
    OVERRIDES,
    Option,
    Overrides,
    checked_bit_depth,
    checked_size,
    declared,
    positive_int,
    require_known,
)
from foveate.spec import ModelSpec

MAX_BATCH = 256
_SMALLEST_TILE = 32  # anything less was meant as a number of tiles

NetworkSize = int | Size | None
FrameSizes = Size | Sequence[Size] | None
SpecSource = ModelSpec | str | os.PathLike[str] | None


def listed_sizes(frame_size: FrameSizes) -> tuple[Size, ...]:
    """Check one (height, width) or several, and return them as a tuple."""
    if frame_size is None:
        return ()
    if isinstance(frame_size, Sequence) and all(isinstance(size, tuple | list) for size in frame_size):
        return tuple(map(checked_size, frame_size))
    return (checked_size(frame_size),)


def checked_batch(name: str, value: object) -> int:
    batch = positive_int(name, value)
    if batch > MAX_BATCH:
        raise OptionError(f"batch can be at most {MAX_BATCH}, not {batch}. Longer lists run in several batches.")
    return batch


def _checked_tile(name: str, value: object) -> int:
    tile = positive_int(name, value)
    if tile < _SMALLEST_TILE:
        raise OptionError(f"tile is a tile's side in pixels, from {_SMALLEST_TILE} up, not {tile}. Try 640.")
    return tile


class LoadOptions(Overrides, total=False):
    """The keywords of `foveate.load`. Those that it inherits, and `bit_depth`, become the defaults of each call."""

    resize: Annotated[
        Literal["letterbox"] | None,
        Option(
            "Show a classifier the whole picture, uncropped.", choices=lambda: ["letterbox"], settled_by_server=True
        ),
    ]
    # Only the model can check imgsz, against its stride.
    imgsz: Annotated[
        NetworkSize, Option("Network size.", default_help="the model's", metavar="N|WxH", settled_by_server=True)
    ]
    tile: Annotated[
        int | None, Option("Find small objects: also run on tiles of N by N pixels.", _checked_tile, metavar="N")
    ]
    device: Annotated[
        str,
        Option(
            "auto, cpu, cuda or cuda:N.", checked_device, default="auto", default_help="auto", settled_by_server=True
        ),
    ]
    precision: Annotated[
        str, Option("auto: FP32, or FP16 on a GPU.", choices=lambda: PRECISIONS, default="auto", settled_by_server=True)
    ]
    frame_size: Annotated[
        FrameSizes,
        Option("Tune for such frames; may be repeated.", lambda _, value: listed_sizes(value), metavar="WxH"),
    ]
    batch: Annotated[
        int | None,
        Option("The most frames that a GPU runs at once.", checked_batch, default_help="4", settled_by_server=True),
    ]
    backend: Annotated[
        str, Option("auto: the fastest installed.", choices=backend_choices, default="auto", settled_by_server=True)
    ]
    spec: Annotated[
        SpecSource,
        Option(
            "For an engine with no header: the file that it was built from.",
            metavar="MODEL.onnx",
            settled_by_server=True,
        ),
    ]
    threads: Annotated[
        int | None,
        Option(
            "CPU threads.", positive_int, default_help="the cores that this process may use", settled_by_server=True
        ),
    ]
    bit_depth: Annotated[
        int | None,
        Option(
            "The bits in use in a camera's 16-bit images: 9 to 16.",
            lambda _, value: checked_bit_depth(value),
            metavar="N",
        ),
    ]


LOAD_OPTIONS = declared(LoadOptions)
# What every command that runs a model takes, and a config's model section. Video has no use for `bit_depth`.
MODEL_OPTIONS = {name: declaration for name, declaration in LOAD_OPTIONS.items() if name != "bit_depth"}


def checked_load_options(given: Mapping[str, Any]) -> LoadOptions:
    """Return every option's checked value, or its default. The `Overrides` stay as given, for the model to check."""
    options = {name: option.default for name, (_, option) in LOAD_OPTIONS.items()}
    for name, value in given.items():
        require_known(name, LOAD_OPTIONS)
        _, option = LOAD_OPTIONS[name]
        if value is not None:
            options[name] = value if name in OVERRIDES else option.checked(name, value)
    return cast(LoadOptions, options)
