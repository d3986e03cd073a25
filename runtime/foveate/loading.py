"""From a file or a server to a `Model`, and from an ONNX file to an engine file."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from foveate.arrays import Size
from foveate.backends import CpuTarget, GpuTarget
from foveate.backends.choosing import choose_target
from foveate.engines import Wishes, is_engine_file
from foveate.errors import ModelError, OptionError
from foveate.files import require_writable, save
from foveate.graph.cached import cached_plan
from foveate.graph.plan import Plan
from foveate.masking import is_address, masked, refuse_addresses
from foveate.model import Model
from foveate.on_cpu import open_on_cpu
from foveate.options import Options, Overrides, checked_bit_depth, one_of, positive_int
from foveate.scheduling import Scheduler
from foveate.sources.reading import Source
from foveate.spec import ModelSpec

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from foveate.agreement.report import Report

AnyPath = str | os.PathLike[str]

_MAX_FILE_BYTES = 2**31  # protobuf's own limit
_SMALLEST_TILE = 32  # anything less was meant as a number of tiles
_TILED_MAX_DET = 10_000  # the model's own limit suits one view, and a 4K frame has 33

log = logging.getLogger(__name__)


def load(
    path: AnyPath,
    *,
    device: str = "auto",
    precision: str = "auto",
    backend: str = "auto",
    imgsz: int | Size | None = None,
    resize: Literal["letterbox"] | None = None,
    threads: int | None = None,
    frame_size: Size | Sequence[Size] | None = None,
    batch: int | None = None,
    spec: ModelSpec | AnyPath | None = None,
    tile: int | None = None,
    bit_depth: int | None = None,
    **options: "Unpack[Overrides]",
) -> Model:
    """Load an ONNX or engine file made by foveate, Ultralytics, the YOLOv5 or v9 repository, or trtexec.

    Sizes are (height, width). The model is warmed up for each `frame_size`. On a GPU an ONNX file is built into an
    engine once, tuned for those sizes and for up to `batch` frames at a time. `spec`, or the ONNX file that holds it,
    describes an engine that has no header. `resize="letterbox"` shows a classifier the whole picture, and not a centre
    crop. `tile` finds small objects in large frames, by also running on overlapping squares of that many pixels.
    Options such as `conf`, `iou`, `classes` and `max_det` become the defaults of each call. So does `bit_depth`,
    which says how many bits a camera's uint16 pixels use.

    "triton://host:port/name" is a model that `foveate triton` put on a server, which settles how it runs.
    """
    wishes = Wishes.of(imgsz, frame_size, batch)
    remote = is_remote(path)
    refuse_addresses(spec=spec)
    if not remote:
        require_file(path)
    from_engine, depth = is_engine_file(path) and not remote, checked_bit_depth(bit_depth)
    if from_engine:
        require_engine_settings(path, backend, batch)
        backend = "tensorrt"
    if spec is not None and not from_engine:
        raise OptionError(f"spec is for engines that have no header, and {model_name(path)} is not an engine.")
    if tile is not None and positive_int("tile", tile) < _SMALLEST_TILE:
        raise OptionError(f"tile is a tile's side in pixels, from {_SMALLEST_TILE} up, not {tile}. Try 640.")
    if remote:
        from foveate.triton.address import Address  # most runs never need these
        from foveate.triton.client import Client
        from foveate.triton.pipeline import remote_scheduler

        _refuse_settled(device=device, precision=precision, backend=backend, threads=threads)
        _refuse_settled(imgsz=imgsz, resize=resize, batch=batch)
        client = Client(Address.parse(str(path)))
        defaults = client.defaults.updated(options, client.spec)
        model = Model(client.spec, remote_scheduler(client), client.target, defaults, client.target.tile)
    elif isinstance(target := choose_target(device, backend, precision, threads), CpuTarget):
        plan = read_plan(path)
        model = from_plan(replace(plan, spec=_resizing(plan.spec, resize)), target, imgsz, tune=True, **options)
    else:
        from foveate.engines.loading import from_engine_file, from_onnx  # these need cuda-bindings
        from foveate.pipelines.cuda.pipeline import CudaPipeline

        given = spec if spec is None or isinstance(spec, ModelSpec) else read_plan(spec).spec
        tuned = wishes if tile is None else replace(wishes, frame_sizes=(*wishes.frame_sizes, (tile, tile)))
        with reading_model(path) as content:
            loaded = (
                from_engine_file(content, target, imgsz, given) if from_engine else from_onnx(content, target, tuned)
            )
            spec = _resizing(loaded.spec, resize)
            pipeline = CudaPipeline(loaded.engine, spec, loaded.head, spec.imgsz)
        defaults = Options.of(spec).updated(options, spec)
        scheduler = Scheduler(pipeline, Scheduler.gpu_capacity())
        model = Model(spec, scheduler, replace(target, precision=loaded.precision), defaults)
    if tile is not None:
        model = _tiled(model, int(tile))
        if options.get("max_det") is None and model.options.max_det == model.spec.max_det:  # nor did a server set it
            model.options = replace(model.options, max_det=max(model.spec.max_det, _TILED_MAX_DET))
    model.bit_depth = depth
    log.info("Running %s on %s.", model_name(path), model.target)
    for size in wishes.frame_sizes:
        model.warmup(size)
    return model


def is_remote(path: AnyPath) -> bool:
    return os.fspath(path).lower().startswith("triton:/")  # a `Path` keeps only one of the slashes


def model_name(path: AnyPath) -> str:
    """The file's name, or the one that it has on its server."""
    return Path(os.fspath(path).partition("?")[0].rpartition("@")[2] if is_remote(path) else path).name


