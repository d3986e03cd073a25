"""The pipeline that asks a Triton server, where one of the others runs."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NoReturn

import numpy as np

from foveate.arrays import Image, Size
from foveate.errors import OptionError
from foveate.heads import Outputs
from foveate.ops.fitting import PAD_GREY
from foveate.options import Options
from foveate.results import Result
from foveate.scheduling import Scheduler
from foveate.scheduling.workers import in_order
from foveate.sources.images import Pixels, as_bgr
from foveate.tasks.task import Lap, no_lap
from foveate.triton.client import Client, ModelChanged


def remote_scheduler(client: Client) -> Scheduler:
    """Make the scheduler of a model on a server. Each of its workers keeps one request in flight."""
    in_flight = client.address.in_flight
    one_by_one = RemotePipeline(client, 1)
    return Scheduler(RemotePipeline(client, in_flight), in_flight, lambda: one_by_one, fatal=ModelChanged)


class RemotePipeline:
    """Each frame is a request of its own, `batch_size` at a time. The server batches them with other clients'."""

    least_batch = 1
    pins_frames = False

    def __init__(self, client: Client, batch_size: int) -> None:
        self.batch_size = batch_size
        self._client = client
        self._input_size = lru_cache(256)(client.input_size)

    def input_size(self, frame_size: Size) -> Size:
        return self._input_size(frame_size)

    def warmup(self, frame_size: Size, batch: int = 1) -> None:
        self.run([np.full((*frame_size, 3), PAD_GREY, np.uint8)] * min(batch, self.batch_size), self._client.defaults)

    def new_frame(self, size: Size) -> Image:
        return np.empty((*size, 3), np.uint8)

    def stage(self, frame: Pixels) -> Image:
        return as_bgr(frame)

    def run(self, frames: Sequence[Pixels], options: Options, lap: Lap = no_lap) -> list[Result]:
        predict = partial(self._client.predict, options=options)
        images = [self.stage(frame) for frame in frames]
        together = min(len(images), self.batch_size) > 1
        results = list(in_order(self.batch_size, predict, images) if together else map(predict, images))
        lap("round trip")
        return results

    def infer(self, frames: Sequence[Pixels]) -> NoReturn:
        self._refuse_raw_outputs()

    def heads(self, outputs: Outputs) -> NoReturn:
        self._refuse_raw_outputs()

    def _refuse_raw_outputs(self) -> NoReturn:
        raise OptionError(
            f"{self._client.address} gives finished results, and --method yolo needs the network's raw outputs. "
            "Use --method coco, or the model's file."
        )
