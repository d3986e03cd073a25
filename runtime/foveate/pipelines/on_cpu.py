"""Opening a plan on a CPU: with which backend, with the trunk stated how, and with how many workers."""

import logging
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np

from foveate.arrays import Size
from foveate.backends import CpuTarget, require_precision
from foveate.backends.cores import cpu_name
from foveate.cache import Entry
from foveate.errors import FoveateError
from foveate.graph.cached import PLANS, tuned
from foveate.graph.plan import Plan
from foveate.pipelines.crew import Crew
from foveate.pipelines.host import HostPipeline

_LARGEST_CREW = 16  # one thread decodes for all of them, and each holds a frame
_MOST_THREADS_FOR_WINOGRAD = 2  # its transforms run on one
_TRIAL_FRAME, _TRIAL_RUNS, _TRIAL_SECONDS = (360, 640, 3), 15, 3
_WORTH_OPENVINO = 1.1  # it starts later and takes more memory, so it has to be clearly faster

log = logging.getLogger(__name__)


def open_on_cpu(plan: Plan, target: CpuTarget, size: Size, tune: bool) -> tuple[HostPipeline, CpuTarget, Crew | None]:
    """The target comes back with nothing left at "auto"."""
    require_precision(target.precision, plan.quantised)
    if target.precision == "auto":
        target = replace(target, precision="int8" if plan.quantised else "fp32")
    if target.backend == "auto":
        target = replace(target, backend=_faster_backend(plan, target, size))
    opened = _open if tune else HostPipeline
    crew = None
    if target.threads > 1 and plan.batch in (None, 1):
        workers = replace(target, threads=1, callers=min(target.threads, _LARGEST_CREW))
        crew = Crew(workers.callers, lambda: opened(plan, workers, size))
    return opened(plan, target, size), target, crew


def _open(plan: Plan, target: CpuTarget, size: Size) -> HostPipeline:
    winograd = target.backend == "onnxruntime" and target.threads <= _MOST_THREADS_FOR_WINOGRAD
    return HostPipeline(tuned(plan, size, winograd), target, size)


def _faster_backend(plan: Plan, target: CpuTarget, size: Size) -> str:
    """Which one wins depends on the CPU and the model, so they are timed, once."""
    installs = [found.origin for name in ("onnxruntime", "openvino") if (found := find_spec(name)) and found.origin]
    if len(installs) < 2 or plan.quantised:  # an INT8 model passed its accuracy check on ONNX Runtime
        return "onnxruntime"
    versions = [Path(origin).stat().st_mtime for origin in installs]  # without importing either
    entry = Entry(PLANS, plan.trunk_hash, repr((size, target.threads, cpu_name(), versions)))
    if not (verdict := entry.read()):
        entry.write(verdict := {"backend": _race(plan, target, size).encode()})
    return verdict["backend"].decode()


def _race(plan: Plan, target: CpuTarget, size: Size) -> str:
    frames = [np.zeros(_TRIAL_FRAME, np.uint8)]
    usual = _open(plan, replace(target, backend="onnxruntime"), size)
    try:
        rival = _open(plan, replace(target, backend="openvino"), size)
        rival.infer(frames)  # it compiles now
    except FoveateError as error:
        log.warning("Using ONNX Runtime. %s", error)
        return "onnxruntime"

    def seconds(pipeline: HostPipeline) -> float:
        start = time.perf_counter()
        pipeline.infer(frames)
        return time.perf_counter() - start

    ratios, end = list[float](), time.monotonic() + _TRIAL_SECONDS
    while len(ratios) < _TRIAL_RUNS and (len(ratios) < 3 or time.monotonic() < end):
        ratios.append(seconds(usual) / seconds(rival))
    log.info("OpenVINO runs this model at %.2fx the speed of ONNX Runtime here.", median(ratios))
    return "openvino" if median(ratios) > _WORTH_OPENVINO else "onnxruntime"
