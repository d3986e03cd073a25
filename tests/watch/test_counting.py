"""The command's totals, through changes of the config, second runs, reconnects and restarts."""

import json
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import cv2
import pytest
import yaml

from foveate import Detections
from foveate.demo.bundled import bundled_model
from foveate.demo.conveyor import NAMES, clip, scene
from support.cameras import LivePlaylist, ffmpeg, web_camera
from support.servers import PATIENCE, wait_for
from support.watching import EVERYWHERE, Watch, read_lines, write_config, write_stream

GATE = {"start": [0.34, 1], "end": [0.34, 0]}
SLOWLY = """
import os, time
from foveate.pipelines.host import HostPipeline

run = HostPipeline.run
HostPipeline.run = lambda *arguments: (time.sleep(0 if os.path.exists("hurry") else 0.3), run(*arguments))[1]
"""


def total(counts):
    return sum(number for by_class in counts.values() for number in by_class.values())


@pytest.fixture
def count(run, tmp_path, stream):
    """Runs the command on a file. Gives the live totals, this run's events and the log."""

    def count(source=stream, settings=None, **places):
        (tmp_path / "out.jsonl").unlink(missing_ok=True)
        cameras = {"belt": {"source": str(source), "anchor": "centre", **(places or {"lines": {"gate": GATE}})}}
        log = run("watch", "--config", write_config(tmp_path, cameras, **settings or {})).stderr
        counts = read_lines(tmp_path / "status.json")[0]["cameras"]["belt"]["totals"]["counts"]
        return counts, [record for record in read_lines(tmp_path / "out.jsonl") if "event" in record], log

    return count


def test_a_recording_counts_once_under_any_name_and_another_adds(count, tmp_path, stream, scenes):
    first, events, log = count()
    assert (len(events), "counted before" in log) == (total(first["gate"]), False)
    again, repeated, log = count(shutil.copy(stream, tmp_path / "copy.mp4"))
    assert (again, repeated, "counted before" in log) == (first, [], True)

    other = write_stream(tmp_path / "copy.mp4", [it.image for it in scenes[::-1]])
    both, more, _ = count(other)
    assert both["gate"]["forward"] == first["gate"]["forward"]
    assert sum(both["gate"]["backward"].values()) == len(more) > 0
    assert not {it["track_id"] for it in events} & {it["track_id"] for it in more}


@pytest.mark.parametrize("suffix", [".ts", ".mkv", ".avi"])
def test_of_a_recording_that_has_grown_only_the_new_part_counts(count, tmp_path, suffix):
    whole = write_stream(tmp_path / "whole.ts", [it.image for it in clip(1, 120, (180, 320))][::2])
    growing = tmp_path / f"growing{suffix}"
    ffmpeg("-i", whole, "-c", "copy", "-frames:v", 35, growing)
    shorter = shutil.copy(growing, tmp_path / f"shorter{suffix}")
    places = {"lines": {"gate": GATE}, "zones": EVERYWHERE}
    part, _, _ = count(growing, **places)
    ffmpeg("-y", "-i", whole, "-c", "copy", growing)
    grown, _, _ = count(growing, **places)
    at_once, _, _ = count(growing, {"state": "other"}, **places)
    assert 0 < total(part["gate"]) < total(grown["gate"])
    assert grown == at_once == count(shorter, {"state": "other"}, **places)[0]


@pytest.mark.parametrize(
    "lines",
    [{"gate": {"start": GATE["end"], "end": GATE["start"]}}, {"gate": GATE | {"classes": ["nut"]}}, {"other": GATE}],
    ids=["reversed", "limited to a class", "deleted"],
)
def test_a_line_that_is_changed_closes_its_totals_and_starts_afresh(count, tmp_path, lines):
    before, _, _ = count()
    after, events, _ = count(lines=lines)
    assert after == count(settings={"state": "other"}, lines=lines)[0] != before
    assert [(it["place"], it["counts"]) for it in events if it["event"] == "closed"] == [("gate", before["gate"])]
    with closing(sqlite3.connect(tmp_path / "state" / "watch.sqlite")) as database:
        [(text,)] = database.execute("SELECT json FROM totals")
    assert [it["counts"] for it in json.loads(text)["closed"]] == [before["gate"]]


def test_a_reset_takes_closed_totals_with_it_and_a_recording_stays_counted(count, clock, monkeypatch):
    clock.install(monkeypatch.setattr)
    daily = {"reset_at": "03:00"}
    before, _, _ = count(settings=daily)
    count(settings=daily, lines={"other": GATE})
    for closed in ([before["gate"]], []):
        clock.step(25 * 3600)
        counts, [reset], _ = count(settings=daily, lines={"other": GATE})
        assert counts == {"other": {"forward": {}, "backward": {}}}
        assert [it["counts"] for it in reset["totals"].get("closed", [])] == closed


def test_a_zone_with_its_corners_listed_another_way_is_the_same_zone(count):
    corners = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
    before, _, _ = count(zones={"bay": {"points": corners}})
    assert count(zones={"bay": {"points": corners[1::-1] + corners[:1:-1]}})[:2] == (before, [])


def test_totals_of_the_released_state_carry_on_where_their_places_fit(count, tmp_path):
    released = Path(__file__).with_name("released_state")
    shutil.copytree(released / "state", tmp_path / "state")
    old = Counter(it.get("line") or it["zone"] for it in read_lines(released / "events.jsonl") if "total" in it)
    camera = yaml.safe_load((released / "cameras.yaml").read_text())["cameras"]["belt"]
    bolts_only = {"bay": camera["zones"]["bay"] | {"classes": ["bolt"]}}
    counts, events, _ = count(lines=camera["lines"], zones=bolts_only)
    assert total(counts["gate"]) == old["gate"] + sum(it["event"] == "cross" for it in events) > old["gate"] > 0
    assert [(it["place"], total(it["counts"])) for it in events if it["event"] == "closed"] == [("bay", old["bay"])]


