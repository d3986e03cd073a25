"""Which files are deleted: by size, by age, for room on the disk, and never for a step of the clock."""

import os
import shutil
import time
from contextlib import closing, suppress

import numpy as np
import pytest

from foveate import Frame
from foveate.watch.clock import wait_for_clock
from foveate.watch.output_config import RetentionConfig
from foveate.watch.outputs.disk import Disk
from foveate.watch.outputs.json_lines import Rotating
from foveate.watch.outputs.names import CameraSeries, Series, plain_name, stamped
from foveate.watch.outputs.output import FileOutput
from foveate.watch.outputs.pictures import View
from foveate.watch.outputs.retention import EventRetention, Retention
from foveate.watch.store import Store
from support.delivering import running, send, tick_until, totals
from support.watching import read_lines

DAY = 86400


def rotating(path, **limits):
    series = Series(path.parent, path.suffix, [path.stem])
    return closing(Rotating(path, EventRetention(series, Disk(path.parent), RetentionConfig(**limits))))


def pictures(folder, cameras=("a",), owner="", **limits):
    kept = Retention(CameraSeries(folder, ".jpg", cameras, folder, owner), Disk(folder), RetentionConfig(**limits))
    kept.prune()
    return kept


def picture(kept, camera="a", size=1):
    path = stamped(kept.series.folder, camera, ".jpg")
    path.write_bytes(bytes(size))
    os.utime(path, (time.time(), time.time()))
    kept.add(path)
    return path


@pytest.fixture
def clock(clock, monkeypatch):
    clock.install(monkeypatch.setattr)
    return clock


