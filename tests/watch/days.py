"""100,000 synthetic frames through one camera's tracker, counter and outputs, with two samples of what they use."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from foveate import Detections, Frame
from foveate.sources.feed import Shot
from foveate.sources.live import LiveFeed
from foveate.watch.camera import Camera
from foveate.watch.config_file import read_config
from foveate.watch.store import Store
from foveate.watch.watcher import Setup
from support.watching import resources, write_config

FRAMES, STRETCH = 100_000, 10_000
LANES = np.array([[0, 20, 40, 60], [0, 120, 40, 160]])


def main(folder):
    places = {"lines": {"gate": {"start": [0.5, 1], "end": [0.5, 0]}}}
    places["zones"] = {"bay": {"points": [[0.6, 0], [0.8, 0], [0.8, 1], [0.6, 1]]}}
    outputs = {"json": {"path": "events.jsonl", "frames": False, "max_mb": 0.5}}
    config, served, outputs = Setup.of(read_config(write_config(folder, {"belt": {"source": "0", **places}}, outputs)))
    outputs.start(Store(config.state))
    camera = Camera(
        "belt", config.cameras["belt"], LiveFeed(config.cameras["belt"].source), {"since": 0}, served, outputs
    )
    image, began = np.zeros((180, 320, 3), np.uint8), time.thread_time()
    for index in range(FRAMES):
        # In each lane an object crosses the frame, and then a new one comes.
        across = np.array([index % 56, (index + 28) % 56]) * 5
        found = Detections(LANES + across[:, None] * [1, 0, 1, 0], [0.9, 0.9], [0, 1], names=served.model.spec.names)
        camera.accept(Shot(index / 10, Frame(image, "", index, index / 10)), found)
        if (index + 1) % STRETCH == 0:
            seconds = (time.thread_time() - began) / STRETCH
            if index + 1 in (2 * STRETCH, FRAMES):
                print(json.dumps(sample(camera, outputs) | {"frames": index + 1, "frame_seconds": seconds}))
            began = time.thread_time()


def sample(camera, outputs):
    while not outputs.have_caught_up():
        time.sleep(0.01)
    camera._finished.clear()  # the last ten seconds' frames, whose number depends on the machine's speed
    used = dict(zip(["megabytes", "threads", "files"], resources(os.getpid()), strict=True))
    return used | {
        "objects": sys.getallocatedblocks(),
        "crossings": sum(camera.status().totals["counts"]["gate"]["forward"].values()),
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]))
