"""foveate bench"""

import time
from collections import defaultdict
from itertools import cycle, islice
from typing import Any

import click
import numpy as np

from foveate.arrays import Image, size_text
from foveate.cli.shared import bit_depth_option, model_options
from foveate.demo.conveyor import clip
from foveate.loading import load
from foveate.model import Model
from foveate.results import Detections
from foveate.sources.reading import first_frames
from foveate.tables import table

_MOST_FRAMES_HELD = 50


@click.command()
@click.argument("model")
@click.argument("source", required=False)
@click.option("--runs", type=click.IntRange(1), default=100, show_default=True, help="How many frames to time.")
@bit_depth_option
@model_options
def bench(model: str, source: str | None, runs: int, **settings: Any) -> None:
    """Time each stage, from a decoded frame to finished results.

    Time depends on what is in the picture, so give your own SOURCE. Without one, it runs on generated 1080p frames.
    """
    loaded = load(model, **settings)
    wanted = min(runs, _MOST_FRAMES_HELD)
    frames = first_frames(source, wanted, loaded.bit_depth) if source else clip(1, wanted, (1080, 1920))
    images = [frame.image for frame in frames]
    size = images[0].shape[:2]
    loaded.warmup(size)
    stages: dict[str, list[float]] = defaultdict(list)
    objects = sum(_time_frame(loaded, image, stages) for image in islice(cycle(images), runs))

    which = f"{runs} frames (the first {size_text(size)}, seen at {size_text(loaded.input_size(size))})"
    click.echo(f"{which}, {objects / runs:.1f} objects in each" if loaded.spec.finds_objects else which)
    click.echo(table(("ms", "mean", "p50", "p99", "max"), (_row(stage, times) for stage, times in stages.items())))
    click.echo(f"{1 / np.mean(stages['total']):.1f} frames a second")


def _row(stage: str, times: list[float]) -> list[str]:
    figures = np.mean(times), *np.percentile(times, [50, 99]), np.max(times)
    return [stage, *(f"{1000 * figure:.2f}" for figure in figures)]


def _time_frame(model: Model, image: Image, stages: dict[str, list[float]]) -> int:
    """Add one frame's seconds to `stages`, and return how many objects it had."""
    spent: dict[str, float] = defaultdict(float)  # with tiles, a stage comes round many times
    start = last = time.perf_counter()

    def lap(stage: str) -> None:
        nonlocal last
        now = time.perf_counter()
        spent[stage] += now - last
        last = now

    [result] = model.pipeline.run([image], model.options, lap)
    spent["total"] = time.perf_counter() - start
    for stage, seconds in spent.items():
        stages[stage].append(seconds)
    return len(result) if isinstance(result, Detections) else 0
