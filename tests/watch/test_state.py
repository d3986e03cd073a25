"""The state file: the released format, damage, and its repair."""

import json
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from foveate import OutputError
from foveate.watch import state_file
from foveate.watch.repair import repair_state
from foveate.watch.state_file import DamagedState, Message
from foveate.watch.store import Store
from support.delivering import LIVE, running, tick_until, totals
from support.servers import Broker, Subscriber, web_server
from support.watching import read_lines, write_config

RELEASED = Path(__file__).with_name("released_state")


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED / "state", tmp_path / "state")


def contents(folder):
    with closing(Store(folder)) as store:
        return store.totals, {name: list(store.oldest(name, 0, 9999).values()) for name in store.waiting}


def change(folder, statement, *values):
    with closing(sqlite3.connect(folder / "watch.sqlite")) as database, database:
        database.execute(statement, values)


def replace_bytes(folder, old, new):
    path = folder / "watch.sqlite"
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def test_the_released_state_comes_through_whole(tmp_path, released):
    events = read_lines(RELEASED / "events.jsonl")
    entered = Counter(event["class"] for event in events if event["event"] == "enter")
    crossed = Counter(event["class"] for event in events if event["event"] == "cross")
    state_file.check(released)
    assert (released / "watch.sqlite").read_bytes() == (RELEASED / "state" / "watch.sqlite").read_bytes()
    assert contents(released)[0]["belt"]["counts"] == {"bay": {"enter": entered}, "gate": {"forward": crossed}}
    posts = []

    def respond(request):
        posts.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.send_response(200)
        request.end_headers()

    with Broker(tmp_path).start() as broker, Subscriber(broker) as subscriber, web_server(respond) as port:
        mqtt = {"url": f"mqtt://127.0.0.1:{broker.port}", "topic": "site"}
        with running(tmp_path, mqtt=mqtt, webhook=f"http://127.0.0.1:{port}/") as outputs:
            tick_until(outputs, lambda: len(posts) == len(subscriber.on("belt/events")) == len(events))
    assert posts == list(map(json.loads, subscriber.on("belt/events"))) == events
    with closing(sqlite3.connect(released / "watch.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"since": 1}',
        '{"since": "1", "counts": {}}',
        '{"since": NaN, "counts": {}}',
        '{"since": 1, "counts": {"a": 1}}',
        '{"since": 1, "counts": {"a": {"enter": {"nut": -1}}}}',
        '{"since": 1, "counts": {"a": {"enter": {"nut": "1"}}}}',
    ],
)
def test_released_totals_of_the_wrong_shape_cost_only_their_camera(released, text, caplog):
    change(released, "INSERT INTO totals VALUES ('odd', ?)", text)
    for opener in (state_file.check, Store):
        with pytest.raises(DamagedState, match=r"totals of 'odd'.*--repair"):
            opener(released)
    repair_state(released)
    saved, messages = contents(released)
    assert (list(saved), len(messages["mqtt"]), len(messages["webhook"])) == (["belt"], 21, 21)
    assert "totals of 'odd' can't be recovered" in caplog.text


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_lost_header_and_schema_cost_nothing(tmp_path, released, is_migrated):
    whole = contents(released if is_migrated else shutil.copytree(released, tmp_path / "copy"))
    with (released / "watch.sqlite").open("r+b") as file:
        file.write(b"?" * 4096)
    repair_state(released)
    assert contents(released) == whole


def test_a_changed_digit_is_reported_by_both_commands_and_repaired(run, tmp_path):
    state = tmp_path / "state"
    with closing(Store(state)) as store:
        store.save({"a": totals(1234)}, {}, {})
    replace_bytes(state, b'"nut": 1234', b'"nut": 1284')
    config = write_config(tmp_path, {"a": LIVE})
    for arguments in (["--check"], []):
        assert "totals of 'a' have changed" in run("watch", "--config", config, *arguments, status=1).stderr
    assert "the totals of a." in run("watch", "--config", config, "--repair").stderr
    assert contents(state)[0] == {"a": totals(1234)}
    assert b'"nut": 1284' in (state / "damaged-1" / "watch.sqlite").read_bytes()
    assert "not damaged" in run("watch", "--config", config, "--repair").stderr


def test_check_reads_a_state_that_is_in_use(run, tmp_path):
    config = write_config(tmp_path, {"a": LIVE})
    with closing(Store(tmp_path / "state")) as store:
        store.save({"a": totals(1)}, {}, {})
        assert "All is in order" in run("watch", "--config", config, "--check").stdout
        change(store.folder, "UPDATE totals SET json = ?", json.dumps(totals(2)))
        assert "is damaged" in run("watch", "--config", config, "--check", status=1).stderr
        assert "Another foveate is using it" in run("watch", "--config", config, "--repair", status=1).stderr


