"""From an ONNX file to an engine that has passed its check."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from foveate.agreement.report import Report
from foveate.arrays import Size
from foveate.backends import GpuTarget
from foveate.backends.choosing import cpu_target, require_precision
from foveate.backends.engine import Engine, Profile, Recipe, Shape
from foveate.engines import EngineSettings
from foveate.engines.check import check_engine
from foveate.engines.file import Header, Platform
from foveate.errors import DeviceError, ModelError, OptionError
from foveate.graph.cached import cached_plan
from foveate.graph.plan import Plan
from foveate.ops.preparing import fit_for, input_range
from foveate.pipelines.cuda.pipeline import CudaPipeline
from foveate.pipelines.host import HostPipeline
from foveate.sources.probes import check_pictures
from foveate.sources.reading import Source

DEFAULT_BATCH = 4
_CAMERA = 1080, 1920  # the frames to tune for, unless we are told
_HEARTBEAT = 20  # seconds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Built:
    """A new engine, with all that its file needs, and the report of its check."""

    header: Header
    plan: bytes
    engine: Engine
    report: Report


def build_checked(
    onnx_bytes: bytes, target: GpuTarget, settings: EngineSettings, pictures: Source | None = None
) -> Built:
    """Build an engine, and check it against the CPU.

    An explicit precision that fails its check is an error; "auto" steps down from FP16 to FP32.
    """
    plan = cached_plan(onnx_bytes)
    require_precision(target.precision, plan.quantised)
    next(check_pictures(pictures))  # a wrong path should not wait for the build
    built = _build(onnx_bytes, plan, target, settings, pictures, half=target.precision != "fp32")
    if built.report.failures and target.precision in ("auto", "int8"):
        what = "The INT8 engine, with its heads in FP16," if plan.quantised else "The FP16 engine"
        log.warning("%s failed its check, so foveate is using FP32.\n%s", what, built.report)
        del built  # its GPU memory
        built = _build(onnx_bytes, plan, target, settings, pictures, half=False)
    if built.report.failures:
        precision = built.header.precision
        fix = "Use the precision fp32." if precision == "fp16" else "Try another backend, or the CPU."
        raise ModelError(
            f"its {precision.upper()} engine disagrees with the CPU ({', '.join(built.report.failures)}). {fix}\n"
            f"{built.report}"
        )
    return built


def _build(
    onnx_bytes: bytes, plan: Plan, target: GpuTarget, settings: EngineSettings, pictures: Source | None, half: bool
) -> Built:
    from foveate.graph.for_gpu import for_gpu  # imports onnx, which a warm start does without

    graph = for_gpu(onnx_bytes, half)
    size = plan.input_size(settings.imgsz)
    recipe = Recipe(graph.precision, profiles(plan, size, settings), settings.workspace)
    with _announced(f"the {graph.precision.upper()} engine for {target.gpu.name} with {target.engines.version}"):
        compiled = target.engines.build(graph.content, recipe)
    engine = target.engines.open(compiled)
    if engine is None:
        raise DeviceError(f"{target.engines.version} can't load the engine that it has just built. Its log says why.")

    spec = replace(plan.spec, imgsz=size)
    pipeline = CudaPipeline(engine, spec, plan.head, size)
    reference = HostPipeline(plan, cpu_target(), size)
    # Each profile has kernels of its own, so each must see a picture.
    sizes = [(profile.usual.height, profile.usual.width) for profile in recipe.profiles[:-1]]
    report = check_engine(pipeline, reference, spec, graph.precision, check_pictures(pictures, sizes))
    header = Header(spec, plan.head, graph.precision, Platform.of(target))
    return Built(header, compiled, engine, report)


def profiles(plan: Plan, size: Size, settings: EngineSettings) -> tuple[Profile, ...]:
    """Return a profile of a single shape for each frame size, since those run fastest; then one for everything."""
    if plan.batch and settings.batch not in (None, plan.batch):
        raise OptionError(f"This file is fixed at a batch of {plan.batch}. Leave batch out.")
    fewest = plan.batch or 1
    most = plan.batch or settings.batch or DEFAULT_BATCH
    any_shape = plan.size is None
    inputs = [fit_for(plan.spec, frame, size, any_shape).network for frame in settings.frame_sizes or [_CAMERA]]
    exact = [Profile.only(Shape(fewest, *network)) for network in inputs] if settings.frame_sizes else []
    usual = Shape(most if exact else fewest, *inputs[0])
    smallest, largest = input_range(plan.spec, size) if any_shape else (size, size)
    general = Profile(Shape(fewest, *smallest), usual, Shape(most, *largest))
    return tuple(dict.fromkeys([*exact, general]))


@contextmanager
def _announced(what: str) -> Iterator[None]:
    """Log a build's progress as warnings, which show without any set-up: minutes of silence look like a crash."""
    start = time.monotonic()
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT):
            log.warning("Still building, after %.0f s.", time.monotonic() - start)

    log.warning("Building %s. This happens once, and can take several minutes.", what)
    threading.Thread(target=beat, name="foveate-build", daemon=True).start()
    try:
        yield
    finally:
        done.set()
    log.warning("Built in %.0f s. Checking it against the CPU.", time.monotonic() - start)
