"""All that the kernels are told about one picture, and all that they report.

A kernel's only argument is the address of an array of `Job`, which is uploaded before each run. So pictures, sizes,
thresholds and buffers can all change under a recorded graph. The C declarations are made from these classes.
"""

from ctypes import Array, Structure, c_float, c_int32, c_int64, c_uint64
from enum import IntEnum
from typing import Any

THREADS = 256  # in every kernel's blocks
MAX_LEVELS = 24
# A picture with more of either is finished in numpy.
MAX_CANDIDATES = 8192
MAX_DETECTIONS = 1024


class BoxForm(IntEnum):
    DISTANCES = 0  # raw: from the cell's centre to the four edges, in strides, each as `dfl_bins` logits
    ANCHORED = 1  # raw: YOLOv5's logits of offset and scale
    CENTRES = 2  # decoded: centre and size
    CORNERS = 3  # decoded: xyxy, with one score and a class id in place of a score for each class


def _pointer(target: str) -> type[c_uint64]:
    """Return a type for a GPU address, whose name is its C type."""
    return type(f"{target}*", (c_uint64,), {})


class Map(Structure):
    """Part of one of the network's outputs. The strides count values, not bytes."""

    _fields_ = (
        ("values", _pointer("const void")),
        ("cell_stride", c_int32),
        ("channel_stride", c_int32),
        ("half", c_int32),
    )


class Level(Structure):
    """The cells of one stride and anchor. A decoded output is a single level."""

    _fields_ = (
        ("scores", Map),  # any objectness is in channel -1
        ("boxes", Map),
        ("coefficients", Map),
        ("first_cell", c_int32),
        ("columns", c_int32),
        ("stride", c_float),
        ("anchor", c_float * 2),
    )


class Axis(Structure):
    """How the picture lies along x or y: in the source, in the network's input, and on the prototype grid."""

    _fields_ = (
        ("source", c_int32),  # pixels
        ("source_stride", c_int32),  # bytes
        ("scaled", c_int32),
        ("offset", c_int32),  # the padding before it; negative for a crop
        ("network", c_int32),
        ("gain", c_float),
        ("grid", c_int32),
        ("grid_step", c_float),  # these four are as in `ops.prototypes.Sampling`
        ("grid_origin", c_float),
        ("grid_low", c_float),
        ("grid_high", c_float),
    )


class Candidate(Structure):
    """A box that passed its threshold, before NMS."""

    _fields_ = (("box", c_float * 4), ("score", c_float), ("class_id", c_int32), ("cell", c_int32))


class Detection(Structure):
    """An object that survived NMS."""

    _fields_ = (
        ("box", c_float * 4),  # in source pixels
        ("score", c_float),
        ("class_id", c_int32),
        ("origin", c_int32 * 2),  # of its bitmap
        ("extent", c_int32 * 2),
        ("mask_start", c_int64),
        ("has_pixels", c_int32),
    )


class Findings(Structure):
    """All that the kernels report of one picture, except its masks' pixels."""

    _fields_ = (
        ("count", c_int32),
        ("overflowed", c_int32),
        ("not_finite", c_int32),
        ("mask_bytes", c_int64),  # no mask is drawn if this is above the job's `mask_capacity`
        ("detections", Detection * MAX_DETECTIONS),
    )


class Job(Structure):
    """All that the kernels are told about one picture."""

    _fields_ = (
        # The picture, and the network's input
        ("pixels", _pointer("const unsigned char")),
        ("channel_stride", c_int64),  # from blue to green; 0 for a grey picture
        ("x", Axis),
        ("y", Axis),
        ("bicubic", c_int32),
        ("rgb", c_int32),
        ("grey", c_int32),  # whether each source pixel is turned grey as it is read
        ("half_planes", c_int32),
        ("planes", _pointer("void")),
        ("normalised", _pointer("const void")),  # (3, 256): what each plane holds for each grey level
        # The network's outputs
        ("levels", Level * MAX_LEVELS),
        ("level_count", c_int32),
        ("cells", c_int32),
        ("classes", c_int32),
        ("masks", c_int32),
        ("box_form", c_int32),
        ("dfl_bins", c_int32),
        ("objectness", c_int32),
        ("suppress", c_int32),
        ("prototypes", Map),
        # The options
        ("conf", c_float),  # the lowest of the thresholds
        ("iou", c_float),
        ("max_det", c_int32),
        ("max_nms", c_int32),
        ("every_class", c_int32),
        ("agnostic", c_int32),
        ("thresholds", _pointer("const float")),  # by class
        # Working memory. The two counters are uploaded as zeros.
        ("candidate_count", c_int32),
        ("not_finite", c_int32),
        ("keys", _pointer("unsigned long long")),
        ("candidates", _pointer("Candidate")),
        ("weights", _pointer("float")),  # (detections, masks)
        ("findings", _pointer("Findings")),
        ("bitmaps", _pointer("unsigned char")),
        ("mask_capacity", c_int64),
    )


_C_NAMES: dict[Any, str] = {c_float: "float", c_int32: "int", c_int64: "long long"}


def declarations() -> str:
    """Return the limits and structures of this file as C++ declarations."""
    limits = {"THREADS": THREADS, "MAX_CANDIDATES": MAX_CANDIDATES, "MAX_DETECTIONS": MAX_DETECTIONS}
    lines = [f"constexpr int {name} = {int(value)};" for name, value in {**limits, **BoxForm.__members__}.items()]
    for struct in (Map, Level, Axis, Candidate, Detection, Findings, Job):
        lines.append(f"struct {struct.__name__} {{ {' '.join(_member(*field) for field in struct._fields_)} }};")
    return "\n".join(lines)


def _member(name: str, kind: Any) -> str:
    if issubclass(kind, Array):
        return _member(f"{name}[{kind._length_}]", kind._type_)
    return f"{_C_NAMES.get(kind, kind.__name__)} {name};"
