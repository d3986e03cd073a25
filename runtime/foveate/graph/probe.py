"""Running a graph once, to learn what its structure alone doesn't say."""

import threading

import numpy as np
import onnxruntime
from onnx import ModelProto

from foveate.arrays import Floats
from foveate.errors import ModelError
from foveate.graph.bounds import every_node, require_small_tensors

GREY = 0.5
MAX_LOOP_SECONDS = 60


def probe(model: ModelProto, shape: tuple[int, ...]) -> dict[str, Floats]:
    """Run the model on a grey input of this shape, and return its outputs by name."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # failures arrive as exceptions
    run = onnxruntime.RunOptions()
    # A slow device may need minutes for a large network, so only a graph that could go on for ever has a deadline.
    deadline = threading.Timer(MAX_LOOP_SECONDS, setattr, (run, "terminate", True))
    try:
        require_small_tensors(model, shape)
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        if any(node.op_type == "Loop" for node in every_node(model)):
            deadline.start()
        values = session.run(None, {value.name: np.full(shape, GREY, np.float32) for value in model.graph.input}, run)
    except ModelError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class
        if run.terminate:
            raise ModelError(f"it has a loop that was still running after {MAX_LOOP_SECONDS} s.") from error
        raise ModelError(f"ONNX Runtime can't run it on an input of shape {shape}: {error}") from error
    finally:
        deadline.cancel()
    return dict(zip((value.name for value in model.graph.output), values, strict=True))
