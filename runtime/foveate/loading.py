"""From a file or a server to a `Model`, and from an ONNX file to an engine file."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from foveate.backends import CpuTarget, GpuTarget
from foveate.backends.choosing import choose_target
from foveate.engines import ENGINE_FILE_BACKEND, EngineSettings, is_engine_file
from foveate.errors import ModelError, OptionError
from foveate.files import require_writable, save
from foveate.graph.cached import cached_plan
from foveate.graph.plan import Plan
from foveate.load_options import (
    LOAD_OPTIONS,
    FrameSizes,
    LoadOptions,
    NetworkSize,
    checked_batch,
    checked_load_options,
    listed_sizes,
)
from foveate.masking import is_address, masked, refuse_addresses
from foveate.model import Model
from foveate.on_cpu import open_on_cpu
from foveate.options import Options, overrides_in, positive_int
from foveate.scheduling import Scheduler
from foveate.sources.reading import Source
from foveate.spec import ModelSpec
from foveate.tasks import task_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from foveate.agreement.report import Report

AnyPath = str | os.PathLike[str]

_MAX_FILE_BYTES = 2**31  # protobuf's own limit
_TILED_MAX_DET = 10_000  # the model's own limit suits one view, and a 4K frame has 33

log = logging.getLogger(__name__)


def load(path: AnyPath, **options: "Unpack[LoadOptions]") -> Model:
    """Load an ONNX or engine file made by foveate, Ultralytics, the YOLOv5 or v9 repository, or trtexec.

    "triton://host:port/name" is a model that `foveate triton` put on a server, which settles how it runs.

    `LoadOptions` has each option's type. Sizes are (height, width).

    - `device`, `backend` and `precision` are "auto" unless given, and `threads` is all the cores.
    - `imgsz` is the network's size. `resize="letterbox"` shows a classifier the whole picture, and not a centre crop.
    - The model is warmed up for each `frame_size`. On a GPU an ONNX file is built into an engine once, tuned for those
      sizes and for up to `batch` frames at a time.
    - `spec`, or the ONNX file that holds it, describes an engine that has no header.
    - `tile` finds small objects in large frames, by also running on overlapping squares of that many pixels.
    - `conf`, `iou`, `classes`, `max_det` and the other options of a call become its defaults. So does `bit_depth`,
      which says how many bits a camera's uint16 pixels use.
    """
    options = checked_load_options(options)
    refuse_addresses(spec=options["spec"])
    model = _open_remote(path, options) if is_remote(path) else _open_file(path, options)
    if options["tile"]:
        model = _tiled(model, options["tile"], options)
    log.info("Running %s on %s.", model_name(path), model.target)
    for size in listed_sizes(options["frame_size"]):
        model.warmup(size)
    return model


def _open_remote(path: AnyPath, options: LoadOptions) -> Model:
    from foveate.triton.address import TritonAddress  # most runs never need these
    from foveate.triton.client import Client
    from foveate.triton.pipeline import remote_scheduler

    for name, (_, option) in LOAD_OPTIONS.items():
        if option.settled_by_server and options.get(name) != option.default:
            raise OptionError(f"A Triton server settles {name}. Leave it out, or give it to `foveate triton`.")
    client = Client(TritonAddress.parse(str(path)))
    defaults = client.defaults.updated(overrides_in(options), client.spec)
    scheduler = remote_scheduler(client)
    return Model(client.spec, scheduler, client.target, defaults, client.target.tile, options["bit_depth"])


def _open_file(path: AnyPath, options: LoadOptions) -> Model:
    require_file(path)
    backend = options["backend"]
    if is_engine_file(path):
        require_engine_settings(path, backend, options["batch"])
        backend = ENGINE_FILE_BACKEND
    elif options["spec"] is not None:
        raise OptionError(f"spec is for engines that have no header, and {model_name(path)} is not an engine.")
    target = choose_target(options["device"], backend, options["precision"], options["threads"])
    if isinstance(target, GpuTarget):
        return _open_on_gpu(path, target, options)
    return _open_on_cpu(read_plan(path), target, options, tune=True)


def from_plan(plan: Plan, target: CpuTarget, imgsz: NetworkSize = None, **options: Any) -> Model:
    """Open a plan on the CPU, with its graphs as they stand and with any of `load`'s options. Nothing is cached."""
    return _open_on_cpu(plan, target, checked_load_options({"imgsz": imgsz, **options}), tune=False)


def _open_on_cpu(plan: Plan, target: CpuTarget, options: LoadOptions, tune: bool) -> Model:
    plan = replace(plan, spec=_with_resize(plan.spec, options["resize"]))
    defaults = Options.of(plan.spec).updated(overrides_in(options), plan.spec)
    size = plan.input_size(options["imgsz"])
    scheduler, target = open_on_cpu(plan, target, size, tune)
    return Model(replace(plan.spec, imgsz=size), scheduler, target, defaults, bit_depth=options["bit_depth"])


