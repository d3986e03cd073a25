"""Plans from the cache. Making one imports onnx, which a warm start does without."""

from foveate.cache import Entry, code_hash
from foveate.graph.plan import Plan

PLANS = "plans"
_INDEX = "plan.json"


def cached_plan(onnx_bytes: bytes) -> Plan:
    """Return the plan for an ONNX file, which is made and stored if the cache doesn't hold it."""
    entry = Entry(PLANS, onnx_bytes, code_hash())
    if members := entry.read():
        return Plan.from_json(members.pop(_INDEX).decode(), members)

    from foveate.graph.specialise import specialise

    plan = specialise(onnx_bytes)
    entry.write({_INDEX: plan.to_json().encode(), **plan.graphs})
    return plan
