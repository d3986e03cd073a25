"""Engine files: a 4-byte little-endian length, that much JSON, and the plan. Ultralytics' are framed alike."""

import json
import platform
import zlib
from dataclasses import asdict, dataclass
from typing import Any

from foveate.backends import GpuTarget
from foveate.errors import ModelError
from foveate.spec import SPEC_KEY, HeadLayout, ModelSpec, frozen, require_small_metadata

VERSION = 1

_OWN_CRC = "header_crc32"  # the first files had none


@dataclass(frozen=True)
class Platform:
    """What a plan is tied to."""

    backend: str
    gpu: str
    architecture: str
    processors: int
    system: str

    @classmethod
    def of(cls, target: GpuTarget) -> "Platform":
        gpu = target.gpu
        system = f"{platform.system()} {platform.machine()}"
        return cls(target.engines.version, gpu.name, gpu.architecture, gpu.processors, system)

    def __str__(self) -> str:
        return f"{self.backend} on {self.gpu} ({self.architecture}, {self.processors} multiprocessors, {self.system})"


@dataclass(frozen=True)
class Header:
    """What our engine files say of their plan."""

    spec: ModelSpec
    head: HeadLayout | None  # None if the graph runs whole
    precision: str
    built_for: Platform


@dataclass(frozen=True)
class EngineFile:
    plan: bytes
    header: Header | None  # ours
    metadata: dict[str, Any]  # anyone else's; empty for a bare plan


def pack(header: Header, plan: bytes) -> bytes:
    """Return the content of an engine file."""
    fields = {**asdict(header), "spec": header.spec.to_json(), "version": VERSION, "crc32": zlib.crc32(plan)}
    text = json.dumps({SPEC_KEY: {**fields, _OWN_CRC: _crc_of(fields)}}).encode()
    require_small_metadata("header", len(text))
    return len(text).to_bytes(4, "little") + text + plan


def unpack(content: bytes) -> EngineFile:
    """Read an engine file of ours or of Ultralytics', or a bare plan."""
    end = 4 + int.from_bytes(content[:4], "little")
    if content[4:5] != b"{":
        return EngineFile(content, None, {})
    if end > len(content):
        raise ModelError("its header is damaged or cut short. Copy or build it again.")
    require_small_metadata("header", end - 4)
    try:
        metadata = json.loads(content[4:end])
        plan = content[end:]
        if SPEC_KEY not in metadata:
            return EngineFile(plan, None, metadata)
        fields = frozen(metadata[SPEC_KEY])
        if fields["version"] > VERSION:
            raise ModelError(f"its header has format {fields['version']}, and this foveate reads up to {VERSION}.")
        stated = fields.pop(_OWN_CRC, None)
        if fields["crc32"] != zlib.crc32(plan) or stated not in (None, _crc_of(fields)):
            raise ModelError("it is damaged or cut short. Copy or build it again.")
        head = None if fields["head"] is None else HeadLayout(**fields["head"])
        header = Header(ModelSpec.from_json(fields["spec"]), head, fields["precision"], Platform(**fields["built_for"]))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ModelError(f"its header is damaged ({error!r}). Copy or build it again.") from error
    return EngineFile(plan, header, {})


def _crc_of(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())
