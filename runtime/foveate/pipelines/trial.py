"""Which CPU backend is faster depends on the CPU and on the model, so they are timed, once."""

import logging
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np

from foveate.backends.cores import cpu_name
from foveate.cache import Entry, code_hash
from foveate.errors import DeviceError, ModelError
from foveate.graph.cached import PLANS
from foveate.pipelines import Pipeline

USUAL, RIVAL = "onnxruntime", "openvino"

_FRAME, _RUNS, _SECONDS = (360, 640, 3), 15, 3
_LEAST_GAIN = 1.2  # what OpenVINO loses on pictures of many shapes; it also starts later, and takes more memory
_ROUNDING = 1e-3  # of an output's range

log = logging.getLogger(__name__)


def faster_backend(open_with: Callable[[str], Pipeline], *dependencies: bytes | str) -> str:
    """`dependencies` tell this model and its settings from others, in the cache."""
    installs = [found.origin for name in (USUAL, RIVAL) if (found := find_spec(name)) and found.origin]
    if len(installs) < 2:
        return USUAL
    versions = [Path(origin).stat().st_mtime for origin in installs]  # without importing either
    entry = Entry(PLANS, *dependencies, code_hash(), cpu_name(), repr(versions))
    if verdict := entry.read():
        return verdict["backend"].decode()
    try:
        gain = _gain(open_with(USUAL), open_with(RIVAL))
    except (DeviceError, ModelError) as error:  # not kept, since it may be mended
        log.warning("Not using OpenVINO. %s", error)
        return USUAL
    log.info("OpenVINO runs this model at %.2fx the speed of ONNX Runtime here.", gain)
    winner = RIVAL if gain > _LEAST_GAIN else USUAL
    entry.write({"backend": winner.encode()})
    return winner


def _gain(usual: Pipeline, rival: Pipeline) -> float:
    frames = [np.random.default_rng(0).integers(0, 256, _FRAME, np.uint8)]
    [expected], [found] = usual.infer(frames), rival.infer(frames)
    if not all(np.allclose(found[name], it, rtol=0, atol=_ROUNDING * np.ptp(it)) for name, it in expected.items()):
        raise ModelError("Its outputs for this model differ from ONNX Runtime's.")

    def seconds(pipeline: Pipeline) -> float:
        start = time.perf_counter()
        pipeline.infer(frames)
        return time.perf_counter() - start

    ratios, end = list[float](), time.monotonic() + _SECONDS
    while len(ratios) < _RUNS and (len(ratios) < 3 or time.monotonic() < end):
        ratios.append(seconds(usual) / seconds(rival))
    return median(ratios)
