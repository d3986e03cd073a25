"""The parts that keep things bounded and durable, each alone."""

import datetime
import os
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from foveate import OutputError
from foveate.watch.output_config import Kept
from foveate.watch.outputs.json_lines import Rotating
from foveate.watch.outputs.outlet import Outlet
from foveate.watch.outputs.retention import plain_name
from foveate.watch.store import Message, Store
from foveate.watch.totals import Totals
from support.servers import wait_for


def test_a_stuck_output_drops_frames_keeps_events_and_says_so(caplog):
    written, free = [], threading.Event()

    class Stuck:
        def write(self, items):
            written.extend(items)
            free.wait()

        tidy = close = lambda self: None

    outlet = Outlet("test", Stuck(), room=4)
    outlet.thread.start()
    outlet.put("first")
    wait_for(lambda: written)
    for number in range(100):
        outlet.put(number, precious=number % 50 == 49)
    outlet.tick()
    free.set()
    outlet.close()
    outlet.thread.join()
    assert (written, outlet.dropped) == (["first", 0, 1, 2, 3, 49, 99], 94)
    assert "The test output has dropped 94 so far. It is too slow." in caplog.text


def test_files_rotate_and_stay_within_their_size_and_age(tmp_path):
    others = [tmp_path / name for name in ("notes.jsonl", "out-old.jsonl", "in-20200101T000000.000000Z.jsonl")]
    expired = tmp_path / "out-20200101T000000.000000Z.jsonl"
    for path in (*others, expired):
        path.touch()
        os.utime(path, (0, time.time() - 3 * 86400))
    with closing(Rotating(tmp_path / "out.jsonl", Kept(max_mb=0.01, max_days=2))) as file:
        file.tidy()
        assert not expired.exists()
        for number in range(5000):
            file.tidy()
            file.write([b"%09d\n" % number])
    content = b"".join(path.read_bytes() for path in sorted(set(tmp_path.iterdir()) - set(others)))
    assert 8000 <= len(content) <= 10_000
    assert list(map(int, content.split())) == list(range(5000 - len(content) // 10, 5000))
    assert all(path.exists() for path in others)


def test_a_torn_line_a_new_day_and_a_deleted_file(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_bytes(b"torn")
    with closing(Rotating(path, Kept())) as file:
        file.write([b"a\n"])
        os.utime(path, (0, time.time() - 86400))
        file.tidy()
        assert [(old != path, old.read_bytes()) for old in tmp_path.iterdir()] == [(True, b"torn\na\n")]
        file.write([b"b\n"])
        path.unlink()
        file.tidy()
        file.write([b"c\n"])
    assert path.read_bytes() == b"c\n"


def test_a_name_stays_one_part_of_a_path_or_topic():
    names = ["..", "a/b", "a%2Fb", "#", "+", "$SYS", "a\\b", "Tor Süd"]
    assert list(map(plain_name, names)) == ["%2E.", "a%2Fb", "a%252Fb", "%23", "%2B", "%24SYS", "a%5Cb", "Tor Süd"]


def test_f35_the_spool_is_bounded_and_gives_up_frames_before_events(tmp_path):
    def save(store, numbers):
        messages = [Message("a", number % 2 == 0, str(number), bytes(100)) for number in numbers]
        return store.save({}, {"mqtt": messages}, {"mqtt": 500})["mqtt"]

    def waiting(store):
        return [int(message.id) for message in store.oldest("mqtt", 0, 99).values()]

    with closing(Store(tmp_path)) as store:
        assert (save(store, range(8)), waiting(store)) == (3, [0, 2, 4, 6, 7])
    with closing(Store(tmp_path)) as store:
        assert (save(store, range(8, 14)), waiting(store)) == (6, [4, 6, 8, 10, 12])
        store.delivered("mqtt", max(store.oldest("mqtt", 0, 2)))
        assert (store.waiting["mqtt"], waiting(store)) == (3, [8, 10, 12])


def test_totals_and_their_events_are_saved_together_or_not_at_all(tmp_path):
    with closing(Store(tmp_path)) as store:
        store._database.execute("PRAGMA max_page_count = 20")
        with pytest.raises(OutputError, match="disk is full"):
            store.save({"a": {"since": 0}}, {"mqtt": [Message("a", True, "1", bytes(200_000))]}, {"mqtt": 1e9})
        assert store.waiting["mqtt"] == 0
    with closing(Store(tmp_path)) as store:
        assert store.totals == {}


def test_a_state_file_that_is_busy_newer_or_damaged_is_left_alone(tmp_path):
    with closing(Store(tmp_path)), pytest.raises(OutputError, match="Another foveate is using it"):
        Store(tmp_path)
    with closing(sqlite3.connect(tmp_path / "watch.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(OutputError, match="newer foveate"):
        Store(tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "watch.sqlite").write_bytes(b"?" * 5000)
    with pytest.raises(OutputError, match="Move it away"):
        Store(tmp_path / "other")


@pytest.mark.parametrize(
    ("since", "now", "due"),
    [
        ("2030-05-01 07:00", "2030-05-02 05:59", False),
        ("2030-05-01 07:00", "2030-05-02 06:00", True),
        ("2030-05-01 07:00", "2030-05-09 03:00", True),  # it was off for a week
        ("2030-05-02 06:00", "2030-05-02 05:10", False),  # the clock stepped back
        ("2030-05-02 06:00", "2030-05-02 06:00", False),
        ("2030-05-02 06:00", "1970-01-02 00:01", False),  # it starts with no clock
        ("2037-01-01 00:00", "2030-05-02 06:00", True),  # they were begun under a false one
    ],
)
def test_when_totals_are_due_for_their_reset(since, now, due):
    since, now = (datetime.datetime.fromisoformat(text).timestamp() for text in (since, now))
    assert Totals(since).are_due(datetime.time(6), now) == due


def test_a_file_that_cannot_be_rotated_is_still_written(tmp_path):
    (path := tmp_path / f"{'n' * 235}.jsonl").write_bytes(b"a\n")  # too long to take a date
    os.utime(path, (0, 0))
    outlet = Outlet("json", Rotating(path, Kept()), room=4)
    outlet.put(b"b\n")
    outlet.close()
    outlet.thread.run()
    assert (path.read_bytes(), outlet.dropped, bool(outlet.error)) == (b"a\nb\n", 0, True)
