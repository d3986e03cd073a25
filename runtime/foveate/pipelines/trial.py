"""Choosing among CPU backends. Which is fastest depends on the CPU and on the model, so they are timed, once."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from foveate.backends import CpuTarget
from foveate.backends.cores import cpu_name
from foveate.backends.table import CPU_BACKENDS
from foveate.cache import Entry, code_hash
from foveate.errors import DeviceError, ModelError
from foveate.graph.cached import PLANS
from foveate.pipelines import Pipeline

_FRAME_SHAPE = (360, 640, 3)
_FEWEST_RUNS = 3
_MOST_RUNS = 15
_SECONDS = 3  # for each backend beyond the first
# Beside ONNX Runtime, OpenVINO loses this much on pictures of many shapes. It also starts later and takes more memory.
_LEAST_GAIN = 1.2
_ROUNDING = 1e-3  # of an output's range

log = logging.getLogger(__name__)


def fastest(
    candidates: Sequence[CpuTarget], open_pipeline: Callable[[CpuTarget], Pipeline], *dependencies: bytes | str
) -> CpuTarget:
    """Return the first candidate, unless another gives the same outputs and is clearly faster.

    The verdict is cached. `dependencies` tell this model and its settings from others there.
    """
    first, *others = candidates
    targets = {target.backend: target for target in candidates}
    # A library's file shows that it was upgraded, without the cost of importing it.
    installed_at = {name: Path(str(CPU_BACKENDS[name].library_file())).stat().st_mtime for name in targets}
    entry = Entry(PLANS, *dependencies, code_hash(), cpu_name(), repr(installed_at))
    if verdict := entry.read():
        return targets[verdict["backend"].decode()]

    reference = open_pipeline(first)
    reference_title = CPU_BACKENDS[first.backend].title
    gains = {first.backend: _LEAST_GAIN}  # the gain to beat
    for target in others:
        title = CPU_BACKENDS[target.backend].title
        try:
            gains[target.backend] = _gain(open_pipeline(target), reference, reference_title)
            log.info("%s runs this model at %.2fx the speed of %s here.", title, gains[target.backend], reference_title)
        except (DeviceError, ModelError) as error:
            log.warning("Not using %s. %s", title, error)
    winner = max(gains, key=lambda name: gains[name])
    if len(gains) == len(candidates):  # a backend that failed may be mended, and then gets another trial
        entry.write({"backend": winner.encode()})
    return targets[winner]


def _gain(pipeline: Pipeline, reference: Pipeline, reference_title: str) -> float:
    """Return how many times as fast as the reference a pipeline is. Raise ModelError if its outputs differ."""
    frames = [np.random.default_rng(0).integers(0, 256, _FRAME_SHAPE, np.uint8)]
    [expected] = reference.infer(frames)
    [found] = pipeline.infer(frames)
    if not all(np.allclose(found[name], it, rtol=0, atol=_ROUNDING * np.ptp(it)) for name, it in expected.items()):
        raise ModelError(f"Its outputs for this model differ from {reference_title}'s.")

    def seconds(timed: Pipeline) -> float:
        start = time.perf_counter()
        timed.infer(frames)
        return time.perf_counter() - start

    ratios: list[float] = []
    end = time.monotonic() + _SECONDS
    while len(ratios) < _FEWEST_RUNS or (len(ratios) < _MOST_RUNS and time.monotonic() < end):
        ratios.append(seconds(reference) / seconds(pipeline))
    return median(ratios)
