"""Whose turn it is and what a failure costs, with stand-ins for the cameras and for a pipeline."""

import threading
import time
from collections import Counter
from concurrent.futures import wait
from contextlib import closing
from types import SimpleNamespace

import pytest

from foveate import DeviceError, Frame, ModelError
from foveate.scheduling import Scheduler
from foveate.watch.dispatcher import Dispatcher
from support.servers import PATIENCE, wait_for


class Echo:
    """A pipeline whose result is the frame's `image`, which here is a name. It runs only while `gate` is set."""

    def __init__(self, batch_size=1, fails=lambda name: None):
        self.batch_size = batch_size
        self.batches = []
        self.gate = threading.Event()
        self.gate.set()
        self._fails = fails

    def run(self, images, options):
        self.batches.append(images)
        assert self.gate.wait(PATIENCE)
        time.sleep(0.0005)
        for error in filter(None, map(self._fails, images)):
            raise error
        return images


def submit(scheduler, name, options=None, **more):
    return scheduler.submit(lambda: Frame(name), options, lambda frame, outcome: outcome, **more)


def held(scheduler):
    """Keep the scheduler's worker inside a run, until the pipeline's gate is set."""
    scheduler.pipeline.gate.clear()
    first = submit(scheduler, "first")
    wait_for(lambda: scheduler.pipeline.batches)
    return first


class Eager:
    """A camera that always has a frame."""

    options = None

    def __init__(self, name):
        self.name = name
        self.results = []
        self.failures = 0

    def is_ready(self):
        return True

    def next_frame(self):
        return Frame(self.name)

    def finish(self, frame, outcome):
        if isinstance(outcome, Exception):
            self.failures += 1
        else:
            self.results.append(outcome)


def dispatch(names, pipeline, capacity=1):
    cameras = list(map(Eager, names))
    with closing(Scheduler(pipeline, capacity)) as scheduler:
        dispatcher = Dispatcher(scheduler, cameras, stall_after=60)
        pipeline.gate.clear()
        dispatcher.tick()
        pipeline.gate.set()
        wait_for(lambda: len(pipeline.batches) > 100 or dispatcher.failure)
        dispatcher.stop()
        wait_for(lambda: dispatcher.is_idle)
    return cameras, dispatcher.failure


@pytest.mark.parametrize(("names", "capacity"), [("abcdefg", 1), ("abcd", 8)])
def test_cameras_fill_their_batches_and_share_them_evenly(names, capacity):
    pipeline = Echo(batch_size=4)
    cameras, _ = dispatch(names, pipeline, capacity)
    assert {len(set(batch)) for batch in pipeline.batches[1:100]} == {4}  # the first waits for no other frame
    shares = Counter(name for batch in pipeline.batches[1:100] for name in batch).values()
    assert max(shares) - min(shares) <= 1
    assert all(set(camera.results) == {camera.name} for camera in cameras)


def test_a_frame_that_fails_costs_the_rest_of_its_batch_nothing():
    pipeline = Echo(2, fails=lambda name: name == "b" and ModelError("NaN"))
    (good, bad), failure = dispatch("ab", pipeline)
    assert ["a", "b"] in pipeline.batches or ["b", "a"] in pipeline.batches
    assert (good.failures, bad.results, failure) == (0, [], None)
    assert (len(good.results), bad.failures) == (pipeline.batches.count(["a"]), pipeline.batches.count(["b"]))


def test_a_model_that_fails_on_everything_is_fatal():
    _, failure = dispatch("ab", Echo(fails=ModelError))
    assert isinstance(failure, ModelError)


def test_a_lost_device_is_not_tried_again_frame_by_frame():
    scheduler = Scheduler(Echo(3, fails=DeviceError))
    outcomes = scheduler.run_each([Frame(name) for name in "abc"], None)
    assert [type(outcome) for outcome in outcomes] == [DeviceError] * 3
    assert len(scheduler.pipeline.batches) == 1
    scheduler.run_each([], None)  # a later success doesn't hide it
    assert scheduler.health.problem(stall_after=60) is outcomes[0]


def test_only_frames_with_the_same_options_share_a_batch_and_the_oldest_goes_first():
    with closing(Scheduler(Echo(4))) as scheduler:
        held(scheduler)
        futures = [submit(scheduler, name, options=name.isupper()) for name in "aBcD"]
        scheduler.pipeline.gate.set()
        assert [future.result(PATIENCE) for future in futures] == list("aBcD")
    assert scheduler.pipeline.batches == [["first"], ["a", "c"], ["B", "D"]]


