"""Opening a plan on a CPU: with which backend, with the trunk stated how, and with how many workers."""

import os
from dataclasses import replace

from foveate.arrays import Size
from foveate.backends import CpuTarget
from foveate.backends.choosing import require_precision
from foveate.backends.openvino import lost_to_a_fork, warn_of_fork
from foveate.cache import Entry, code_hash
from foveate.errors import OptionError
from foveate.graph.cached import PLANS
from foveate.graph.plan import TRUNK, Plan
from foveate.pipelines.host import HostPipeline
from foveate.pipelines.trial import USUAL, faster_backend
from foveate.scheduling import Scheduler

_MOST_THREADS_FOR_WINOGRAD = 2  # its transforms run on one


def open_on_cpu(plan: Plan, asked: CpuTarget, size: Size, tune: bool) -> tuple[Scheduler, CpuTarget]:
    """Open a plan, and return its scheduler and its target, in which nothing is left at "auto"."""
    target = _settled(plan, asked, size)
    open_pipeline = _open_tuned if tune else HostPipeline
    pipeline = open_pipeline(plan, target, size)
    if target.threads == 1 or plan.batch not in (None, 1):
        return Scheduler(pipeline, cores=target.threads), target
    single = replace(target, threads=1, callers=Scheduler.cpu_capacity(target.threads))
    return Scheduler(pipeline, single.callers, lambda: open_pipeline(plan, single, size), target.threads), target


def _settled(plan: Plan, asked: CpuTarget, size: Size) -> CpuTarget:
    require_precision(asked.precision, plan.quantised)
    if plan.quantised:
        if asked.backend not in ("auto", USUAL):  # without VNNI, OpenVINO's sums of 8-bit weights overflow
            raise OptionError("An INT8 model runs on ONNX Runtime, where its accuracy was checked. Leave the backend.")
        return replace(asked, backend=USUAL, precision="int8")
    if asked.backend != USUAL and lost_to_a_fork():
        warn_of_fork(os.getpid())
        return replace(asked, backend=USUAL, precision="fp32")
    target = replace(asked, precision="fp32") if asked.precision == "auto" else asked
    if target.backend != "auto":
        return target

    def open_with(backend: str) -> HostPipeline:
        return _open_tuned(plan, replace(target, backend=backend), size)

    return replace(target, backend=faster_backend(open_with, plan.trunk_hash, repr((size, target.threads))))


def _open_tuned(plan: Plan, target: CpuTarget, size: Size) -> HostPipeline:
    if plan.quantised:  # its Q/DQ nodes are placed for the layers as they stand
        return HostPipeline(plan, target, size)
    from foveate.backends.onnxruntime import (  # `import foveate` must first turn off its telemetry
        prepared,
        prepared_for,
    )

    usual = target.backend == USUAL
    winograd = usual and target.threads <= _MOST_THREADS_FOR_WINOGRAD
    entry = Entry(PLANS, plan.trunk_hash, code_hash(), repr((size, winograd, usual and prepared_for())))
    if not (graphs := entry.read()):
        from foveate.graph.tune import tune

        trunk = tune(plan.graphs[TRUNK], size, plan.batch or 1, winograd)
        entry.write(graphs := {TRUNK: prepared(trunk) if usual else trunk})
    return HostPipeline(replace(plan, graphs=plan.graphs | graphs), target, size)
