"""A pipeline round any other, which runs it on tiles to find small objects, and on the whole frame for large ones."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np

from foveate.arrays import Image, Ints, Size
from foveate.heads import Outputs
from foveate.ops.seams import Seams, union
from foveate.ops.tiles import Tiling, Window, tile_size, tiling
from foveate.options import Options
from foveate.pipelines import Pipeline, size_of
from foveate.results import Detections, Result
from foveate.results.detections import columns_of
from foveate.sources.device_images import DeviceImage
from foveate.sources.images import Pixels
from foveate.tasks.task import Lap, no_lap


class TiledPipeline:
    """Runs `inner` on square tiles whose side is `tile` of the frame's own pixels, and joins what they show.

    `infer` and `heads` are the network alone, with no tiles.
    """

    least_batch = 1  # one frame's tiles fill a batch

    def __init__(self, inner: Pipeline, tile: int) -> None:
        self.inner = inner
        self.tile = tile
        self.batch_size = inner.batch_size
        self.pins_frames = inner.pins_frames

    def input_size(self, frame_size: Size) -> Size:
        return self.inner.input_size(tile_size(frame_size, self.tile))

    def warmup(self, frame_size: Size, batch: int = 1) -> None:
        self.inner.warmup(frame_size, batch)
        if tiles := tiling(frame_size, self.tile).whole:
            self.inner.warmup(tile_size(frame_size, self.tile), tiles * batch)

    def new_frame(self, size: Size) -> Image:
        return self.inner.new_frame(size)

    def stage(self, frame: Pixels) -> Pixels:
        return self.inner.stage(frame)

    def run(self, frames: Sequence[Pixels], options: Options, lap: Lap = no_lap) -> list[Result]:
        staged = [self.stage(frame) for frame in frames]  # so that a GPU gets each frame once
        tilings = [tiling(size_of(frame), self.tile) for frame in staged]
        views = [_view(frame, window) for frame, each in zip(staged, tilings, strict=True) for window in each.windows]
        found = iter(cast(list[Detections], self.inner.run(views, options, lap)))
        results: list[Result] = [_joined(list(islice(found, len(each.windows))), each, options) for each in tilings]
        lap("seams")
        return results

    def infer(self, frames: Sequence[Pixels]) -> list[Outputs]:
        return self.inner.infer(frames)

    def heads(self, outputs: Outputs) -> Any:
        return self.inner.heads(outputs)


def _view(frame: Pixels, window: Window) -> Pixels:
    """Return a window of the frame, without copying a pixel."""
    x1, y1, x2, y2 = window
    if not isinstance(frame, DeviceImage):
        return frame[y1:y2, x1:x2]
    address = frame.address + y1 * frame.strides[0] + x1 * frame.strides[1]
    return replace(frame, address=address, shape=(y2 - y1, x2 - x1, *frame.shape[2:]), owner=frame)


def _joined(views: list[Detections], layout: Tiling, options: Options) -> Detections:
    """Return a picture's objects, given what was found in each of its views."""
    if len(views) == 1:
        return views[0]
    counts = [len(view) for view in views]
    pieces = _concatenated(views, np.repeat(np.array(layout.windows)[:, :2], counts, axis=0), layout.size)
    class_ids = None if options.agnostic else pieces.class_ids
    objects = Seams(layout, counts, pieces.xyxy, pieces.scores, class_ids, pieces.masks).objects()[: options.max_det]
    groups = [group for _, group in objects]
    return Detections(
        [union(pieces.xyxy[group]) if len(group) > 1 else pieces.xyxy[group[0]] for group in groups],
        [score for score, _ in objects],
        pieces.class_ids[[group[0] for group in groups]],
        names=pieces.names,
        **{column.name: column.join(values, groups) for column, values in columns_of(pieces)},
    )


def _concatenated(views: list[Detections], offsets: Ints, size: Size) -> Detections:
    """Return the detections of all views in the whole picture's pixels. `offsets` has an x and y for each one."""
    columns = {
        column.name: column.shift(column.concatenate([getattr(view, column.name) for view in views]), offsets, size)
        for column, _ in columns_of(views[0])
    }
    return Detections(
        np.concatenate([view.xyxy for view in views]) + np.tile(offsets, 2).astype(np.float32),
        np.concatenate([view.scores for view in views]),
        np.concatenate([view.class_ids for view in views]),
        names=views[0].names,
        **columns,
    )
