"""Certificates, proxies and logins."""

import base64
import os
import time
from contextlib import ExitStack, closing

import pytest

from foveate import InputError, OptionError
from foveate.sources.addresses import Address
from foveate.sources.connection import Connection
from foveate.sources.live import LiveFeed, newest_frames
from foveate.sources.logins import Login
from support.cameras import refusing_camera, self_signed
from support.servers import wait_for

MD5 = 'Digest realm="camera", nonce="1234"'
SHA256 = f"{MD5}, algorithm=SHA-256"


def first_error(url, **settings):
    with closing(newest_frames(Address.parse(url), connection=Connection(timeout=30, **settings))) as items:
        return next(items).reason


def logins(requests):
    return sum("Authorization:" in request for request in requests)


@pytest.mark.parametrize("scheme", ["rtsps", "https", "rtmps"])
def test_an_untrusted_camera_is_sent_nothing_and_the_error_names_the_keys(tmp_path, scheme):
    requests = []
    other, _ = self_signed(tmp_path, "other")
    with refusing_camera(requests, MD5, certificate=self_signed(tmp_path, "camera", "IP:127.0.0.1")) as port:
        for settings in ({}, {"ca_file": other}):
            error = first_error(f"{scheme}://me:hunter2@127.0.0.1:{port}/a/b", **settings)
            assert all(part in error for part in ("certificate is not trusted (self", "`ca_file`", "`verify: false`"))
    assert not requests


@pytest.mark.parametrize("scheme", ["rtsps", "https"])
@pytest.mark.parametrize("trust", ["ca_file", "misnamed", "system", "none"])
def test_a_trusted_camera_is_sent_the_login(tmp_path, monkeypatch, scheme, trust):
    requests = []
    certificate = self_signed(tmp_path, "camera", None if trust == "misnamed" else "IP:127.0.0.1")
    settings = {"none": {"verify": False}, "system": {}}.get(trust, {"ca_file": certificate[0]})
    if trust == "system":
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
    with refusing_camera(requests, MD5, certificate=certificate) as port:
        assert "refused the user name" in first_error(f"{scheme}://me:pw@127.0.0.1:{port}/a", **settings)
    assert logins(requests) == 1


def test_a_certificate_for_another_name_is_refused(tmp_path, monkeypatch):
    certificate = self_signed(tmp_path, "camera", "DNS:elsewhere.example")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
    with refusing_camera([], MD5, certificate=certificate) as port:
        assert "not trusted (IP address mismatch" in first_error(f"rtsps://127.0.0.1:{port}/a")


def test_stream_takes_the_same_settings(tmp_path, bundled):
    certificate = self_signed(tmp_path, "camera")
    with refusing_camera([], MD5, certificate=certificate) as port:
        url = f"rtsps://127.0.0.1:{port}/a"
        for settings in ({"verify": False}, {"ca_file": certificate[0]}):
            with pytest.raises(InputError, match="the address has no USER:PASSWORD@"):
                next(bundled.stream(url, **settings))
        with pytest.raises(OptionError, match="holds no certificate"):
            bundled.stream(url, ca_file=certificate[1])


@pytest.mark.parametrize(("scheme", "path"), [("http", "a"), ("https", "a"), ("https", "a.m3u8"), ("rtsps", "a")])
def test_a_proxy_is_used_only_if_asked_for(tmp_path, monkeypatch, scheme, path):
    direct = []
    proxied = []
    certificate = self_signed(tmp_path, "camera") if scheme.endswith("s") else None
    with refusing_camera(direct, MD5, certificate=certificate) as port, refusing_camera(proxied) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy}")
        monkeypatch.setenv("no_proxy", "127.0.0.0/8")
        first_error(f"{scheme}://me:one@127.0.0.1:{port}/{path}", verify=False, proxy=True)
        assert proxied
        proxied.clear()
        direct.clear()
        first_error(f"{scheme}://me:two@127.0.0.1:{port}/{path}", verify=False)
    assert (logins(direct), proxied) == (1, [])
    assert os.environ["no_proxy"].startswith("127.0.0.0/8")


@pytest.mark.parametrize(("scheme", "channels", "most"), [("rtsp", 1, 3), ("http", 1, 3), ("rtsp", 16, 4)])
def test_a_wrong_password_is_tried_under_five_times_in_half_an_hour(clock, monkeypatch, scheme, channels, most):
    clock.install(monkeypatch.setattr)
    requests = []
    with refusing_camera(requests, MD5) as port, ExitStack() as stack:
        urls = [f"{scheme}://me:wrong@127.0.0.1:{port}/{number}" for number in range(channels)]
        feeds = [LiveFeed(Address.parse(url)) for url in urls]
        for feed in feeds:
            feed.start(lambda: None)
            stack.callback(feed.stop)
        wait_for(lambda: all("refused the user name or password" in feed.error for feed in feeds))
        assert any("The next try is in 5 minutes" in feed.error for feed in feeds)
        at_first = logins(requests)
        for _ in range(29):
            clock.advance(60)
            time.sleep(0.03)
        wait_for(lambda: logins(requests) > at_first)
    assert at_first == min(channels, 2)
    assert logins(requests) <= most


def test_a_login_that_worked_gets_one_more_try_and_holds_no_other_channel_back():
    first, *others = (Login("rtsp://me:pw@recorder/") for _ in range(9))
    assert sum(login.may_try() for login in [first, *others]) == 2
    first.accepted()
    assert all(login.may_try() for login in others)
    assert [first.refused() for _ in range(6)] == [0, 300, 900, 1800, 1800, 1800]


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
@pytest.mark.parametrize("challenges", [[SHA256], [MD5, SHA256], [SHA256, MD5]])
def test_a_digest_that_ffmpeg_cannot_answer_is_not_called_a_wrong_password(scheme, challenges):
    requests = []
    with refusing_camera(requests, *challenges) as port:
        error = first_error(f"{scheme}://me:pw@127.0.0.1:{port}/a")
    assert ("refused the user name or password" if logins(requests) else "asks for SHA-256 Digest") in error


def test_a_login_is_sent_whole_or_not_at_all(monkeypatch):
    requests = []
    with refusing_camera(requests, 'Basic realm="camera"') as port:
        url = f"rtsp://me:${{SECRET}}@127.0.0.1:{port}/a"
        monkeypatch.setenv("SECRET", longest := "!$&+:;=ü" * 13 + "#/x")
        first_error(url)
        assert f"Basic {base64.b64encode(f'me:{longest}'.encode()).decode()}" in "".join(requests)
        requests.clear()
        monkeypatch.setenv("SECRET", longest + "x")
        assert "too long for FFmpeg: 128 bytes, and it takes 127" in first_error(url)
    assert not requests
