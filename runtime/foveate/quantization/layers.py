"""The convolutions that may become INT8, and writing Q/DQ round them with ONNX Runtime's quantiser."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import ModelProto, NodeProto
from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType
from onnxruntime.quantization.calibrate import TensorsData

from foveate.graph.network import Network, is_heavy

# All that TensorRT takes: signed bytes with no zero point, and the bias left in float.
_RULES = {"ActivationSymmetric": True, "WeightSymmetric": True, "QuantizeBias": False}


def quantisable(whole: Network, trunk: Network) -> list[NodeProto]:
    """Return the layers that may become INT8: the trunk's convolutions, which leaves the lazy heads as they are.

    The first, which sees the pixels, and the last, which give the scores, stay in float. They cost little, and lose
    the most in INT8.
    """
    heavy = [node for node in whole.nodes if is_heavy(whole, node)]
    feeds_another = whole.ancestors(node.input[0] for node in heavy)
    convolutions = [node for node in heavy[1:] if node.op_type == "Conv" and node.input[1] in whole.weights]
    return [node for node in convolutions if node.output[0] in feeds_another and node.output[0] in trunk.producers]


def with_qdq(source: ModelProto, layers: Collection[str], ranges: Mapping[str, float]) -> ModelProto:
    """Return a copy in which each layer has Q/DQ on its input, its weights (by channel) and its output.

    `layers` are named by their outputs, and `ranges` has the greatest magnitude that each tensor is to hold.
    """
    model = ModelProto()
    model.CopyFrom(source)
    for node in model.graph.node:
        node.name = node.output[0]  # the quantiser goes by names, which a file need not have
    typed = {value.name for value in (*model.graph.input, *model.graph.output, *model.graph.value_info)}
    untyped = (name for name in ranges if name not in typed)
    model.graph.value_info.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in untyped
    )
    limits = {name: (np.array(-most, np.float32), np.array(most, np.float32)) for name, most in ranges.items()}
    quantiser = QDQQuantizer(
        model,
        per_channel=True,
        reduce_range=False,
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QInt8,
        tensors_range=TensorsData(CalibrationMethod.MinMax, limits),
        nodes_to_quantize=list(layers),
        nodes_to_exclude=[],
        op_types_to_quantize=["Conv"],
        extra_options=_RULES,
    )
    quantised: ModelProto = quantiser.quantize_model()
    quantiser.model.topological_sort()
    # The quantiser declares ONNX Runtime's own operators, and uses none.
    used = {node.domain for node in quantised.graph.node} | {entry.domain for entry in source.opset_import}
    for entry in [entry for entry in quantised.opset_import if entry.domain not in used]:
        quantised.opset_import.remove(entry)
    return quantised
