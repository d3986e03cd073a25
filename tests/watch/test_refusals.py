"""What becomes of messages that a webhook refuses, or that have nowhere to go."""

import random
import time
from contextlib import closing

import pytest

from foveate.watch.outputs.disk import Disk
from foveate.watch.store import Store
from support.delivering import make_outputs, receiving, running, send, status_of, tick_until
from support.servers import PATIENCE


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("foveate.sources.backoff._FIRST", 0.005)
    monkeypatch.setattr("foveate.sources.backoff._LONGEST", 0.02)
    monkeypatch.setattr("foveate.watch.outputs.remote._FIRST_RETRY", 0.05)
    monkeypatch.setattr("foveate.watch.outputs.remote._LONGEST_RETRY", 0.1)


def webhook(outputs):
    return outputs.status()["webhook"]


@pytest.mark.parametrize("code", [400, 403, 409, 413, 422, 500])
def test_a_bad_message_is_set_aside_shown_and_delivered_when_it_is_taken(tmp_path, code):
    with receiving(lambda number: code if number == 2 else 200) as receiver:
        with running(tmp_path, webhook=receiver.url) as outputs:
            send(outputs, range(6))
            tick_until(outputs, lambda: webhook(outputs).waiting == webhook(outputs).set_aside == 1)
            tick_until(outputs, lambda: len(receiver.taken) == 5 and f"answered {code}" in webhook(outputs).error)
            assert receiver.taken == [0, 1, 3, 4, 5]
            assert status_of(outputs).failed_outputs(was_stopped=False) == ["webhook"]
            assert status_of(outputs).failed_outputs(was_stopped=True) == []
            receiver.answer = lambda number: 200
            tick_until(outputs, lambda: not webhook(outputs).error)
        assert receiver.taken == [0, 1, 3, 4, 5, 2]
        assert (webhook(outputs).waiting, webhook(outputs).dropped) == (0, 0)


@pytest.mark.parametrize("code", [302, 400, 401, 404, 500, 503])
def test_refusing_everything_is_an_outage_after_which_all_arrive_in_order(tmp_path, code):
    with receiving(lambda number: code) as receiver:
        with running(tmp_path, webhook=receiver.url) as outputs:
            send(outputs, range(40))
            tick_until(outputs, lambda: len(receiver.asked) > 60)
            assert (webhook(outputs).waiting, webhook(outputs).dropped) == (40, 0)
            receiver.answer = lambda number: 200 if number == 0 or receiver.taken else code
            tick_until(outputs, lambda: not webhook(outputs).waiting)
        assert receiver.taken == list(range(40))


def test_a_passing_server_error_changes_no_order(tmp_path):
    with receiving(lambda number: 200 if receiver.asked.count(number) == 2 else 500) as receiver:
        with running(tmp_path, webhook=receiver.url) as outputs:
            send(outputs, range(8))
            tick_until(outputs, lambda: len(receiver.taken) == 8)
        assert receiver.taken == list(range(8))


def test_any_mix_of_bad_messages_holds_up_no_good_one_and_outlasts_a_restart(tmp_path):
    bad = set(range(50)) | set(random.Random(0).sample(range(50, 150), 60))
    good = sorted(set(range(150)) - bad)
    with receiving(lambda number: 422 if number in bad else 200) as receiver:
        with running(tmp_path, webhook=receiver.url) as outputs:
            send(outputs, range(150))
            tick_until(outputs, lambda: len(receiver.taken) == len(good) and webhook(outputs).set_aside == len(bad))
        receiver.answer = lambda number: 200
        with running(tmp_path, webhook=receiver.url) as outputs:
            tick_until(outputs, lambda: not webhook(outputs).waiting)
    assert receiver.taken == good + sorted(bad)


def test_messages_for_an_output_that_left_the_config_are_shown_and_kept(tmp_path, caplog):
    with receiving(lambda number: 503) as receiver:
        with running(tmp_path, webhook=receiver.url) as outputs:
            send(outputs, range(3))
        with running(tmp_path) as outputs:
            assert (webhook(outputs).waiting, "no longer in the config" in webhook(outputs).error) == (3, True)
            assert status_of(outputs).failed_outputs(was_stopped=False) == []
        assert "holds 3 messages for the webhook output" in caplog.text
        receiver.answer = lambda number: 200
        with running(tmp_path, webhook=receiver.url) as outputs:
            tick_until(outputs, lambda: len(receiver.taken) == 3)


def test_events_lost_to_a_full_spool_fail_even_a_stopped_run_after_a_reload(tmp_path):
    with receiving(lambda number: 503) as receiver, closing(Store(tmp_path / "state")) as store:
        before = make_outputs(tmp_path, {"webhook": {"url": receiver.url, "spool_mb": 0.001}})
        before.start(store)
        send(before, range(10), padding="x" * 150)  # five fit, at 200 bytes or a little less
        after = make_outputs(tmp_path, {"webhook": receiver.url})
        before.hand_over(after, store, time.monotonic() + PATIENCE)
        receiver.answer = lambda number: 200
        assert after.close(time.monotonic() + PATIENCE)
    assert webhook(after).lost_events == webhook(after).dropped == 10 - len(receiver.taken) > 0
    assert status_of(after).failed_outputs(was_stopped=True) == ["webhook"]


def test_by_default_events_outgrow_the_spools_size_until_the_disk_is_nearly_full(tmp_path, monkeypatch):
    with receiving(lambda number: 503) as receiver, running(tmp_path, webhook=receiver.url) as outputs:
        outputs._journal.routes["webhook"] = outputs._journal.routes["webhook"]._replace(most_bytes=100)
        send(outputs, range(10, 30))
        tick_until(outputs, lambda: webhook(outputs).waiting == 20)
        monkeypatch.setattr(Disk, "fits_frames", lambda disk: False)
        send(outputs, range(30, 35))
        tick_until(outputs, lambda: webhook(outputs).lost_events == 5)
    with closing(Store(tmp_path / "state")) as store:
        assert [int(message.id) for message in store.oldest("webhook", 0, 99).values()] == list(range(15, 35))
