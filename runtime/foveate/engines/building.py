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
from foveate.engines import Wishes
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
    header: Header
    plan: bytes
    engine: Engine
    report: Report


def build_checked(onnx_bytes: bytes, target: GpuTarget, wishes: Wishes, pictures: Source | None = None) -> Built:
    """An explicit precision that fails its check is an error; "auto" steps down from FP16 to FP32."""
    plan = cached_plan(onnx_bytes)
    require_precision(target.precision, plan.quantised)
    next(check_pictures(pictures))  # a wrong path should not wait for the build
    built = _build(onnx_bytes, plan, target, wishes, pictures, half=target.precision != "fp32")
    if built.report.failures and target.precision in ("auto", "int8"):
        what = "The INT8 engine, with its heads in FP16," if plan.quantised else "The FP16 engine"
        log.warning("%s failed its check, so foveate is using FP32.\n%s", what, built.report)
        del built  # its GPU memory
        built = _build(onnx_bytes, plan, target, wishes, pictures, half=False)
    if built.report.failures:
        precision = built.header.precision
        fix = "Use the precision fp32." if precision == "fp16" else "Try another backend, or the CPU."
        raise ModelError(
            f"its {precision.upper()} engine disagrees with the CPU ({', '.join(built.report.failures)}). {fix}\n"
            f"{built.report}"
        )
    return built


def _build(
    onnx_bytes: bytes, plan: Plan, target: GpuTarget, wishes: Wishes, pictures: Source | None, half: bool
) -> Built:
    from foveate.graph.for_gpu import for_gpu  # imports onnx, which a warm start does without

    graph, size = for_gpu(onnx_bytes, half), plan.input_size(wishes.imgsz)
    recipe = Recipe(graph.precision, profiles(plan, size, wishes), wishes.workspace)
    with _announced(f"the {graph.precision.upper()} engine for {target.gpu.name} with {target.engines.version}"):
        compiled = target.engines.build(graph.content, recipe)
    engine = target.engines.open(compiled)
    if engine is None:
        raise DeviceError(f"{target.engines.version} can't load the engine that it has just built. Its log says why.")

    spec = replace(plan.spec, imgsz=size)
    pipeline, reference = CudaPipeline(engine, spec, plan.head, size), HostPipeline(plan, cpu_target(), size)
    # Each profile has kernels of its own, so each must see a picture.
    sizes = [(profile.usual.height, profile.usual.width) for profile in recipe.profiles[:-1]]
    report = check_engine(pipeline, reference, spec, graph.precision, check_pictures(pictures, sizes))
    header = Header(spec, plan.head, graph.precision, Platform.of(target))
    return Built(header, compiled, engine, report)


def profiles(plan: Plan, size: Size, wishes: Wishes) -> tuple[Profile, ...]:
    """A profile of a single shape for each of the frame sizes, since those run fastest; then one for everything."""
    if plan.batch and wishes.batch not in (None, plan.batch):
        raise OptionError(f"This file is fixed at a batch of {plan.batch}. Leave batch out.")
    fewest, most = plan.batch or 1, plan.batch or wishes.batch or DEFAULT_BATCH
    any_shape = plan.size is None
    camera, *sizes = (fit_for(plan.spec, frame, size, any_shape).network for frame in (_CAMERA, *wishes.frame_sizes))
    exact = [Profile(*[Shape(fewest, *network)] * 3) for network in sizes]
    usual = Shape(most, *sizes[0]) if sizes else Shape(fewest, *camera)
    smallest, largest = input_range(plan.spec, size) if any_shape else (size, size)
    general = Profile(Shape(fewest, *smallest), usual, Shape(most, *largest))
    return tuple(dict.fromkeys([*exact, general]))


@contextmanager
def _announced(what: str) -> Iterator[None]:
    """As warnings, which show even where logging is not set up: minutes of silence look like a crash."""
    start, done = time.monotonic(), threading.Event()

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
