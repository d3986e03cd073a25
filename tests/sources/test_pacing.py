import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

from foveate.sources import network
from foveate.sources.addresses import Address
from foveate.sources.connection import Connection
from foveate.sources.live import LiveFeed
from foveate.sources.pacing import MOST_AHEAD, Pacer
from support.cameras import LivePlaylist, ffmpeg, number_of, numbered, self_signed, web_camera
from support.servers import wait_for
from support.watching import write_stream


def moments_of(stamps, arrivals, may_be_stored):
    pacer = Pacer(may_be_stored)
    return np.array([pacer.tick(*pair) for pair in zip(stamps, arrivals, strict=True)])


@pytest.mark.parametrize("may_be_stored", [True, False])
@pytest.mark.parametrize("period", [1, 2, 6, 10])
def test_bursts_are_spaced_as_they_were_filmed(period, may_be_stored):
    stamps = np.arange(25 * 300) / 25
    bursts = (stamps // period).astype(int)
    arrivals = (bursts + np.random.default_rng(0).uniform(0, 0.2, bursts[-1] + 1)[bursts]) * period
    moments = moments_of(stamps, arrivals, may_be_stored)
    steps = np.diff(moments)[0 if may_be_stored else 25 * period :]  # a camera's first burst is taken for a backlog
    assert steps.min() > 0.038
    assert (steps < 0.0401).mean() > 0.995
    assert (moments - arrivals).max() < 1.5 * period


@pytest.mark.parametrize("speed", [2, 10, 1000])
def test_a_file_plays_at_its_own_speed(speed):
    pacer = Pacer(may_be_stored=True)
    moments = [0.0]
    for number in range(3000):
        moments.append(pacer.tick(number / 10, max(number / 10 / speed, moments[-1] - MOST_AHEAD)))
    assert moments[1:] == pytest.approx(np.arange(3000) / 10)


@pytest.mark.parametrize("may_be_stored", [True, False])
@pytest.mark.parametrize("rate", [1, 1.1, 0.9])
def test_a_steady_camera_ends_with_no_delay_after_a_backlog_and_with_drifting_stamps(may_be_stored, rate):
    taken = np.arange(25 * 120) / 25
    arrivals = np.maximum(taken, 3)
    delays = moments_of(rate * taken, arrivals, may_be_stored) - arrivals
    assert delays[25 * 60 :].max() < 1


def test_one_stall_delays_nothing_and_its_frames_keep_their_age():
    taken = np.arange(1000) / 10
    arrivals = np.where((taken > 70) & (taken < 74), 74, taken)
    ages = arrivals - moments_of(taken, arrivals, may_be_stored=False)
    assert (ages.min() >= 0, ages[701] > 3, ages[-1]) == (True, True, pytest.approx(0))


@pytest.mark.parametrize("jump", [-1000, 1000])
def test_a_jump_in_the_stamps_is_no_pause(jump):
    taken = np.arange(100) / 10
    moments = moments_of(taken + jump * (taken >= 5), taken // 2 * 2, may_be_stored=True)
    assert np.diff(moments) == pytest.approx(0.1)


@contextmanager
def watching(url, **settings):
    """A running feed, and the number and moment of each picture that it has decoded."""
    seen = []

    class Feed(LiveFeed):
        def _offer(self, arrival, frame):
            seen.append((number_of(frame.image), arrival.moment, time.monotonic()))
            super()._offer(arrival, frame)

    feed = Feed(Address.parse(url), connection=Connection(**settings))
    feed.start(lambda: None)
    try:
        yield feed, seen
    finally:
        feed.stop()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three seconds of numbered frames, whole and in segments of one second."""
    folder = tmp_path_factory.mktemp("hls")
    clip = write_stream(folder / "clip.mp4", [numbered(number) for number in range(30)], gop=2)
    ffmpeg("-i", clip, "-c", "copy", "-hls_time", 1, "-hls_segment_filename", folder / "%d.ts", folder / "all.m3u8")
    return folder


def assert_paced(seen):
    """A busy machine may skip a few frames, but none comes twice, or sooner after the first than it was filmed."""
    numbers, moments, offered = np.array(seen).T
    assert len(numbers) > 20
    assert np.diff(numbers).min() > 0
    assert (np.diff(moments) / np.diff(numbers)).min() > 0.07
    assert (offered >= moments).all()


def test_live_hls_plays_evenly_and_is_not_replayed_after_a_reconnect(folder, monkeypatch):
    monkeypatch.setattr(network, "_LONGEST_SEGMENT", 1.0)
    opened = []
    monkeypatch.setattr(network, "login_problem", lambda url: opened.append(time.monotonic()))
    with web_camera(LivePlaylist(folder, 1)) as port, watching(f"http://127.0.0.1:{port}/a.m3u8", timeout=0.5) as it:
        wait_for(lambda: len(opened) >= 2 and time.monotonic() > opened[1] + 1.5)  # the playlist has stopped growing
    assert_paced(it[1])


def test_hls_over_tls_takes_the_login_and_the_ca_file_to_its_segments(folder, tmp_path):
    certificate = self_signed(tmp_path, "camera")
    with web_camera(LivePlaylist(folder, 1), certificate, login=b"me:a/b") as port:
        url = f"https://me:a%2Fb@127.0.0.1:{port}/live/a.m3u8"
        with watching(url, ca_file=certificate[0]) as (_, seen):
            wait_for(lambda: seen and seen[-1][0] >= 25)
        with watching(url.replace("a%2Fb", "wrong"), verify=False) as (feed, _):
            assert "refused the user name or password. The next try is in" in wait_for(lambda: feed.error)
    assert_paced(seen)


def test_a_segment_from_an_untrusted_server_is_refused(folder, tmp_path):
    trusted = self_signed(tmp_path, "camera")
    with web_camera(LivePlaylist(folder, 1), self_signed(tmp_path, "other", "IP:127.0.0.1")) as other:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttps://127.0.0.1:{other}/0.ts\n".encode()
        with (
            web_camera(lambda path: playlist, trusted) as port,
            watching(f"https://127.0.0.1:{port}/a.m3u8", ca_file=trusted[0]) as (feed, seen),
        ):
            assert "certificate is not trusted" in wait_for(lambda: feed.error)
    assert not seen


@pytest.mark.parametrize(("suffix", "has_length"), [(".ts", True), (".flv", False)])
def test_a_file_on_a_web_server_plays_once_at_its_speed(folder, tmp_path, suffix, has_length):
    ffmpeg("-i", folder / "clip.mp4", "-c", "copy", path := tmp_path / f"clip{suffix}")
    content = path.read_bytes()
    with (
        web_camera(lambda path: content if has_length else [content]) as port,
        watching(f"http://127.0.0.1:{port}/video") as (feed, seen),
    ):
        wait_for(lambda: "it is a recording" in feed.error)
    assert_paced(seen)


def test_a_feed_stops_while_its_frames_wait(folder):
    before = set(threading.enumerate())
    content = 200 * (folder / "0.ts").read_bytes()
    with web_camera(lambda path: content) as port, watching(f"http://127.0.0.1:{port}/video") as (feed, _):
        wait_for(lambda: feed.counts.received > 10 * MOST_AHEAD)
        assert feed.counts.received < 1000
    wait_for(lambda: set(threading.enumerate()) <= before, patience=MOST_AHEAD / 2)
