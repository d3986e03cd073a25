"""What there is to know about a model file before it is specialised for any device."""

import math
from dataclasses import replace

from onnx import TensorProto

from foveate.arrays import Size
from foveate.errors import ModelError
from foveate.graph.describe import describe, main_outputs, stated_size
from foveate.graph.find_heads import Unrecognised, find_heads
from foveate.graph.network import Network
from foveate.graph.parse import parse
from foveate.graph.plan import Plan
from foveate.graph.probe import probe
from foveate.heads.maps import PREDICTIONS
from foveate.options import MAX_SIDE
from foveate.tasks import task_of


def survey(onnx_bytes: bytes, cut: bool = True) -> tuple[Network, Plan, dict[str, str]]:
    """Parse a file, work out its spec and, if `cut`, look for the raw heads at which its graph can be cut.

    Returns the graph, a plan that has no graphs yet, and the tensor for each output that we read, by our name for it.
    """
    model = parse(onnx_bytes)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    network = Network(model)
    batch, planes, fixed_size = input_dimensions(network)
    size = fixed_size or stated_size(metadata)
    if size and not all(0 < side <= MAX_SIDE for side in size):
        raise ModelError(f"its input size is out of range: foveate takes at most {MAX_SIDE} pixels a side.")
    values = probe(network.model(network.outputs), (batch or 1, planes, *(size or (256, 256))))
    outputs = main_outputs(metadata, {name: array.shape for name, array in values.items()})
    spec = describe(metadata, [values[name].shape for name in outputs], size, planes)

    plan = Plan(spec, batch, fixed_size)
    task = task_of(spec)
    tensors = dict(zip(task.outputs, outputs, strict=True))
    if not (cut and task.roles):
        return network, plan, tensors
    # Where the size is free, try an oblong one: a tail that was frozen at the traced size then shows.
    height, width = fixed_size or (math.ceil(side / spec.stride) * spec.stride for side in spec.imgsz)
    shape = batch or 1, planes, height, width if fixed_size else width + spec.stride
    try:
        head, maps = find_heads(network, spec, tensors[PREDICTIONS], shape)
    except Unrecognised as reason:
        return network, replace(plan, why_whole=str(reason)), tensors
    del tensors[PREDICTIONS]
    return network, replace(plan, head=head), maps | tensors


def input_dimensions(network: Network) -> tuple[int | None, int, Size | None]:
    """Return the input's batch, planes and size. The batch and the size are None unless the file fixes them."""
    types = [value.type.tensor_type for value in network.inputs]
    shapes = [[max(dimension.dim_value, 0) or None for dimension in kind.shape.dim] for kind in types]
    match shapes:
        case [[batch, 1 | 3 | None as planes, height, width]] if types[0].elem_type == TensorProto.FLOAT:
            if height and width:
                return batch, planes or 3, (height, width)
            if not height and not width:
                return batch, planes or 3, None
    raise ModelError(f"foveate needs one float input of shape (batch, 3 or 1, height, width), and it takes {shapes}.")
