"""The MQTT output against mosquitto: refusals, older brokers, and processes that share one."""

import json
import select
import socket
import socketserver
import threading
from contextlib import closing, contextmanager, suppress

import pytest

from foveate.watch.output_config import MqttConfig
from foveate.watch.outputs.mqtt import Mqtt
from foveate.watch.state_file import Message
from support.delivering import LIVE, running, send, tick_until
from support.servers import Broker, Subscriber, wait_for

OPEN = "allow_anonymous true"
LEVEL = 8  # where a short CONNECT packet has its protocol level


def settings(port):
    return {"url": f"mqtt://127.0.0.1:{port}", "topic": "site"}


def transport(port, state):
    return closing(Mqtt(MqttConfig.model_validate(settings(port)), state))


def arrived(subscriber, camera="a"):
    return list(dict.fromkeys(int(json.loads(body)["id"]) for body in subscriber.on(f"{camera}/events")))


@contextmanager
def without_version_5(broker, answer):
    """The port of a relay to the broker, which gives an MQTT 5 client `answer` and hangs up."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            first = self.request.recv(4096)
            if first[LEVEL] == 5:
                return self.request.sendall(answer)
            with suppress(OSError), socket.create_connection(("127.0.0.1", broker.port)) as onward:
                onward.sendall(first)
                other = {self.request: onward, onward: self.request}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[source].sendall(data)
            return None

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_what_the_access_list_refuses_is_kept_and_arrives_once_it_is_allowed(tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("topic read site/#\ntopic write site/status\ntopic write site/stats\ntopic write site/a/#\n")
    with (
        Broker(tmp_path, OPEN, f"acl_file {acl}").start() as broker,
        Subscriber(broker) as subscriber,
        running(tmp_path, {"a": LIVE, "b": LIVE}, mqtt=settings(broker.port)) as outputs,
    ):
        send(outputs, range(20), camera="b")
        send(outputs, range(20, 25))
        tick_until(outputs, lambda: len(arrived(subscriber)) == 5 and outputs.status()["mqtt"].set_aside == 20)
        tick_until(outputs, lambda: "refused site/b/events (Not authorized)" in outputs.status()["mqtt"].error)
        acl.write_text("topic readwrite site/#\n")
        broker.reload()
        tick_until(outputs, lambda: len(arrived(subscriber, "b")) == 20 and not outputs.status()["mqtt"].error)
    assert arrived(subscriber, "b") == list(range(20))


def test_a_refused_status_is_reported_and_holds_up_no_event(tmp_path):
    (tmp_path / "acl").write_text("topic readwrite site/a/#\n")
    with Broker(tmp_path, OPEN, f"acl_file {tmp_path / 'acl'}").start() as broker:
        with transport(broker.port, tmp_path) as mqtt:
            assert mqtt.send([Message("a", True, "1", b"{}")]) == {}
        assert "refused site/status (Not authorized)" in mqtt.complaint


@pytest.mark.parametrize("limit", ["max_packet_size 2000", "message_size_limit 2000"])
def test_a_message_over_the_brokers_limit_is_kept_and_holds_up_no_other(tmp_path, limit):
    with Broker(tmp_path, OPEN, limit).start() as broker, Subscriber(broker) as subscriber:
        with running(tmp_path, mqtt=settings(broker.port)) as outputs:
            send(outputs, [0], padding="x" * 3000)
            send(outputs, [1, 2])
            tick_until(outputs, lambda: arrived(subscriber) == [1, 2] and outputs.status()["mqtt"].set_aside == 1)
        assert " bytes" in outputs.status()["mqtt"].error
    with Broker(tmp_path).start() as broker, Subscriber(broker) as subscriber:
        with running(tmp_path, mqtt=settings(broker.port)) as outputs:
            tick_until(outputs, lambda: arrived(subscriber) == [0])
        assert outputs.status()["mqtt"].waiting == 0


@pytest.mark.parametrize("answer", [b"\x20\x02\x00\x01", b""], ids=["says so", "hangs up"])
def test_a_broker_without_version_5_gets_all_that_it_takes(tmp_path, answer, caplog):
    large = Message("a", False, "1", bytes(3000))
    with (
        Broker(tmp_path, OPEN, "max_packet_size 2000").start() as broker,
        Subscriber(broker) as subscriber,
        without_version_5(broker, answer) as port,
        transport(port, tmp_path) as mqtt,
    ):
        refusals = mqtt.send([large, Message("a", True, "2", b"small")])
        assert wait_for(lambda: subscriber.on("a/events")) == [b"small"]
    assert (list(refusals), "hangs up on 3000 bytes" in refusals["1"].reason) == (["1"], True)
    assert caplog.text.count("has no MQTT 5") == 1


def test_boxes_flashed_from_one_image_neither_evict_nor_silence_each_other(tmp_path):
    with Broker(tmp_path).start() as broker, Subscriber(broker) as subscriber:
        with transport(broker.port, tmp_path) as one, transport(broker.port, tmp_path) as twin:
            for number in range(6):
                assert (one, twin)[number % 2].send([Message("a", True, "1", b"{}")]) == {}
            wait_for(lambda: len(subscriber.on("a/events")) == 6)
            assert subscriber.on("status") == [b"online", b"online"]
            twin.close()
            wait_for(lambda: one.send([]) or subscriber.on("status")[2:] == [b"offline", b"online"])
        wait_for(lambda: subscriber.on("status")[-1] == b"offline")


def test_a_will_that_comes_late_is_corrected_without_the_right_to_read(tmp_path, monkeypatch):
    """After a power cut, the broker may give up on the old process when the new one is already there."""
    (tmp_path / "acl").write_text("topic write site/#\nuser reader\ntopic read site/#\n")
    with (
        Broker(tmp_path, OPEN, f"acl_file {tmp_path / 'acl'}").start() as broker,
        Subscriber(broker, user="reader") as subscriber,
        transport(broker.port, tmp_path) as old,
        transport(broker.port, tmp_path) as new,
    ):
        old.send([])
        monkeypatch.setattr("foveate.watch.outputs.mqtt._STALE_WILL", 0.5)
        new.send([])
        old.close()
        wait_for(lambda: b"offline" in subscriber.on("status"))
        wait_for(lambda: new.send([]) or subscriber.on("status")[-1] == b"online")


def test_two_processes_on_a_box_each_have_their_own_status_for_good(tmp_path):
    with Broker(tmp_path).start() as broker, Subscriber(broker) as subscriber:
        with transport(broker.port, tmp_path / "first") as first:
            first.send([])
            with transport(broker.port, tmp_path / "second") as second:
                second.send([Message("b", True, "1", b"{}")])
            name = (tmp_path / "second" / "mqtt-name").read_text().strip()
            wait_for(lambda: subscriber.on(f"{name}/status") == [b"online", b"offline"])
            assert (subscriber.on("status"), subscriber.on("b/events")) == ([b"online"], [b"{}"])
        wait_for(lambda: subscriber.on("status") == [b"online", b"offline"])
    with Broker(tmp_path).start() as broker, Subscriber(broker) as subscriber:
        with transport(broker.port, tmp_path / "second") as second:  # now it starts first
            second.send([])
        wait_for(lambda: subscriber.on(f"{name}/status") == [b"online", b"offline"])
        assert subscriber.on("status") == []
