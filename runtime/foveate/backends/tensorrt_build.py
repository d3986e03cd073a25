"""Building a TensorRT plan. The graph itself holds the precision, as TensorRT 11 demands."""

from types import ModuleType
from typing import Any

from foveate.backends.engine import Recipe
from foveate.cache import Entry
from foveate.errors import ModelError

# Before 11 the graph's types are only hints, and these flags say which precisions the builder may pick for any layer.
_PRECISION_FLAGS = {"fp32": (), "fp16": ("FP16",), "int8": ("FP16", "INT8")}


def build_plan(trt: ModuleType, logger: Any, graph: bytes, recipe: Recipe, gpu_model: str) -> bytes:
    """Build the plan for an ONNX graph. The kernels' timings are cached, which speeds up later builds on that GPU."""
    builder = trt.Builder(logger)
    explicit_batch = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if explicit_batch is None else 1 << int(explicit_batch))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise ModelError(f"TensorRT {trt.__version__} can't parse it: {errors}. Try the onnxruntime backend.")

    config = _config(trt, builder, network.get_input(0).name, recipe)
    entry = Entry("timings", trt.__version__, gpu_model)
    timings = config.create_timing_cache((entry.read() or {}).get("timings", b""))
    if timings is None or not config.set_timing_cache(timings, False):
        timings = config.create_timing_cache(b"")
        config.set_timing_cache(timings, False)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise ModelError(
            f"TensorRT {trt.__version__} could not build it, and its log says why. If memory ran out, "
            "use a smaller batch or imgsz, or set a workspace limit."
        )
    entry.write({"timings": bytes(timings.serialize())})
    return bytes(plan)


def _config(trt: ModuleType, builder: Any, input_name: str, recipe: Recipe) -> Any:
    config = builder.create_builder_config()
    for name in _PRECISION_FLAGS[recipe.precision]:
        if hasattr(trt.BuilderFlag, name):
            config.set_flag(getattr(trt.BuilderFlag, name))
    if recipe.precision == "fp32":
        config.clear_flag(trt.BuilderFlag.TF32)  # which is on by default, and rounds like FP16
    if trt.__version__.startswith("8."):  # each CUDA graph has its own context; later versions always allow that
        config.set_preview_feature(trt.PreviewFeature.PROFILE_SHARING_0806, True)
    if recipe.workspace:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, recipe.workspace)
    for wanted in recipe.profiles:
        profile = builder.create_optimization_profile()
        profile.set_shape(input_name, wanted.least.nchw, wanted.usual.nchw, wanted.most.nchw)
        config.add_optimization_profile(profile)
    return config
