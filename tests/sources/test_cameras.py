import logging
import threading
import time
import traceback
from contextlib import closing, contextmanager
from itertools import count, islice, pairwise
from urllib.parse import quote

import cv2
import numpy as np
import pytest

from foveate import Frame, InputError
from foveate.demo.conveyor import clip
from foveate.sources import backoff
from foveate.sources.addresses import Address
from foveate.sources.connection import Connection
from foveate.sources.feed import Packet
from foveate.sources.live import LiveFeed, newest_frames
from foveate.sources.pacing import CaptureClock
from support.cameras import copy_packets
from support.servers import PASSWORD, PATIENCE, USER, CameraServer, free_port, wait_for, web_server
from support.watching import write_stream

SIZE = (180, 320)


@pytest.fixture(scope="module")
def images():
    return [scene.image for scene in clip(1, 30, SIZE)]


@pytest.fixture(scope="module")
def server(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("cameras")
    with CameraServer(folder).start() as server:
        h264 = write_stream(folder / "h264.mp4", images)
        server.send(h264, "public/h264")
        server.send(h264, "private/h264")
        server.send(write_stream(folder / "h265.mp4", images, "libx265"), "public/h265")
        for path in ("public/h264", "public/h265", "private/h264"):
            first(server.url(path).replace("//", f"//{USER}:{quote(PASSWORD, safe='')}@"), 1)
        yield server


def first(url, number, **options):
    with closing(newest_frames(Address.parse(url), **options)) as items:
        return list(islice((item for item in items if not isinstance(item, InputError)), number))


def is_whole(image, images):
    """An intact frame differs from its original by about 3, and one made from the wrong reference by 8 or more."""
    return min(cv2.absdiff(image, original).mean() for original in images) < 6


@contextmanager
def running(url):
    feed = LiveFeed(Address.parse(url))
    feed.start(lambda: None)
    try:
        yield feed
    finally:
        feed.stop()


@pytest.mark.parametrize("url", ["rtsp://{rtsp}/public/h264", "rtsp://{rtsp}/public/h265", "rtmp://{rtmp}/public/h264"])
def test_f23_a_stream_joined_at_any_time_starts_whole(server, images, url):
    """The server speaks TCP alone."""
    frames = first(url.format(rtsp=f"127.0.0.1:{server.port}", rtmp=f"127.0.0.1:{server.rtmp_port}"), 3)
    assert all(is_whole(frame.image, images) for frame in frames)
    assert frames[0].index < frames[1].index < frames[2].index
    assert abs(frames[-1].time - time.time()) < 30


@pytest.mark.parametrize(
    ("codec", "lost"), [("libx265", {13}), ("libx265", {10}), ("libx264", set()), ("libx264", {13})]
)
def test_f23_frames_that_lack_their_reference_are_skipped_and_counted(tmp_path, images, codec, lost):
    """The stream is joined at frame 4 and has a key frame at each tenth."""
    write_stream(tmp_path / "whole.ts", images, codec)
    copy_packets(tmp_path / "whole.ts", tmp_path / "holed.ts", lambda number: number >= 4 and number not in lost)
    expected = [number for number in range(10, 30) if not any(gap <= number < 20 for gap in lost)]
    seen, content, done = [], (tmp_path / "holed.ts").read_bytes(), threading.Event()

    def respond(request):
        request.send_response(200)
        request.end_headers()
        request.wfile.write(content)
        request.wfile.flush()
        done.wait(PATIENCE)

    # Every picture is wanted here, so they are taken from the decoder and not from a feed, which keeps only the newest.
    class Recording(LiveFeed):
        def _offer(self, arrival, frame):
            seen.append(frame.image)

    with web_server(respond) as port:
        feed = Recording(Address.parse(f"http://127.0.0.1:{port}/"), connection=Connection(timeout=60))
        feed.start(lambda: None)
        wait_for(lambda: len(seen) + feed.counts.damaged >= 26 - len(lost) - 2)  # the demuxer holds the last two
        feed.stop()
        done.set()
    assert len(seen) >= 8
    assert all(is_whole(image, [images[number]]) for image, number in zip(seen, expected, strict=False))
    assert feed.counts.damaged == 26 - len(lost) - len(expected)


def test_mjpeg_over_http_passes_over_a_broken_picture(bundled, images):
    def respond(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
        request.end_headers()
        for number in count():
            jpeg = cv2.imencode(".jpg", images[number % 30])[1].tobytes()[: 100 if number % 3 == 2 else None]
            head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            request.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(0.03)

    with web_server(respond) as port, closing(bundled.stream(f"http://127.0.0.1:{port}/video")) as results:
        for frame, found in islice(results, 8):
            assert is_whole(frame.image, images)
            assert len(found) > 5


def test_a_camera_is_tracked_at_a_stride(server, bundled):
    with closing(bundled.track(server.url("public/h264"), stride=4)) as results:
        pairs = list(islice(results, 4))
    assert all(later.index - earlier.index >= 4 for (earlier, _), (later, _) in pairwise(pairs))
    assert all(len(found.track_ids) == len(found) for _, found in pairs)
    assert any(len(found) for _, found in pairs)


def test_stream_gives_the_newest_frame_and_leaves_no_thread(server, bundled):
    before = set(threading.enumerate())
    with closing(bundled.stream(server.url("public/h264"), classes="nut")) as results:
        early, _ = next(results)
        time.sleep(1.5)
        late, found = next(results)
    assert late.index - early.index > 3
    assert (late.source, set(found.labels)) == (server.url("public/h264"), {"nut"})
    wait_for(lambda: set(threading.enumerate()) <= before)


def test_f24_stream_shows_no_password_right_or_wrong(server, bundled, monkeypatch, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    url = server.url("private/h264").replace("//", f"//{USER}:${{SECRET}}@")
    monkeypatch.setenv("SECRET", PASSWORD)
    with closing(bundled.stream(url)) as results:
        frame, _ = next(results)
    monkeypatch.setenv("SECRET", PASSWORD + "x")
    with pytest.raises(InputError, match="refused the user name or password") as caught:
        next(bundled.stream(url))
    shown = [repr(frame), *traceback.format_exception(caught.value), caplog.text, *capfd.readouterr()]
    assert PASSWORD[:3] not in "".join(shown)
    assert caught.value.__context__ is None


def test_without_nvdec_the_cpu_decodes(server, images):
    assert is_whole(first(server.url("public/h264"), 1, nvdec=99)[0].image, images)


def test_a_recording_on_a_web_server_is_not_played_for_ever(tmp_path, images, bundled):
    content = write_stream(tmp_path / "clip.mkv", images).read_bytes()

    def respond(request):
        request.send_response(200)
        request.end_headers()
        request.wfile.write(content)

    with web_server(respond) as port, pytest.raises(InputError, match="it is a recording"):
        next(bundled.stream(f"http://127.0.0.1:{port}/clip.mkv"))


def test_a_usb_camera_is_opened_again_when_it_is_lost(monkeypatch, bundled, images):
    opened, errors = [], []

    class Device:
        def __init__(self, index):
            self.left, self.released = 3, False
            opened.append((index, self))

        def isOpened(self):
            return len(opened) > 1

        def read(self):
            time.sleep(0.05)
            self.left -= 1
            return (True, images[0]) if self.left >= 0 else (False, None)

        def release(self):
            self.released = True

    monkeypatch.setattr(cv2, "VideoCapture", Device)
    with closing(bundled.stream(2, on_error=errors.append)) as results:
        assert [frame.source for frame, _ in islice(results, 4)] == ["2"] * 4
    wait_for(lambda: all(device.released for _, device in opened))
    assert len(opened) >= 3
    assert {index for index, _ in opened} == {2}
    assert "plugged in" in errors[0].reason


def test_f21_a_slow_decoder_skips_to_the_newest_key_frame(monkeypatch, images):
    decoded = []

    def packets(self):
        for number in count():
            time.sleep(0.01)

            def decode(after_gap, number=number):
                time.sleep(0.05)
                decoded.append(number)
                return [Frame(images[0])]

            yield Packet(None, number % 20 == 0, decode)

    monkeypatch.setattr(LiveFeed, "_packets", packets)
    with running("0") as feed:
        wait_for(lambda: feed.counts.received > 200)
    assert decoded[-1] > 100  # without skipping it would be near 40
    assert all(later == earlier + 1 or later % 20 == 0 for earlier, later in pairwise(decoded))


def test_f22_retries_back_off_to_five_seconds(monkeypatch):
    now, waits = [0.0], []
    clock = type(
        "Clock", (), {"monotonic": lambda: now[0], "sleep": lambda seconds: now.append(now.pop() + seconds + 1e-9)}
    )
    monkeypatch.setattr(backoff, "time", clock)
    retries = backoff.Backoff(threading.Event())
    for _ in range(12):
        began = now[0]
        retries.wait()
        waits.append(now[0] - began)
    assert waits[0] < 0.3
    assert all(4 <= wait < 5.001 for wait in waits[5:])


def test_a_camera_that_is_off_says_so(bundled):
    with pytest.raises(InputError, match="Connection refused"):
        next(bundled.stream(f"rtsp://127.0.0.1:{free_port()}/live"))


def test_the_capture_clock_evens_out_jitter():
    taken, clock = np.arange(300) / 25, CaptureClock()
    arrivals = 100 + taken + np.random.default_rng(0).uniform(0, 0.035, 300)
    moments = np.array([clock.tick(*pair) for pair in zip(taken, arrivals, strict=True)])
    assert np.diff(moments).std() < np.diff(arrivals).std() / 2
    assert (moments <= arrivals).all()


def test_f22_frames_that_were_held_up_keep_their_age():
    clock = CaptureClock()
    for number in range(10):
        clock.tick(number / 10, number / 10)
    ages = [5 - clock.tick(number / 10, 5) for number in range(10, 51)]  # four seconds' frames, all at once
    assert min(ages[:20]) > 1
    assert ages[-1] == 0


@pytest.mark.parametrize("stamp", [lambda n: n / 25, lambda n: n, lambda n: n % 7 / 5, lambda n: None])
def test_the_capture_clock_survives_false_stamps(stamp):
    """The camera really sends five frames a second."""
    clock = CaptureClock()
    assert all(0 <= number / 5 - clock.tick(stamp(number), number / 5) < 0.7 for number in range(1000))


@pytest.mark.parametrize("fps", [0.5, 2.5])
def test_a_camera_far_slower_than_its_stamps_stays_fresh(fps):
    clock = CaptureClock()
    ages = [number / fps - clock.tick(number / 25, number / fps) for number in range(100)]
    assert max(ages[3:]) < 0.7
