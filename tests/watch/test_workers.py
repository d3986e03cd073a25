"""Whose turn it is, with stand-ins for the cameras and for a GPU."""

import threading
import time
from collections import Counter
from types import SimpleNamespace

from foveate import ModelError
from foveate.sources.feed import Shot
from foveate.watch.workers import Workers
from support.servers import wait_for


class Eager:
    """A camera that always has a frame."""

    def __init__(self, name):
        self.name, self.results, self.failures = name, [], 0

    def is_ready(self):
        return True

    def take(self):
        return Shot(0, lambda: SimpleNamespace(image=self.name, pixel_aspect=1))

    def reusable(self, shot, frame):
        return None

    def accept(self, shot, frame, result):
        self.results.append(result)

    def fail(self, error):
        self.failures += 1


def work(names, batch_size, is_bad=lambda name: False):
    cameras, batches = list(map(Eager, names)), []

    def run(images, options):
        batches.append(images)
        time.sleep(0.0005)
        if any(map(is_bad, images)):
            raise ModelError("NaN")
        return images

    served = SimpleNamespace(pipeline=SimpleNamespace(batch_size=batch_size, run=run), options=None, workers=1)
    workers = Workers(served, cameras, threading.Condition(), stall_after=60)
    wait_for(lambda: len(batches) > 100 or workers.failure)
    workers.stop()
    wait_for(lambda: workers.are_gone)
    return cameras, batches, workers.failure


def test_batches_are_full_and_shared_evenly():
    cameras, batches, _ = work("abcdefg", batch_size=4)
    assert {len(set(batch)) for batch in batches} == {4}
    shares = Counter(name for batch in batches for name in batch).values()
    assert max(shares) - min(shares) <= 1
    assert all(set(camera.results) == {camera.name} for camera in cameras)


def test_a_frame_that_fails_costs_the_rest_of_its_batch_nothing():
    (good, bad), _, failure = work("ab", batch_size=2, is_bad="b".__eq__)
    assert (len(good.results), good.failures, bad.results, failure) == (bad.failures, 0, [], None)


def test_a_model_that_fails_on_everything_is_fatal():
    assert isinstance(work("ab", batch_size=1, is_bad=bool)[2], ModelError)
