"""Signals, faults and the wall clock."""

import datetime
import hashlib
import os
import shutil
import subprocess
import time
from contextlib import closing

import pytest

from foveate.demo.bundled import bundled_model
from foveate.watch.store import Store
from support.servers import PATIENCE, wait_for, web_server
from support.watching import EVERYWHERE, Watch, write_config

FAULT = """
import time
from foveate import DeviceError, ModelError
from foveate.pipelines.host import HostPipeline

calls, run = [], HostPipeline.run

def faulty(*arguments):
    calls.append(None)
    if len(calls) > 3:
        {}
    return run(*arguments)

HostPipeline.run = faulty
"""
KILL = """
import os, signal
from foveate.watch.outputs.json_lines import Rotating
from foveate.watch.store import Store

def dying(method, is_fatal):
    def call(*arguments, **keywords):
        outcome = method(*arguments, **keywords)
        if is_fatal(*arguments):
            os.kill(os.getpid(), signal.SIGKILL)
        return outcome
    return call

{}
"""


@pytest.fixture
def camera(server, stream):
    server.send(stream, "public/a")
    return {"source": server.url("public/a"), "zones": EVERYWHERE, "fps": 5, "timeout": 60}


@pytest.mark.parametrize(
    ("fault", "message"),
    [("time.sleep(1000)", "Inference has stalled"), ("raise DeviceError('CUDA is lost.')", "Error: CUDA is lost.")],
)
def test_a_stall_or_a_lost_device_ends_the_process(tmp_path, stream, fault, message):
    write_config(tmp_path, {"a": {"source": str(stream), "zones": EVERYWHERE}}, stall_after=2)
    with Watch(tmp_path, prelude=FAULT.format(fault)).start() as watch:
        assert watch.process.wait(PATIENCE) == 1
    assert (message in watch.log(), "Traceback" in watch.log()) == (True, False)
    assert (len(watch.frames()), watch.events()[-1]["event"]) == (2, "enter")


def test_an_output_that_nobody_reads_holds_up_neither_frames_nor_sigterm(tmp_path, camera):
    write_config(tmp_path, {"a": camera | {"fps": 10}}, {"json": "-"})
    with Watch(tmp_path, stdout=subprocess.PIPE, pipesize=4096).start() as watch:
        wait_for(lambda: watch.status()["outputs"]["json"]["waiting"] > 15)
        assert watch.stop() == 0
    assert "The json output: " in watch.log()


def test_sighup_swaps_only_to_what_works_and_keeps_the_cameras_connected(tmp_path, camera):
    model = shutil.copy(bundled_model(), tmp_path / "model.onnx")
    original = model.read_bytes()
    changed = original + b"\x32\x03new"  # sets the model's doc string
    write_config(tmp_path, {"a": camera, "b": camera}, model="model.onnx")
    with Watch(tmp_path).start() as watch:

        def refused(reason):
            watch.reload()
            wait_for(lambda: reason in watch.log())
            assert watch.wait_for_frames(2, "a")[-1]["model"] == hashlib.sha256(original).hexdigest()[:12]

        wait_for(lambda: {event["camera"] for event in watch.events()} == {"a", "b"})
        model.write_bytes(original[:5000])
        refused("Not reloaded, so all carries on as it was. Can't load")
        model.write_bytes(changed)
        write_config(tmp_path, {"a": camera | {"fsp": 1}}, model="model.onnx")
        refused("Did you mean fps?")

        write_config(tmp_path, {"a": camera, "c": camera}, {"snapshots": "pictures"}, model="model.onnx")
        watch.reload()
        wait_for(lambda: any("snapshot" in event and event["camera"] == "c" for event in watch.events()))
        watch.wait_for_frames(2, "a")
        assert watch.stop() == 0

    digest = hashlib.sha256(changed).hexdigest()[:12]
    assert (watch.status()["model"], list(watch.status()["cameras"])) == (digest, ["a", "c"])
    assert watch.events()[-1]["model"] == watch.frames("a")[-1]["model"] == digest
    assert watch.log().count(f"a ({camera['source']}) is online") == 1
    for name in "abc":  # whatever entered has left once, or is still there
        events = [event for event in watch.events() if event["camera"] == name]
        entered, left = ([it["track_id"] for it in events if it["event"] == kind] for kind in ("enter", "leave"))
        assert (len(entered), len(left)) == (len(set(entered)), len(set(left) & set(entered)))
        assert len(entered) - len(left) == sum(events[-1]["occupancy"].values()) > 0