def test_a_line_that_is_added_in_the_middle_of_a_recording_counts_all_of_it(count, tmp_path, stream):
    expected, _, _ = count(settings={"state": "other"})
    (tmp_path / "out.jsonl").unlink()
    camera = {"source": str(stream), "anchor": "centre"}
    write_config(tmp_path, {"belt": camera | {"zones": EVERYWHERE}})
    with Watch(tmp_path, prelude=SLOWLY).start() as watch:
        watch.wait_for_frames(12)
        write_config(tmp_path, {"belt": camera | {"lines": {"gate": GATE}}})
        watch.reload()
        wait_for(lambda: watch.log().count("Watching") == 2)
        (tmp_path / "hurry").touch()
        assert watch.process.wait(PATIENCE) == 0
    assert watch.status()["cameras"]["belt"]["totals"]["counts"] == expected


def test_a_result_that_is_reused_for_a_still_scene_proves_no_phantom(count, tmp_path, scenes, monkeypatch):
    calls = []

    def run(pipeline, frames, options):
        calls.append(None)
        phantoms = len(calls) == 2
        return [Detections([[10, 10, 40, 40]] * phantoms, [0.3] * phantoms, [0] * phantoms, names=NAMES)]

    monkeypatch.setattr("foveate.scheduling.scheduler.run_frames", run)
    still = write_stream(tmp_path / "still.mp4", [scenes[0].image] * 50)
    assert count(still, zones=EVERYWHERE, skip_still=True)[:2] == ({"all": {"enter": {}}}, [])
    assert 2 < len(calls) < 10


class Tray:
    """An MJPEG camera over parts that lie still."""

    def __init__(self):
        self.image, self.connection = scene(1, (180, 320)).image, 0

    def __call__(self, path):
        mine = self.connection
        while mine == self.connection:
            jpeg = cv2.imencode(".jpg", self.image, [cv2.IMWRITE_JPEG_QUALITY, 100])[1].tobytes()
            yield b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
            time.sleep(0.05)


def test_parked_parts_stay_through_everything_and_only_those_taken_away_leave(tmp_path, clock):
    tray = Tray()
    with web_camera(tray) as port:

        def configure(model=None, **settings):
            camera = {"source": f"http://127.0.0.1:{port}/v.mjpg", "zones": EVERYWHERE, "lines": {"gate": GATE}}
            write_config(tmp_path, {"tray": camera | settings}, model={"path": str(bundled_model())} | (model or {}))

        def reload(**settings):
            configure(**settings)
            before = watch.log().count("Watching")
            watch.reload()
            wait_for(lambda: watch.log().count("Watching") > before)

        def ids_in_view():
            return sorted(it["track_id"] for it in watch.wait_for_frames(6)[-1]["detections"])

        configure()
        with Watch(tmp_path, prelude=clock.prelude).start() as watch:
            parked = ids_in_view()
            assert watch.status()["cameras"]["tray"]["totals"]["counts"]["gate"] == {"forward": {}, "backward": {}}
            tray.connection += 1
            wait_for(lambda: watch.status()["cameras"]["tray"]["reconnects"])
            assert ids_in_view() == parked
            for settings in ({"fps": 15}, {"timeout": 30}, {"model": {"conf": 0.3}}):
                reload(**settings)
                assert ids_in_view() == parked
            tray.image = cv2.resize(tray.image, None, fx=2, fy=2)
            wait_for(lambda: watch.frames()[-1]["width"] == 640)
            assert ids_in_view() == parked
            watch.kill()
            watch.start()
            assert ids_in_view() == parked
            assert watch.stop() == 0
            assert [it["event"] for it in watch.events()] == ["enter"] * len(parked)

            clock.advance(3600)
            tray.image[:, 320:] = tray.image.mean(axis=(0, 1))
            watch.start()
            wait_for(lambda: watch.events()[-1]["event"] == "leave" and watch.wait_for_frames(6))
            staying = ids_in_view()
            tray.image[:] = tray.image.mean(axis=(0, 1))
            wait_for(lambda: sum(it["event"] == "leave" for it in watch.events()) >= len(parked))

    left = {it["track_id"]: it for it in watch.events() if it["event"] == "leave"}
    assert 0 < len(set(staying) & set(parked)) < len(parked)
    for track_id in parked:
        assert (left[track_id]["dwell"] > 3600) == (track_id in staying)
        assert track_id in staying or left[track_id]["uncertain"]


@pytest.mark.parametrize("path", ["live.m3u8", "0.ts"])
def test_what_a_stream_plays_again_after_a_restart_is_not_counted_again(count, tmp_path, stream, path):
    ffmpeg("-i", stream, "-c", "copy", tmp_path / "0.ts")
    expected, _, _ = count(settings={"state": "other"})
    (tmp_path / "out.jsonl").unlink()
    with web_camera(LivePlaylist(tmp_path, 3)) as port:
        camera = {"source": f"http://127.0.0.1:{port}/{path}", "anchor": "centre", "lines": {"gate": GATE}}
        write_config(tmp_path, {"belt": camera})
        with Watch(tmp_path).start() as watch:
            wait_for(watch.events)
            assert watch.stop() == 0
            (tmp_path / "status.json").unlink()
            watch.start()
            wait_for(lambda: (it := watch.status()["cameras"]["belt"])["processed"] + it["dropped"] >= 28)
            assert watch.stop() == 0
    assert watch.status()["cameras"]["belt"]["totals"]["counts"] == expected
    assert all(a["frame"] < b["frame"] for a, b in pairwise(watch.frames()))