def test_any_changed_byte_is_harmless_or_is_reported_alike_and_repaired(tmp_path):
    messages = [Message("a", True, f"id{number}", b"%030d" % number) for number in range(5)]
    with closing(Store(tmp_path / "whole")) as store:
        store.save({"a": totals(12), "b": totals(34)}, {"mqtt": messages}, {})
    whole = contents(tmp_path / "whole")
    original = (tmp_path / "whole" / "watch.sqlite").read_bytes()
    chance = random.Random(0)
    reported = 0
    for place in chance.sample([place for place, byte in enumerate(original) if byte], 80):
        damaged = bytearray(original)
        damaged[place] ^= 1 << chance.randrange(8)
        folder = tmp_path / str(place)
        folder.mkdir()
        (folder / "watch.sqlite").write_bytes(damaged)
        try:
            state_file.check(folder)
        except DamagedState:
            reported += 1
            with pytest.raises(DamagedState):
                Store(folder)
            repair_state(folder)
            saved, spool = contents(folder)
            assert all(saved[camera] == whole[0][camera] for camera in saved), place
            assert set(spool.get("mqtt", [])) <= set(messages), place
        else:
            assert contents(folder) == whole, place
    assert reported > 25


@pytest.mark.parametrize("damage", ["a page of zeros", "cut short"])
def test_a_broken_page_costs_only_the_messages_on_it(tmp_path, damage):
    messages = [Message("a", True, str(number), b"%0400d" % number) for number in range(300)]
    with closing(Store(tmp_path)) as store:
        store.save({"a": totals(300)}, {"mqtt": messages}, {})
    data = bytearray((tmp_path / "watch.sqlite").read_bytes())
    page = data.index(messages[150 if damage == "a page of zeros" else -1].body) // 4096 * 4096
    data[page:] = bytes(4096) + data[page + 4096 :] if damage == "a page of zeros" else b""
    (tmp_path / "watch.sqlite").write_bytes(data)
    repair_state(tmp_path)
    saved, spool = contents(tmp_path)
    assert saved == {"a": totals(300)}
    assert spool["mqtt"] == [message for message in messages if message.body in data]


def test_a_state_file_that_is_busy_newer_or_foreign_is_left_alone(tmp_path):
    with closing(Store(tmp_path)), pytest.raises(OutputError, match="Another foveate is using it"):
        Store(tmp_path)
    change(tmp_path, "PRAGMA user_version = 3")
    with pytest.raises(OutputError, match="newer foveate"):
        Store(tmp_path)
    (tmp_path / "watch.sqlite").write_bytes(b"?" * 5000)
    with pytest.raises(DamagedState, match="--repair"):
        Store(tmp_path)
    assert (tmp_path / "watch.sqlite").read_bytes() == b"?" * 5000
    repair_state(tmp_path)
    assert contents(tmp_path) == ({}, {})


def test_the_spool_is_bounded_and_gives_up_frames_before_events(tmp_path):
    def save(store, numbers):
        messages = [Message("a", number % 2 == 0, str(number), bytes(100)) for number in numbers]
        return store.save({}, {"mqtt": messages}, {"mqtt": 500})["mqtt"]

    def waiting(store):
        return [int(message.id) for message in store.oldest("mqtt", 0, 99).values()]

    with closing(Store(tmp_path)) as store:
        assert (save(store, range(8)), waiting(store)) == ([False] * 3, [0, 2, 4, 6, 7])
    with closing(Store(tmp_path)) as store:
        assert (save(store, range(8, 14)), waiting(store)) == ([False] * 4 + [True] * 2, [4, 6, 8, 10, 12])
        store.delivered("mqtt", store.oldest("mqtt", 0, 2))
        assert (store.waiting["mqtt"], waiting(store)) == (3, [8, 10, 12])


def test_totals_and_their_events_are_saved_together_or_not_at_all(tmp_path):
    with closing(Store(tmp_path)) as store:
        store._database.execute("PRAGMA max_page_count = 20")
        with pytest.raises(OutputError, match="disk is full"):
            store.save({"a": totals(1)}, {"mqtt": [Message("a", True, "1", bytes(200_000))]}, {"mqtt": 1e9})
        assert store.waiting["mqtt"] == 0
    assert contents(tmp_path) == ({}, {})
