"""One commit for an event and its totals, and the JSON file's share in it."""

import threading
import time
from contextlib import closing

import pytest

from foveate import OutputError
from foveate.watch.outputs.disk import Disk
from foveate.watch.outputs.journal import Journal
from foveate.watch.outputs.json_lines import Rotating
from foveate.watch.state_file import Message
from foveate.watch.store import Store
from support.delivering import event, make_outputs, running, send, status_of, tick_until, totals
from support.servers import PATIENCE, wait_for
from support.watching import read_lines


def ids(folder):
    return [int(line["id"]) for path in sorted(folder.glob("out*.jsonl")) for line in read_lines(path)]


def saved(folder):
    with closing(Store(folder / "state")) as store:
        return store.totals, +store.waiting


def fail(*arguments, **keywords):
    raise OutputError("The disk is full.")


def test_checkpoints_share_commits_take_no_room_and_write_no_line(tmp_path, monkeypatch):
    commits = []
    save = Store.save
    monkeypatch.setattr(
        Store, "save", lambda store, states, *rest: commits.append(states) or save(store, states, *rest)
    )
    with running(tmp_path, json="out.jsonl") as outputs:
        for number in range(200_000):
            outputs.count("ab"[number % 2], [], totals(number) | {"tracks": [number]})
        assert not outputs.are_crowded()
    newest = {"a": totals(199_998) | {"tracks": [199_998]}, "b": totals(199_999) | {"tracks": [199_999]}}
    assert commits == [newest] == [saved(tmp_path)[0]]
    assert (outputs.status()["state"].dropped, (tmp_path / "out.jsonl").exists()) == (0, False)


def test_no_event_is_written_before_its_commit_and_lines_keep_their_order(tmp_path, monkeypatch):
    may_commit = threading.Event()
    save = Store.save
    monkeypatch.setattr(Store, "save", lambda *arguments: may_commit.wait() and save(*arguments))
    with running(tmp_path, json="out.jsonl") as outputs:
        outputs.frame("a", {"source": "", "id": 0})
        wait_for(lambda: ids(tmp_path))
        send(outputs, [1])
        outputs.frame("a", {"source": "", "id": 2})
        time.sleep(0.2)
        before = ids(tmp_path)
        may_commit.set()
    assert (before, ids(tmp_path)) == ([0], [0, 1, 2])
    assert saved(tmp_path) == ({"a": totals(2)}, {})


@pytest.mark.parametrize("max_mb", [1000, 0.0002], ids=["in the file", "in rotated files"])
def test_events_reach_the_file_once_wherever_a_run_was_cut_off(tmp_path, monkeypatch, max_mb):
    json = {"path": "out.jsonl", "max_mb": max_mb}
    with monkeypatch.context() as patch, running(tmp_path, json=json) as outputs:
        patch.setattr(Journal, "acknowledge", lambda *arguments: None)  # these are written, and stay in the spool
        send(outputs, range(2))
        tick_until(outputs, lambda: outputs.have_caught_up() and (max_mb > 1 or not (tmp_path / "out.jsonl").exists()))
        patch.setattr(Rotating, "write", fail)  # and these are only committed
        send(outputs, range(2, 4))
        tick_until(outputs, lambda: outputs.status()["json"].error)
    assert (ids(tmp_path), saved(tmp_path)[1]) == ([0, 1], {"json": 4})
    assert status_of(outputs).failed_outputs(was_stopped=False) == ["json"]
    assert status_of(outputs).failed_outputs(was_stopped=True) == []
    for _ in range(2):
        with running(tmp_path, json="out.jsonl"):
            pass
        assert (ids(tmp_path), saved(tmp_path)[1]) == ([0, 1, 2, 3], {})


def test_while_the_state_fails_events_reach_the_file_and_outlast_a_reload(tmp_path, monkeypatch):
    with closing(Store(tmp_path / "state")) as store:
        before = make_outputs(tmp_path, {"json": "out.jsonl"})
        after = make_outputs(tmp_path, {"json": "out.jsonl", "status_every": 3})
        before.start(store)
        with monkeypatch.context() as patch:
            patch.setattr(Store, "save", fail)
            send(before, range(5))
            tick_until(before, lambda: len(ids(tmp_path)) == 5)
            before.hand_over(after, store, time.monotonic() + PATIENCE)
        assert after.close(time.monotonic() + PATIENCE)
    assert (ids(tmp_path), saved(tmp_path)) == (list(range(5)), ({"a": totals(5)}, {}))
    assert status_of(after).failed_outputs(was_stopped=False) == []


def test_events_that_were_never_saved_fail_even_a_stopped_run(tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "save", fail)
    with running(tmp_path) as outputs:
        outputs.count("a", [event(0), event(1)], totals(2))
    assert outputs.status()["state"].lost_events == 2
    assert status_of(outputs).failed_outputs(was_stopped=True) == ["state"]


def test_a_commit_that_fails_on_a_full_disk_drops_each_frame_once_and_keeps_the_events(tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "save", fail)
    monkeypatch.setattr(Disk, "fits_frames", lambda disk: False)
    with closing(Store(tmp_path / "state")) as store:
        journal = Journal(store, room=8)
        journal.add([Message("a", number < 2, str(number), b"{}") for number in range(5)], ["mqtt"])
        journal.close()
        journal.thread.run()
    assert (journal.drops.count, journal.drops.events, journal.waiting) == (3, 0, 2)