def test_wall_clock_steps_of_an_hour_change_no_duration_and_reset_once(tmp_path, camera, clock):
    reset_at = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=30)
    write_config(tmp_path, {"a": camera}, {"json": "-"}, reset_at=f"{reset_at:%H:%M}")  # a file rotates by date
    stepped = {"prelude": clock.prelude, "env": os.environ | {"TZ": "UTC"}}
    with (tmp_path / "out.jsonl").open("wb") as lines, Watch(tmp_path, stdout=lines, **stepped).start() as watch:
        wait_for(watch.events)
        for seconds in (3600, 0, -3600, 0, 3600):
            clock.step(seconds - round(clock.time() - time.time()))
            wait_for(lambda seconds=seconds: abs(watch.status()["time"] - time.time() - seconds) < PATIENCE)
            assert abs(watch.wait_for_frames(2)[-1]["time"] - time.time() - seconds) < PATIENCE
        assert watch.stop() == 0
    events, status = watch.events(), watch.status()["cameras"]["a"]
    assert max(event.get("dwell", 0) for event in events) < 10 * PATIENCE
    assert (status["reconnects"], status["delay"] < PATIENCE) == (0, True)
    [reset] = [number for number, event in enumerate(events) if event["event"] == "reset"]
    for part, totals in ((events[:reset], events[reset]["totals"]), (events[reset:], status["totals"])):
        counted = totals["counts"].get("all", {}).get("enter", {})
        assert sum(counted.values()) == sum(event["event"] == "enter" for event in part)


def test_a_reload_that_starts_counting_takes_up_the_saved_totals(tmp_path, camera):
    with closing(Store(tmp_path / "state")) as store:
        store.save({"belt": {"since": 1, "counts": {"all": {"enter": {"nut": 1000}}}}}, {}, {})
    write_config(tmp_path, {"belt": camera | {"zones": {}}})
    with Watch(tmp_path).start() as watch:
        watch.wait_for_frames()
        write_config(tmp_path, {"belt": camera})
        watch.reload()
        first, *_ = wait_for(lambda: [event for event in watch.events() if event["class"] == "nut"])
    assert first["total"] == 1001


@pytest.mark.parametrize(
    "moment",
    [
        "Store.save = dying(Store.save, lambda store, states, messages, *rest: messages)",
        "Rotating.write = dying(Rotating.write, lambda file, lines: any(b'event' in line for line in lines))",
    ],
    ids=["after the commit", "after the line"],
)
def test_after_a_kill_the_json_file_holds_each_counted_event_once(tmp_path, camera, moment):
    write_config(tmp_path, {"a": camera})
    with Watch(tmp_path, prelude=KILL.format(moment)).start() as watch:
        assert watch.process.wait(PATIENCE) == -9
    with Watch(tmp_path).start() as watch:
        watch.wait_for_frames(2)
        assert watch.stop() == 0
    entered = [event["id"] for event in watch.events() if event["event"] == "enter"]
    with closing(Store(tmp_path / "state")) as store:
        assert len(entered) == len(set(entered)) == sum(store.totals["a"]["counts"]["all"]["enter"].values()) > 0


def test_a_box_that_starts_in_1970_waits_for_its_clock_and_says_if_a_stop_finds_events_lost(tmp_path, camera, clock):
    now = time.time()
    clock.step(60 - now)
    with web_server(lambda request: request.send_error(503)) as port:
        write_config(tmp_path, {"a": camera}, {"webhook": {"url": f"http://127.0.0.1:{port}/", "spool_mb": 0.0001}})
        with Watch(tmp_path, prelude=clock.prelude).start() as watch:
            wait_for(lambda: "The clock has not been set" in watch.log())
            clock.step(now - 60)
            assert min(event["time"] for event in wait_for(watch.events)) > now
            assert watch.stop() == 1
    assert watch.status()["outputs"]["webhook"]["lost_events"] > 0
    assert "Not everything reached the webhook output" in watch.log()
