"""Opening an engine: from an ONNX file, by way of the cache, or from an engine file."""

from dataclasses import replace

from foveate.arrays import Size
from foveate.backends import GpuTarget
from foveate.backends.engine import Engine
from foveate.cache import Entry, code_hash
from foveate.engines import EngineSettings
from foveate.engines.building import build_checked
from foveate.engines.file import Header, Platform, pack, unpack
from foveate.engines.foreign import foreign_spec
from foveate.errors import DeviceError, ModelError, OptionError
from foveate.options import network_size
from foveate.spec import ModelSpec

_REBUILD = "Rebuild it here, from the ONNX file: foveate build MODEL.onnx -o MODEL.engine"


def from_onnx(onnx_bytes: bytes, target: GpuTarget, settings: EngineSettings) -> tuple[Engine, Header]:
    """Open the cached engine for an ONNX file, or build it. Only an engine that passed its check is ever cached."""
    built_with = repr((target.precision, settings, Platform.of(target), target.gpu.cuda_version))
    entry = Entry("engines", onnx_bytes, built_with, code_hash())
    with entry.locked():
        if members := entry.read():
            file = unpack(members["engine"])
            if file.header and (engine := target.engines.open(file.plan)):
                return engine, file.header
        built = build_checked(onnx_bytes, target, settings)
        entry.write({"engine": pack(built.header, built.plan)})
    return built.engine, built.header


def from_engine_file(
    content: bytes, target: GpuTarget, imgsz: int | Size | None, spec: ModelSpec | None
) -> tuple[Engine, Header]:
    """Open an engine file. One with no header of ours is given one, from `spec` or from what it shows of itself."""
    file = unpack(content)
    here = Platform.of(target)
    if file.header:
        _require_suitable(file.header, here, target.precision)
    elif target.precision != "auto":
        raise OptionError("An engine's precision was settled when it was built. Leave the precision at auto.")
    engine = target.engines.open(file.plan)
    if engine is None:
        raise ModelError(f"it is damaged, or was built for another GPU or TensorRT version. Here is {here}. {_REBUILD}")
    with target.gpu.current():
        header = file.header or Header(foreign_spec(engine, file.metadata, spec), None, "precision as built", here)
    if imgsz is not None:
        header = replace(header, spec=replace(header.spec, imgsz=network_size(imgsz, header.spec.stride)))
    return engine, header


def _require_suitable(header: Header, here: Platform, precision: str) -> None:
    if header.built_for != here:
        raise ModelError(f"it was built for {header.built_for}, and here is {here}. {_REBUILD}")
    if precision not in ("auto", header.precision):
        raise DeviceError(f"This engine was built in {header.precision}, not {precision}. {_REBUILD}")