def test_a_frame_is_fetched_only_when_its_turn_comes_and_never_if_it_is_cancelled():
    camera = SimpleNamespace(newest="old")
    with closing(Scheduler(Echo())) as scheduler:
        held(scheduler)
        cancelled = scheduler.submit(lambda: pytest.fail("it was fetched"), None, print)
        unreadable = scheduler.submit(lambda: 1 / 0, None, print)
        late = scheduler.submit(lambda: Frame(camera.newest), None, lambda frame, outcome: outcome)
        camera.newest = "new"
        assert cancelled.cancel()
        scheduler.pipeline.gate.set()
        assert late.result(PATIENCE) == "new"
        assert isinstance(unreadable.exception(), ZeroDivisionError)
        assert scheduler.health.problem(stall_after=60, most_failures=1) is None


def test_a_stall_is_noticed_but_a_suspended_process_has_not_stalled(clock, monkeypatch):
    clock.install(monkeypatch.setattr)
    with closing(Scheduler(Echo())) as scheduler:
        first = held(scheduler)
        clock.advance(3600)
        assert scheduler.health.problem(stall_after=30) is None
        for _ in range(31):
            clock.advance(1)
            problem = scheduler.health.problem(stall_after=30)
        assert "stalled" in str(problem)
        scheduler.pipeline.gate.set()
        first.result(PATIENCE)


class Metered:
    """A pipeline that notes the most cores that it and its like have kept busy at once."""

    batch_size = 1

    def __init__(self, meter, cores):
        self._meter = meter
        self._cores = cores

    def run(self, images, options):
        self._meter.busy.append(self._cores)
        self._meter.loads.append(sum(self._meter.busy))
        time.sleep(0.005)
        self._meter.busy.remove(self._cores)
        return [self._cores] * len(images)


@pytest.fixture
def on_four_cores(monkeypatch):
    """on_four_cores() -> the scheduler of one more model. Its results say how many cores each frame had."""
    monkeypatch.setattr("foveate.scheduling.scheduler.usable_cores", lambda: 4)
    meter = SimpleNamespace(busy=[], loads=[])
    made = []

    def make():
        made.append(Scheduler(Metered(meter, 4), 4, lambda: Metered(meter, 1), cores=4))
        made[-1].prove(None, callers=4)
        return made[-1]

    make.loads = meter.loads
    yield make
    for scheduler in made:
        scheduler.close()


def test_several_models_share_the_cores(on_four_cores):
    first, second, third = on_four_cores(), on_four_cores(), on_four_cores()
    futures = [submit(scheduler, "a") for _ in range(30) for scheduler in (first, second)]
    mapped = list(third.map(lambda pipeline, name: pipeline.run([name], None)[0], "a" * 30))
    assert not wait(futures, PATIENCE).not_done
    assert max(on_four_cores.loads) == 4
    assert mapped == [1] * 30


def test_a_lone_frame_gets_every_core_and_a_crowd_gets_one_each(on_four_cores):
    scheduler = on_four_cores()
    assert submit(scheduler, "a").result(PATIENCE) == 4
    crowd = [submit(scheduler, "a") for _ in range(40)]
    assert Counter(future.result(PATIENCE) for future in crowd)[1] > 20
    assert submit(scheduler, "a", callers=2).result(PATIENCE) == 4
    assert submit(scheduler, "a", callers=3).result(PATIENCE) == 1


def test_a_few_requests_are_decoded_side_by_side_although_each_runs_on_every_core(on_four_cores):
    scheduler = on_four_cores()
    both_decoding = threading.Barrier(2, timeout=PATIENCE)

    def decode():
        both_decoding.wait()
        return Frame("a")

    futures = [scheduler.submit(decode, None, lambda frame, outcome: outcome) for _ in range(2)]
    assert [future.result(PATIENCE) for future in futures] == [4, 4]


def test_a_worker_may_call_a_model_on_a_long_list(bundled, belt):
    small = belt[:64, :64]
    [counts] = bundled.scheduler.map(lambda pipeline, _: list(map(len, bundled([small] * 16))), [None])
    assert counts == [len(bundled(small))] * 16