def _open_on_gpu(path: AnyPath, target: GpuTarget, options: LoadOptions) -> Model:
    from foveate.engines.loading import from_engine_file, from_onnx  # these need cuda-bindings
    from foveate.pipelines.cuda.pipeline import CudaPipeline

    given_spec = options["spec"]
    if given_spec is not None and not isinstance(given_spec, ModelSpec):
        given_spec = read_plan(given_spec).spec
    frame_sizes = listed_sizes(options["frame_size"])
    if tile := options["tile"]:
        frame_sizes += ((tile, tile),)
    with reading_model(path) as content:
        if is_engine_file(path):
            engine, header = from_engine_file(content, target, options["imgsz"], given_spec)
        else:
            engine, header = from_onnx(content, target, EngineSettings(options["imgsz"], frame_sizes, options["batch"]))
        spec = _with_resize(header.spec, options["resize"])
        pipeline = CudaPipeline(engine, spec, header.head, spec.imgsz)
    defaults = Options.of(spec).updated(overrides_in(options), spec)
    scheduler = Scheduler(pipeline, Scheduler.gpu_capacity())
    target = replace(target, precision=header.precision)
    return Model(spec, scheduler, target, defaults, bit_depth=options["bit_depth"])


def _with_resize(spec: ModelSpec, resize: Literal["letterbox"] | None) -> ModelSpec:
    if resize is None:
        return spec
    task = task_of(spec)
    if task.finds_objects or resize not in task.resizes:
        raise OptionError(f"resize applies to classifiers, and this model is a {task.noun}. Leave it out.")
    return replace(spec, preprocessing=replace(spec.preprocessing, resize=resize))


def _tiled(model: Model, tile: int, options: LoadOptions) -> Model:
    """Return a model that also runs on tiles of each frame."""
    from foveate.pipelines.tiled import TiledPipeline  # most runs never need it

    if not model.spec.finds_objects:
        raise OptionError(f"tile applies to detectors, and this model is a {task_of(model.spec).noun}. Leave it out.")
    if model.tile:
        raise OptionError(f"{model.target.device} already runs on tiles of {model.tile}. Leave tile out.")
    defaults = model.options
    if options["max_det"] is None and defaults.max_det == model.spec.max_det:  # nor did a server set it
        defaults = replace(defaults, max_det=max(defaults.max_det, _TILED_MAX_DET))
    scheduler = model.scheduler.wrapped(lambda pipeline: TiledPipeline(pipeline, tile))
    return Model(model.spec, scheduler, model.target, defaults, tile, model.bit_depth)


def is_remote(path: AnyPath) -> bool:
    return os.fspath(path).lower().startswith("triton:/")  # a `Path` keeps only one of the slashes


def model_name(path: AnyPath) -> str:
    """Return the file's name, or the one that it has on its server."""
    return Path(os.fspath(path).partition("?")[0].rpartition("@")[2] if is_remote(path) else path).name


def require_engine_settings(path: AnyPath, backend: str, batch: int | None) -> None:
    """Refuse the options that an engine file has already settled."""
    if backend not in ("auto", ENGINE_FILE_BACKEND) or batch:
        raise OptionError(f"{path} is a TensorRT engine, whose backend and batch are settled. Leave them out.")


def build(
    path: AnyPath,
    output: AnyPath,
    *,
    device: str = "cuda",
    precision: str = "auto",
    imgsz: NetworkSize = None,
    frame_size: FrameSizes = None,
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
    settings = EngineSettings(
        imgsz,
        listed_sizes(frame_size),
        batch=None if batch is None else checked_batch("batch", batch),
        workspace=None if workspace is None else positive_int("workspace", workspace) << 20,
    )
    target = choose_target(device, ENGINE_FILE_BACKEND, precision)
    assert isinstance(target, GpuTarget)
    from foveate.engines.building import build_checked  # needs cuda-bindings
    from foveate.engines.file import pack

    require_writable(Path(output))
    with reading_model(path) as content:
        built = build_checked(content, target, settings, check)
    save(Path(output), pack(built.header, built.plan))
    return built.report


def require_file(path: AnyPath) -> None:
    """Refuse an address in place of a model's file, without showing its password."""
    if is_remote(path):
        raise OptionError("This needs the model's own file, which a Triton server doesn't give out. Name the file.")
    if is_address(path):
        raise ModelError(f"Can't read the model {masked(path)}: it must be a file, and it comes before any camera.")


@contextmanager
def reading_model(path: AnyPath) -> Iterator[bytes]:
    """Yield a model file's content. A ModelError inside the block is reported under the file's name."""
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
    """Return an ONNX file's plan, from the cache if it is there."""
    with reading_model(path) as content:
        return cached_plan(content)
