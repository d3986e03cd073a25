"""Plans from the cache. Making one imports onnx, which a warm start does without."""

from dataclasses import replace
from pathlib import Path

from foveate.arrays import Size
from foveate.cache import Entry, code_in
from foveate.graph.plan import TRUNK, Plan

PLANS = "plans"
_INDEX = "plan.json"


def graph_code() -> bytes:
    return code_in(Path(__file__).parent)


def cached_plan(onnx_bytes: bytes) -> Plan:
    entry = Entry(PLANS, onnx_bytes, graph_code())
    if members := entry.read():
        return Plan.from_json(members.pop(_INDEX).decode(), members)

    from foveate.graph.specialise import specialise

    plan = specialise(onnx_bytes)
    entry.write({_INDEX: plan.to_json().encode(), **plan.graphs})
    return plan


def tuned(plan: Plan, size: Size, winograd: bool) -> Plan:
    if plan.quantised:  # its Q/DQ nodes are placed for the layers as they stand
        return plan
    entry = Entry(PLANS, plan.trunk_hash, repr((size, winograd)), graph_code())
    if not (graphs := entry.read()):
        from foveate.graph.tune import tune

        entry.write(graphs := {TRUNK: tune(plan.graphs[TRUNK], size, plan.batch or 1, winograd)})
    return replace(plan, graphs=plan.graphs | graphs)