def require_engine_settings(path: AnyPath, backend: str, batch: int | None) -> None:
    if backend not in ("auto", "tensorrt") or batch:
        raise OptionError(f"{path} is a TensorRT engine, whose backend and batch are settled. Leave them out.")


def _refuse_settled(**settings: object) -> None:
    for name, value in settings.items():
        if value not in (None, "auto"):
            raise OptionError(f"A Triton server settles {name}. Leave it out, or give it to `foveate triton`.")


def _resizing(spec: ModelSpec, resize: Literal["letterbox"] | None) -> ModelSpec:
    if resize is None:
        return spec
    one_of("resize", resize, ("letterbox",))
    if spec.task != "classify":
        raise OptionError(f"resize applies to classifiers, and this is a {spec.task} model. Leave it out.")
    return replace(spec, preprocessing=replace(spec.preprocessing, resize=resize))


def _tiled(model: Model, tile: int) -> Model:
    from foveate.pipelines.tiled import TiledPipeline  # most runs never need it

    if model.spec.task == "classify":
        raise OptionError("tile applies to detectors, and this model is a classifier. Leave it out.")
    if model.tile:
        raise OptionError(f"{model.target.device} already runs on tiles of {model.tile}. Leave tile out.")
    scheduler = model.scheduler.wrapped(lambda pipeline: TiledPipeline(pipeline, tile))
    return Model(model.spec, scheduler, model.target, model.options, tile)


def build(
    path: AnyPath,
    output: AnyPath,
    *,
    device: str = "cuda",
    precision: str = "auto",
    imgsz: int | Size | None = None,
    frame_size: Size | Sequence[Size] | None = None,
    batch: int | None = None,
    workspace: int | None = None,
    check: Source | None = None,
) -> "Report":
    """Build a TensorRT engine for this GPU from an ONNX file. Nothing is written unless it agrees with the CPU.

    `workspace` limits TensorRT's scratch memory, in MiB. `check` adds your own pictures to the comparison.
    """
    refuse_addresses(output=output)
    if not is_engine_file(output):
        raise OptionError(f"The output must be an .engine file, not {output}.")
    require_file(path)
    wishes, target = Wishes.of(imgsz, frame_size, batch, workspace), choose_target(device, "tensorrt", precision)
    assert isinstance(target, GpuTarget)
    from foveate.engines.building import build_checked  # needs cuda-bindings
    from foveate.engines.file import pack

    require_writable(Path(output))
    with reading_model(path) as content:
        built = build_checked(content, target, wishes, check)
    save(Path(output), pack(built.header, built.plan))
    return built.report


def require_file(path: AnyPath) -> None:
    if is_remote(path):
        raise OptionError("This needs the model's own file, which a Triton server doesn't give out. Name the file.")
    if is_address(path):
        raise ModelError(f"Can't read the model {masked(path)}: it must be a file, and it comes before any camera.")


@contextmanager
def reading_model(path: AnyPath) -> Iterator[bytes]:
    """The file's content. Whatever is then wrong with it is reported under its name."""
    require_file(path)
    try:
        if Path(path).stat().st_size >= _MAX_FILE_BYTES:
            raise ModelError(f"Can't load {path}: it is over 2 GB, which no ONNX file can be.")
        content = Path(path).read_bytes()
    except OSError as error:
        raise ModelError(f"Can't read the model {path}: {error.strerror}.") from error
    try:
        yield content
    except ModelError as error:
        raise ModelError(f"Can't load {path}: {error}") from error


def read_plan(path: AnyPath) -> Plan:
    with reading_model(path) as content:
        return cached_plan(content)


def from_plan(
    plan: Plan, target: CpuTarget, imgsz: int | Size | None = None, tune: bool = False, **options: "Unpack[Overrides]"
) -> Model:
    """Without `tune` the plan's graphs run as they stand, and nothing is cached."""
    defaults, size = Options.of(plan.spec).updated(options, plan.spec), plan.input_size(imgsz)
    scheduler, target = open_on_cpu(plan, target, size, tune)
    return Model(replace(plan.spec, imgsz=size), scheduler, target, defaults)
