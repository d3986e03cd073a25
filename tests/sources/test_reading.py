import os
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from foveate.errors import InputError
from foveate.sources.paths import find_files
from foveate.sources.reading import read_frames
from support.clips import read_clip, write_clip


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.JPG", "a.png", "notes.txt", "._a.png", "[x].png", "x.png", "deep/c.mp4", "empty/.keep"):
        Path("in", name).parent.mkdir(exist_ok=True)
        Path("in", name).touch()
    for stray in ("Thumbs.db", "@eaDir/a.png/SYNOPHOTO_THUMB_M.jpg", "$RECYCLE.BIN/old.png", "__MACOSX/b.jpg"):
        Path("in", stray).parent.mkdir(parents=True, exist_ok=True)
        Path("in", stray).touch()
    os.mkfifo("in/pipe.png")


@pytest.mark.usefixtures("tree")
@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("in", ["[x].png", "a.png", "b.JPG", "deep/c.mp4", "x.png"]),
        ("in/**", ["[x].png", "a.png", "b.JPG", "deep/c.mp4", "x.png"]),
        ("in/*.png", ["[x].png", "a.png", "x.png"]),
        ("in/[x].png", ["[x].png"]),
        ("in/__MACOSX/*", ["__MACOSX/b.jpg"]),
    ],
)
def test_files_are_found_in_name_order(source, names):
    assert list(find_files(source)) == [f"in/{name}" for name in names]


@pytest.mark.usefixtures("tree")
@pytest.mark.parametrize(
    ("source", "reason"),
    [("in/empty", "holds no images"), ("in/*.bmp", "match this pattern"), ("out", "no such file"), ("", "is empty")],
)
def test_finding_nothing_is_an_error(source, reason):
    [error] = find_files(source)
    assert reason in error.reason


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_video_frames_equal_opencvs_and_are_timed(belt, tmp_path, rotation):
    images = [belt[:90, 20 * step : 20 * step + 160].copy() for step in range(7)]
    path = write_clip(tmp_path / "clip.mp4", images, rotation=rotation)
    frames = list(read_frames(path))
    assert [(frame.index, round(frame.time, 6)) for frame in frames] == [(index, index / 10) for index in range(7)]
    assert frames[0].image.shape[0] == (160 if rotation % 180 else 90)
    for frame, expected in zip(frames, read_clip(path), strict=True):
        assert cv2.absdiff(frame.image, expected).mean() < 1


@pytest.fixture
def moving(belt):
    return [np.roll(belt, 50 * step, 1)[:180, :320].copy() for step in range(40)]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts", ".h264"])
def test_whole_videos_give_every_frame_on_time_and_no_error(moving, tmp_path, suffix):
    frames = list(read_frames(write_clip(tmp_path / f"clip{suffix}", moving)))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 10, abs=0.25 if suffix == ".avi" else 1e-6)


def test_real_videos_give_no_error(assets):
    for path in (assets / "data" / "video").iterdir():
        assert not [item for item in read_frames(path) if isinstance(item, InputError)]


def test_a_damaged_packet_is_reported_and_the_frames_after_it_are_kept(moving, tmp_path):
    path = write_clip(tmp_path / "clip.mp4", moving)
    with av.open(path) as container:
        start = list(container.demux())[7].pos
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 16)
    *frames, error = read_frames(path)
    assert (len(frames) >= 37, frames[-1].time) == (True, pytest.approx(3.9))
    assert "1 of its packets could not be decoded" in error.reason


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
def test_a_video_that_is_cut_short_says_so(moving, tmp_path, suffix):
    path = write_clip(tmp_path / f"clip{suffix}", moving)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    *frames, error = read_frames(path)
    assert 10 < len(frames) < 30
    assert "cut short" in error.reason


def test_time_keeps_rising_through_joined_recordings(moving, tmp_path):
    path = write_clip(tmp_path / "clip.ts", moving[:6])
    path.write_bytes(2 * path.read_bytes())
    assert [frame.time for frame in read_frames(path)] == pytest.approx(np.arange(12) / 10)


def test_a_mirrored_video_is_not_turned_over(moving, tmp_path):
    [frame] = read_frames(write_clip(tmp_path / "clip.mp4", moving[:1], mirrored=True))
    assert cv2.absdiff(frame.image, moving[0][:, ::-1].copy()).mean() < 3


@pytest.mark.usefixtures("tree")
def test_linked_folders_are_walked_but_not_for_ever():
    Path("top").mkdir()
    Path("top/link").symlink_to("../in/deep")
    Path("in/deep/back").symlink_to("../../top")
    assert list(find_files("top")) == ["top/link/c.mp4"]


def test_f27_a_phones_video_is_upright_and_keeps_its_uneven_times(moving, tmp_path):
    path, milliseconds = tmp_path / "Übung [1] 動画.MOV", [0, 33, 67, 400, 417, 1900]
    with av.open(str(path), "w", format="mov") as container:
        stream = container.add_stream("libx264", 30, options={"crf": "10"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt, codec.time_base = 320, 180, "yuv420p10le", Fraction(1, 1000)
        stream.set_display_rotation(-90)
        for image, pts in zip(moving, milliseconds, strict=False):
            frame = av.VideoFrame.from_ndarray(np.rot90(image).copy(), format="bgr24")
            frame.pts, frame.time_base = pts, codec.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    frames = list(read_frames(tmp_path))
    assert [1000 * frame.time for frame in frames] == pytest.approx(milliseconds)
    assert max(cv2.absdiff(frame.image, image).mean() for frame, image in zip(frames, moving, strict=False)) < 4
    assert (type(frames[0].rate), type(frames[0].pixel_aspect)) == (Fraction, Fraction)


def test_a_title_that_is_not_utf8_does_no_harm(moving, tmp_path):
    path = write_clip(tmp_path / "clip.mkv", moving[:2])
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert [frame.index for frame in read_frames(path)] == [0, 1]


@pytest.mark.parametrize(
    ("suffix", "spoil", "reason"),
    [
        (".mkv", lambda data: data.replace(b"ISO/AVC", b"ISO/XYZ"), "no decoder"),
        (".mp4", lambda data: data[: len(data) // 2], "can't be read as a video"),
        (".mp4", lambda data: b"", "can't be read as a video"),
        (".h264", lambda data: data[:-500], "guessed at parts of 1 of its frames"),
    ],
)
def test_a_spoilt_video_is_named(moving, tmp_path, suffix, spoil, reason):
    path = write_clip(tmp_path / f"clip{suffix}", moving[:6])
    path.write_bytes(spoil(path.read_bytes()))
    *_, error = read_frames(path)
    assert (error.source, reason in error.reason) == (str(path), True)
