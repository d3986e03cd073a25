"""From an ordinary ONNX file to a plan: a trunk that takes bytes, and branches that run only where they are needed."""

from dataclasses import replace

from foveate.graph.bytes_in import take_bytes
from foveate.graph.chains import read_chain
from foveate.graph.integers import is_quantised, tune_integers
from foveate.graph.network import Network
from foveate.graph.plan import TRUNK, Branch, Plan
from foveate.graph.survey import survey
from foveate.graph.windowed import windowed
from foveate.heads.maps import PREDICTIONS, SCORES


def specialise(onnx_bytes: bytes, cut: bool = True) -> Plan:
    """Return the plan for a model file.

    With `cut=False` the graph runs whole, as it was exported. That is the reference which the tuned path must equal.
    """
    network, plan, tensors = survey(onnx_bytes, cut)
    take_bytes(network, plan.spec.preprocessing, plan.batch, plan.size)
    tensors, branches, graphs = _split_off_branches(network, tensors) if plan.head else (tensors, {}, {})
    tune_integers(network)
    for name, tensor in tensors.items():
        if name == PREDICTIONS:
            network.add("Identity", [tensor], name)
        else:
            network.add("Transpose", [tensor], name, perm=[0, 2, 3, 1])
    graphs[TRUNK] = network.model(list(tensors)).SerializeToString()
    return replace(plan, graphs=graphs, branches=branches, quantised=is_quantised(network))


def _split_off_branches(
    network: Network, maps: dict[str, str]
) -> tuple[dict[str, str], dict[str, Branch], dict[str, bytes]]:
    """Return the maps that the trunk must still give, the branches that can run on windows, and their graphs."""
    branches: dict[str, Branch] = {}
    graphs: dict[str, bytes] = {}
    shared = network.ancestors(tensor for name, tensor in maps.items() if name.startswith(SCORES))
    features: dict[str, str] = {}  # our name for each tensor that a branch starts from
    for name, tensor in maps.items():
        start, chain = read_chain(network, tensor, shared)
        if chain:
            branches[name], model = windowed(features.setdefault(start, f"features{len(features)}"), chain)
            graphs[name] = model.SerializeToString()
    dense = {name: tensor for name, tensor in maps.items() if name not in branches}
    return dense | {name: tensor for tensor, name in features.items()}, branches, graphs
