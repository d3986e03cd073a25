"""The client, behind a proxy to a real tritonserver that delays, drops and damages what passes."""

import threading
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest

import foveate
from foveate.triton import wire
from foveate.triton.address import TritonAddress
from foveate.triton.kserve import JSON_LENGTH
from support.compare import assert_same
from support.servers import PATIENCE, free_port, web_server
from triton_server.real import plain


class Proxy:
    """Each of `faults` deals with one request, given its handler and the server's JSON length and body."""

    def __init__(self, upstream):
        self._upstream, self.faults, self.callers = upstream, [], []

    def respond(self, handler):
        handler.protocol_version, handler.close_connection = "HTTP/1.1", False
        self.callers.append(handler.client_address)
        request = handler.rfile.read(int(handler.headers["Content-Length"]))
        with closing(HTTPConnection("127.0.0.1", self._upstream)) as connection:
            connection.request("POST", handler.path, request, dict(handler.headers))
            reply = connection.getresponse()
            (self.faults.pop(0) if self.faults else send)(handler, reply.getheader(JSON_LENGTH), reply.read())

    def load(self, name):
        return foveate.load(f"triton://127.0.0.1:{self.port}/{name}")


def send(handler, json_length, body, status=200, missing=0):
    handler.send_response(status)
    handler.send_header("Content-Length", len(body) + missing)
    if json_length:
        handler.send_header(JSON_LENGTH, json_length)
    handler.end_headers()
    handler.wfile.write(body)


def hang_up(handler, json_length, body):
    handler.close_connection = True


def cut_short(handler, json_length, body):
    send(handler, json_length, body[:-9], missing=9)
    handler.close_connection = True


def busy(handler, json_length, body):
    send(handler, None, b'{"error": "Exceeds maximum queue size"}', 503)


def say_nothing(handler, json_length, body):
    """Until the client hangs up."""


@pytest.fixture
def proxy(server):
    proxy = Proxy(server.port)
    with web_server(proxy.respond) as proxy.port:
        yield proxy


def test_one_connection_is_kept(proxy):
    model = proxy.load("colours")
    for _ in range(3):
        model(plain(1, 2, 3))
    assert (len(proxy.callers), len(set(proxy.callers))) == (4, 1)


def test_lists_and_streams_keep_requests_in_flight(proxy):
    model, together = proxy.load("colours?in_flight=4"), threading.Barrier(4, timeout=PATIENCE)

    def hold_the_large(handler, *reply):
        if int(handler.headers["Content-Length"]) > 10_000:
            together.wait()
        send(handler, *reply)

    images = [plain(*np.roll([9, 9, 200], -number)) for number in range(24)]
    images[20:] = [image.repeat(2, axis=0) for image in images[20:]]
    proxy.faults = [hold_the_large] * 48
    assert [found.top(1)[0].class_id for found in model(images)] == [0, 1, 2] * 8
    assert [found.top(1)[0].class_id for _, found in model.stream(images, parallel=True)] == [0, 1, 2] * 8
    assert len(proxy.callers) == 1 + 48
    assert not together.broken


@pytest.mark.parametrize("fault", [hang_up, cut_short, busy, say_nothing])
def test_a_lost_request_is_sent_again(proxy, bundled, belt, fault):
    model = proxy.load("belt?timeout=2" if fault is say_nothing else "belt")
    proxy.faults = [fault] * (1 if fault is say_nothing else 2)
    assert_same(model(belt), bundled(belt))
    assert not proxy.faults


def test_patience_ends_and_the_model_works_again_later(proxy):
    model = proxy.load("colours?patience=0.5")
    proxy.faults = [busy] * 100
    with pytest.raises(foveate.DeviceError, match="queue size"):
        model(plain(9, 9, 200))
    assert 95 <= len(proxy.faults) <= 98
    proxy.faults = []
    assert model(plain(9, 9, 200)).top(1)[0].class_id == 0


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda length, body: (None, b"<html>Welcome</html>"), "not KServe's"),
        (lambda length, body: ("many", body), "Can't read"),
        (lambda length, body: (2, b"[]"), "Can't read"),
        (lambda length, body: (15, b'{"outputs": []}'), "Can't read"),
        (lambda length, body: (length, body + b"more"), "don't add up"),
        (lambda length, body: (length, body[:-50]), "Can't read"),
        (lambda length, body: (length, body.replace(b'"FP32"', b'"FP16"')), "wrong type"),
        (lambda length, body: (length, body.replace(b'"version": 1', b'"version": 7')), "same version"),
        (lambda length, body: (length, body.replace(b"\xff\xff\xff", b"\xff\xfe\xff", 1)), "checksum"),
    ],
)
def test_a_damaged_or_foreign_reply_is_an_error(proxy, bundled, belt, damage, reason):
    model = proxy.load("belt")
    proxy.faults = [lambda handler, *reply: send(handler, *damage(*reply))]
    with pytest.raises(foveate.ModelError, match=reason):
        model(belt)
    assert_same(model(belt), bundled(belt))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("class_ids", lambda ids: ids + 3),
        ("scores", lambda scores: scores[1:]),
        ("mask_boxes", lambda boxes: boxes + np.array([960, 0, 0, 0])),
        ("mask_boxes", lambda boxes: boxes * np.array([1, 1, -1, -1])),
        ("mask_bits", lambda bits: bits[:-1]),
    ],
)
def test_tensors_that_do_not_fit_together_are_unreadable(bundled, belt, name, spoil):
    tensors = wire.write_result(bundled(belt))
    with pytest.raises(wire.UNREADABLE):
        wire.read_result(tensors | {name: spoil(tensors[name])}, bundled.spec, belt.shape[:2])


def test_a_wrong_port_or_name_is_named(server):
    with pytest.raises(foveate.DeviceError, match=r"refused.*HTTP port"):
        foveate.load(f"triton://127.0.0.1:{free_port()}/belt")
    with pytest.raises(foveate.DeviceError, match="unknown model: 'blet'"):
        foveate.load(server.url("blet"))


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("127.0.0.1:1", "not like"),
        (":1/belt", "not like"),
        ("127.0.0.1:port/belt", "not like"),
        ("127.0.0.1:1/a b", "not like"),
        ("127.0.0.1:1/belt/../x", "not like"),
        ("me:secret@127.0.0.1:1/belt", "no user or password"),
        ("127.0.0.1:1/belt?retries=3", "no setting 'retries'"),
        ("127.0.0.1:1/belt?timeout=nan", "timeout must be a number"),
    ],
)
def test_a_wrong_address_is_refused(rest, reason):
    with pytest.raises(foveate.OptionError, match=reason) as caught:
        TritonAddress.parse(f"triton://{rest}")
    assert "secret" not in str(caught.value)


def test_an_address_has_tritons_port_by_default():
    assert str(TritonAddress.parse("triton://[::1]/belt.v2?patience=0")) == "triton://[::1]:8000/belt.v2"
