"""Two long runs, side by side."""

import json
import re
from statistics import median

from support.servers import wait_for
from support.watching import read_lines


def test_f25_a_hundred_thousand_frames_of_tracking_and_counting_stay_flat(days, overloaded):
    early, late = map(json.loads, days.process.communicate(timeout=900)[0].splitlines())
    assert (late["frames"], late["crossings"] > 2000) == (100_000, True)
    assert late["objects"] < early["objects"] + 3000
    assert late["megabytes"] < 1.05 * early["megabytes"]
    assert (late["threads"], late["files"]) == (early["threads"], early["files"])
    assert late["frame_seconds"] < 2 * early["frame_seconds"]


def test_f21_after_a_minute_a_slow_model_is_still_under_a_second_behind(overloaded):
    watch, server = overloaded
    watch.wait_for_frames()

    def delays_after_a_minute():
        _trial, (began, _), *rows = read_lines(watch.folder / "delays.jsonl")
        return [delay for moment, delay in rows if moment > began + 60]

    wait_for(lambda: len(delays_after_a_minute()) > 10, patience=120)
    assert median(delays_after_a_minute()) < 1
    assert watch.stop() == 0
    server.kill()
    counts = watch.status()["cameras"]["clock"]
    assert counts["dropped"] > 4 * counts["processed"]
    assert counts["received"] - counts["processed"] - counts["dropped"] - counts["damaged"] in range(30)
    assert re.search(rf"clock: .*{counts['processed']} frames, \d+ dropped", watch.log())
