"""Opening a plan on a CPU: with which backend, with the trunk stated how, and with how many workers."""

from dataclasses import replace

from foveate.arrays import Size
from foveate.backends import CpuTarget
from foveate.backends.choosing import cpu_candidates
from foveate.cache import Entry, code_hash
from foveate.graph.cached import PLANS
from foveate.graph.plan import TRUNK, Plan
from foveate.pipelines.host import HostPipeline
from foveate.pipelines.trial import fastest
from foveate.scheduling import Scheduler


def open_on_cpu(plan: Plan, asked: CpuTarget, size: Size, tune: bool) -> tuple[Scheduler, CpuTarget]:
    """Open a plan, and return its scheduler and its target, in which nothing is left at "auto"."""
    candidates = cpu_candidates(asked, plan.quantised)
    target = candidates[0]
    if len(candidates) > 1:
        settings = repr((size, asked.threads))
        target = fastest(candidates, lambda candidate: _open_tuned(plan, candidate, size), plan.trunk_hash, settings)
    open_pipeline = _open_tuned if tune else HostPipeline
    pipeline = open_pipeline(plan, target, size)
    if target.threads == 1 or plan.batch not in (None, 1):
        return Scheduler(pipeline, cores=target.threads), target
    single = replace(target, threads=1, callers=Scheduler.cpu_capacity(target.threads))
    return Scheduler(pipeline, single.callers, lambda: open_pipeline(plan, single, size), target.threads), target


def _open_tuned(plan: Plan, target: CpuTarget, size: Size) -> HostPipeline:
    """Open a plan with its trunk rewritten for this backend and this size. The rewritten trunk is cached."""
    if plan.quantised:  # its Q/DQ nodes are placed for the layers as they stand
        return HostPipeline(plan, target, size)
    library = target.library
    winograd = target.threads <= library.most_threads_for_winograd
    entry = Entry(PLANS, plan.trunk_hash, code_hash(), repr((size, winograd, target.backend, library.prepared_for())))
    graphs = entry.read()
    if not graphs:
        from foveate.graph.tune import tune  # imports onnx, which a warm start does without

        graphs = {TRUNK: library.prepare(tune(plan.graphs[TRUNK], size, plan.batch or 1, winograd))}
        entry.write(graphs)
    return HostPipeline(replace(plan, graphs=plan.graphs | graphs), target, size)
