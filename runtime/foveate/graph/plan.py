"""A specialised model as plain data: the graphs to run, and how their outputs fit together."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property

from foveate.arrays import Size, size_text
from foveate.errors import OptionError
from foveate.options import network_size
from foveate.spec import HeadLayout, ModelSpec, frozen

TRUNK = "trunk"  # the graph that sees the whole frame
IMAGES = "images"  # its input: (batch, height, width, 3) uint8 BGR, or with one grey channel
# The inputs and the output of a branch's graph:
WINDOWS = "windows"  # (N, height, width, channels) windows of its features, zero beyond the map's edge
INSIDE = "inside"  # (N, 1, height, width) flags of the cells that lie inside the map
VALUES = "values"  # channels-last


@dataclass(frozen=True)
class Branch:
    """A chain of convolutions that runs on windows of one of the trunk's outputs.

    Feature cells [a, b) give output cells [a * scale + halo, b * scale - halo).
    """

    features: str
    scale: int
    halo: int
    multiplies: int  # for each feature cell
    shrink: float  # how many cells narrower than the window the layers are, averaged by their cost


@dataclass(frozen=True)
class Plan:
    """A model file as it will run on a CPU."""

    spec: ModelSpec
    batch: int | None  # set where the file fixes it
    size: Size | None  # likewise
    graphs: dict[str, bytes] = field(default_factory=dict)  # the trunk, and one for each branch
    head: HeadLayout | None = None  # None if the graph runs whole
    branches: dict[str, Branch] = field(default_factory=dict)  # by the name of the map that each gives
    why_whole: str = ""  # why a graph that has heads could not be cut at them
    quantised: bool = False

    @cached_property
    def trunk_hash(self) -> bytes:
        return hashlib.sha256(self.graphs[TRUNK]).digest()

    def input_size(self, imgsz: int | Size | None) -> Size:
        """Return the size that pictures are fitted into, given what the caller asked for."""
        if self.size and imgsz is None:
            return self.size
        size = network_size(self.spec.imgsz if imgsz is None else imgsz, self.spec.stride)
        if self.size and size != self.size:
            raise OptionError(
                f"This file is fixed at {size_text(self.size)}, so it can't run at {size_text(size)}. Leave imgsz out, "
                "or export its checkpoint with `foveate export`, whose files take any size."
            )
        return size

    def to_json(self) -> str:
        """Return everything but the graphs as JSON."""
        return json.dumps({**asdict(self), "spec": self.spec.to_json(), "graphs": None})

    @classmethod
    def from_json(cls, text: str, graphs: dict[str, bytes]) -> "Plan":
        fields = frozen(json.loads(text))
        fields.update(
            spec=ModelSpec.from_json(fields["spec"]),
            graphs=graphs,
            head=fields["head"] and HeadLayout(**fields["head"]),
            branches={name: Branch(**branch) for name, branch in fields["branches"].items()},
        )
        return cls(**fields)
