from urllib.parse import unquote, urlsplit

import pytest

from foveate import OptionError
from foveate.sources.addresses import Address


@pytest.mark.parametrize("password", ["p@ss", "a#b", "a/b", "100%", "a b:c?d&e", "@/#%", "pässwörd", "a%40b", "12/34"])
def test_f24_a_variable_holds_any_password_as_it_is(monkeypatch, password):
    monkeypatch.setenv("SECRET", password + "\n")
    address = Address.parse("rtsp://admin:${SECRET}@cam:554/live?channel=2")
    parts = urlsplit(address.target)
    assert (unquote(parts.password), parts.hostname, parts.port, parts.path) == (password, "cam", 554, "/live")
    assert address.shown == "rtsp://cam:554/live?channel=2"
    assert parts.password not in repr(address)


@pytest.mark.parametrize(("typed", "meant"), [("p@s#s/w%rd", "p@s#s/w%rd"), ("p%40ss", "p@ss"), ("a:b", "a:b")])
def test_f24_a_typed_password_may_be_raw_or_escaped(monkeypatch, typed, meant):
    monkeypatch.setenv("CAMERA", f"RTSP://admin:{typed}@cam/live")
    for text, shown in ((f"rtsp://admin:{typed}@cam/live", "rtsp://cam/live"), ("${CAMERA}", "rtsp://cam/...")):
        address = Address.parse(text)
        assert (unquote(urlsplit(address.target).password), address.shown) == (meant, shown)


@pytest.mark.parametrize(
    ("text", "kind", "shown"),
    [
        ("http://cam/video.cgi?user=admin&pwd=hunter&2", "network", "http://cam/video.cgi?user=..."),
        ("http://cam/v.cgi?channel=1&loginpas=12", "network", "http://cam/v.cgi?channel=1&loginpas=..."),
        ("http://cam/v.cgi?channel=1&p=hunter2", "network", "http://cam/v.cgi?channel=1&p=..."),
        ("rtsp://cam?password=hunter@2", "network", "rtsp://cam?password=..."),
        ("rtsp://domain/admin:hunter2@cam/x", "network", "rtsp://domain/admin:...@cam/x"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1", "network", "rtsp://cam/user=admin_password=..."),
        ("rtmp://hunter2@[::1]:1935/live", "network", "rtmp://[::1]:1935/live"),
        ("rtsp://cam/stream@2", "network", "rtsp://cam/stream@2"),
        ("rtmp://cam/live/hunter2", "network", "rtmp://cam/live/..."),
        ("rtsps://nvr:7441/aBcDeFgHiJkLmNoP?enableSrtp", "network", "rtsps://nvr:7441/..."),
        ("https://cdn/hls/3f9c0a71-d2b4-e685/a.m3u8", "network", "https://cdn/hls/..."),
        ("http://cam/video?hunter2hunter2", "network", "http://cam/video?..."),
        ("rtsp://cam/h264Preview_01_main", "network", "rtsp://cam/h264Preview_01_main"),
        ("rtsp://cam/Streaming/Channels/101", "network", "rtsp://cam/Streaming/Channels/101"),
        ("0", "usb", "0"),
        ("/dev/v4l/by-id/usb-Acme-video-index0", "usb", "/dev/v4l/by-id/usb-Acme-video-index0"),
        ("rtspsrc location=rtsp://me:hunter2@cam ! decodebin ! appsink", "gstreamer", "rtspsrc"),
        ("clips/wow ! 1.mp4", "file", "clips/wow ! 1.mp4"),
    ],
)
def test_kinds_and_what_is_shown(text, kind, shown):
    assert (Address.parse(text).kind, Address.parse(text).shown) == (kind, shown)


def test_a_path_that_exists_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0").mkdir()
    assert Address.parse("0").kind == "file"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rtps://me:hunter2@cam/", "must start with one of rtsp://"),
        ("rtsp://me:$PATH@cam/hunter2", "needs braces"),
        ("rtsp://me:hunter2", "must look like"),
        ("rtsp://me:hunter2@/live", "must look like"),
        ("rtsp://cam:554/live?password=a@hunter2", "two ways"),
        ("rtsp://me:${NOT_SET_ANYWHERE}@cam/hunter2", "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_mistakes_are_named_without_quoting(text, message):
    with pytest.raises(OptionError, match=message) as caught:
        Address.parse(text)
    assert "hunter2" not in str(caught.value)


def test_a_variable_in_the_path_may_hold_folders(monkeypatch):
    monkeypatch.setenv("KEY", "a/b c")
    assert Address.parse("rtmp://cam/live/${KEY}?k=${KEY}").target == "rtmp://cam/live/a/b%20c?k=a%2Fb%20c"


def test_a_variable_may_hold_the_start_of_an_address(monkeypatch):
    monkeypatch.setenv("RECORDER", "rtsp://me:hunter2@nvr:554/key")
    address = Address.parse("${RECORDER}/101")
    assert (address.target, address.shown) == ("rtsp://me:hunter2@nvr:554/key/101", "rtsp://nvr:554/...")
