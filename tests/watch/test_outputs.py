"""The parts that keep things bounded and durable, each alone."""

import datetime
import threading
import time
from itertools import pairwise

import pytest

from foveate.watch.outputs.output import FileOutput
from foveate.watch.totals import Totals
from support.servers import wait_for


def test_a_stuck_output_drops_frames_keeps_events_and_says_so(caplog):
    written, free = [], threading.Event()

    class Stuck:
        def write(self, items):
            written.extend(items)
            free.wait()

        tidy = close = lambda self: None

    class WithEvents(FileOutput):
        def _is_event(self, item):
            return item in (49, 99)

    output = WithEvents("test", Stuck(), room=4)
    output.thread.start()
    output.put("first")
    wait_for(lambda: written)
    for number in range(100):
        output.put(number)
    output.tick()
    free.set()
    output.close()
    output.thread.join()
    assert (written, output.drops.count) == (["first", 0, 1, 2, 3, 49, 99], 94)
    assert "The test output has dropped 94 so far. It is too slow." in caplog.text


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


@pytest.mark.parametrize(
    ("zone", "first_day"),
    [
        ("Europe/Berlin", "2030-03-29"),
        ("Europe/Berlin", "2030-10-25"),
        ("America/Nuuk", "2030-03-28"),  # 23:00 to midnight is left out
        ("America/Santiago", "2030-04-04"),  # that hour comes twice
        ("America/Havana", "2030-11-01"),
        ("Australia/Lord_Howe", "2030-10-04"),
    ],
)
@pytest.mark.parametrize("reset_at", ["00:00", "00:30", "02:15", "23:30"])
def test_totals_are_reset_once_a_day_where_clocks_change(monkeypatch, zone, first_day, reset_at):
    try:
        monkeypatch.setenv("TZ", zone)
        time.tzset()
        start = int(datetime.datetime.fromisoformat(f"{first_day} 12:00").timestamp())
        assert time.localtime(start).tm_gmtoff != time.localtime(start + 5 * 86400).tm_gmtoff
        resets = [start]
        for now in range(start, start + 5 * 86400, 300):
            if Totals(resets[-1]).are_due(datetime.time.fromisoformat(reset_at), now):
                resets.append(now)
    finally:
        monkeypatch.undo()
        time.tzset()
    hours = [(later - earlier) / 3600 for earlier, later in pairwise(resets[1:])]
    assert len(hours) == 4
    assert 23 <= min(hours) <= max(hours) <= 25