def test_files_rotate_and_stay_within_their_size_and_age(tmp_path):
    others = [tmp_path / name for name in ("notes.jsonl", "out-old.jsonl", "in-20200101T000000.000000Z.jsonl")]
    expired = tmp_path / "out-20200101T000000.000000Z.jsonl"
    for path in (*others, expired):
        path.touch()
        os.utime(path, (0, time.time() - 3 * DAY))
    with rotating(tmp_path / "out.jsonl", max_mb=0.01, max_days=2) as file:
        file.tidy()
        assert not expired.exists()
        for number in range(5000):
            file.tidy()
            file.write([b"%09d\n" % number])
    content = b"".join(path.read_bytes() for path in sorted(set(tmp_path.iterdir()) - set(others)))
    assert 8000 <= len(content) <= 10_000
    assert list(map(int, content.split())) == list(range(5000 - len(content) // 10, 5000))
    assert all(path.exists() for path in others)


@pytest.mark.parametrize("events", [200, 900])
def test_events_outlive_frames_and_those_that_must_go_are_counted(tmp_path, events):
    deleted = 0
    for half in (range(events // 2), range(events // 2, events)):  # with a restart between
        with rotating(tmp_path / "out.jsonl", max_mb=0.01) as file:
            for number in half:
                file.tidy()
                file.write([b'{"source":"%s"}\n' % (b"x" * 100), b'{"event":%d}\n' % number])
            deleted += file.take_deleted_events()
    lines = [line for path in sorted(tmp_path.iterdir()) for line in read_lines(path)]
    assert [line["event"] for line in lines if "event" in line] == list(range(deleted, events))
    assert (deleted > 0) == (events * len(b'{"event":100}\n') > 10_000)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 10_200


def test_a_torn_line_a_new_day_and_a_deleted_file(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_bytes(b"torn")
    with rotating(path) as file:
        file.write([b"a\n"])
        os.utime(path, (0, time.time() - DAY))
        file.tidy()
        assert [(old != path, old.read_bytes()) for old in tmp_path.iterdir()] == [(True, b"torn\na\n")]
        file.write([b"b\n"])
        path.unlink()
        file.tidy()
        file.write([b"c\n"])
    assert path.read_bytes() == b"c\n"


def test_a_file_that_cannot_be_rotated_is_still_written(tmp_path):
    (path := tmp_path / f"{'n' * 235}.jsonl").write_bytes(b"a\n")  # too long to take a date
    os.utime(path, (0, 0))
    with rotating(path) as file:
        output = FileOutput("json", file, room=4)
        output.put(b"b\n")
        output.close()
        output.thread.run()
    assert (path.read_bytes(), output.drops.count, bool(output.error)) == (b"a\nb\n", 0, True)


def test_a_name_stays_one_part_of_a_path_or_topic():
    names = ["..", "a/b", "a%2Fb", "#", "+", "$SYS", "a\\b", "Tor Süd"]
    assert list(map(plain_name, names)) == ["%2E.", "a%2Fb", "a%252Fb", "%23", "%2B", "%24SYS", "a%5Cb", "Tor Süd"]


def test_a_renamed_cameras_files_are_pruned_and_another_processes_are_not(tmp_path):
    before = pictures(tmp_path, ["old-name", "moved"])
    ours = [picture(before, camera, 500) for camera in ("old-name", "moved", "added by a reload")]
    pictures(tmp_path, ["new"])
    neighbour = pictures(tmp_path, ["moved", "other"], owner="another")
    theirs = [picture(neighbour, camera, 500) for camera in ("moved", "other")]
    pictures(tmp_path, ["new"], max_mb=0.0001)
    assert [path.exists() for path in (*ours, *theirs)] == [False, False, False, True, True]


def test_without_a_ledger_the_saved_totals_tell_which_cameras_were_ours(tmp_path):
    with closing(Store(tmp_path / "state")) as store:
        store.save({"dock/2": totals(1)}, {}, {})
    ours, theirs = (stamped(tmp_path, stem, ".jpg") for stem in ("dock%2F2", "other"))
    for path in (ours, theirs):
        path.write_bytes(bytes(500))
    with running(tmp_path, snapshots={"folder": ".", "max_mb": 0.0001}):
        pass
    assert (ours.exists(), theirs.exists()) == (False, True)


@pytest.mark.parametrize("days", [-20_000, -100, 100], ids=["1970", "behind", "ahead"])
@pytest.mark.parametrize("restarts", [False, True])
def test_setting_the_clock_ages_no_file_and_keeps_none_for_ever(tmp_path, clock, days, restarts):
    clock.step(days * DAY)
    kept = pictures(tmp_path)
    path = picture(kept)
    clock.step(-days * DAY)
    kept.prune()
    clock.advance(29 * DAY)
    kept = pictures(tmp_path) if restarts else kept
    kept.prune()
    assert path.exists()
    clock.advance(2 * DAY)
    kept.prune()
    assert not path.exists()


def test_a_start_in_1970_leaves_every_file_its_true_age(tmp_path, clock):
    old = picture(pictures(tmp_path))
    clock.advance(20 * DAY)
    now = time.time()
    clock.step(60 - now)
    undated = picture(pictures(tmp_path))  # and this run never has the time
    kept = pictures(tmp_path)
    clock.step(now - 60)
    kept.prune()
    assert (old.exists(), undated.exists()) == (True, True)
    clock.advance(11 * DAY)
    kept.prune()
    assert (old.exists(), undated.exists()) == (False, True)


@pytest.mark.parametrize("is_set_after", [0, 10, 1000])
def test_the_wait_for_the_clock_ends_when_it_is_set_or_in_half_a_minute(clock, monkeypatch, is_set_after):
    began = time.monotonic()
    monkeypatch.setattr(time, "sleep", clock.advance)
    monkeypatch.setattr(time, "time", lambda: 2e9 if time.monotonic() - began >= is_set_after else 5)
    wait_for_clock(lambda: False)
    assert time.monotonic() - began == pytest.approx(min(is_set_after, 30), abs=3)


def test_on_a_small_disk_old_pictures_and_frames_make_way_and_no_event_does(tmp_path, monkeypatch):
    size = 1_000_000
    least_free = [size]

    def usage(folder):
        used = 0
        for path in [*tmp_path.glob("*.jsonl"), *tmp_path.glob("[pv]*/*")]:
            with suppress(FileNotFoundError):
                used += path.stat().st_size
        least_free[0] = min(least_free[0], size - used)
        return size, used, size - used

    monkeypatch.setattr(shutil, "disk_usage", usage)
    noise = np.random.default_rng(0).integers(0, 255, (96, 128, 3), np.uint8)
    with running(tmp_path, json="out.jsonl", video="video", snapshots="pictures") as outputs:
        for number in range(100):
            outputs.frame("a", {"source": "x" * 10_000})
            newest = outputs.picture(View("a", Frame(noise, "", number, 0), number, lambda: noise), has_events=True)
            send(outputs, [number])
            tick_until(outputs, outputs.have_caught_up)
    lines = [line for path in sorted(tmp_path.glob("out*.jsonl")) for line in read_lines(path)]
    assert [int(line["id"]) for line in lines if "event" in line] == list(range(100))
    assert len(lines) < 180
    assert (newest.exists(), least_free[0] > size / 10) == (True, True)
    assert not any(output.dropped or output.error for output in outputs.status().values())
