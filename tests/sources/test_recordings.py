"""Video as recorders make it: joined, paused, squeezed, or in an unusual colour matrix."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from foveate.demo.bundled import bundled_model
from foveate.sinks.video import VideoWriter
from foveate.sources.h264 import FrameNumbers
from foveate.sources.reading import read_frames
from support.cameras import ffmpeg, number_of, numbered
from support.clips import read_clip, write_clip
from support.watching import read_lines, write_config, write_stream


def joined(folder, suffix, *pieces):
    """A file of 20 numbered frames for each piece, which is the options that ffmpeg writes it with."""
    content = b""
    for place, options in enumerate(pieces):
        clip = write_stream(folder / "clip.mp4", [numbered(20 * place + number) for number in range(20)])
        ffmpeg("-i", clip, "-c", "copy", *options.split(), folder / f"piece{suffix}")
        content += (folder / f"piece{suffix}").read_bytes()
    (folder / f"joined{suffix}").write_bytes(content)
    return folder / f"joined{suffix}"


@pytest.mark.parametrize(
    ("suffix", "pieces"),
    [
        (".mp4", ["", "-movflags faststart", ""]),
        (".mp4", ["-movflags frag_keyframe+empty_moov"] * 2),
        (".flv", ["", "", ""]),
        (".asf", ["-c wmv2 -q 2"] * 2),
        (".mkv", ["", ""]),
        (".ts", ["-output_ts_offset 5000", ""]),
        (".ts", ["", "-output_ts_offset 1.8"]),
        (".ts", ["-output_ts_offset 95441.3"]),  # its 33 bits run over
    ],
)
def test_joined_pieces_give_all_frames_at_their_speed(tmp_path, suffix, pieces):
    frames = list(read_frames(joined(tmp_path, suffix, *pieces)))
    numbers = list(range(20 * len(pieces)))
    assert [number_of(frame.image) for frame in frames] == [frame.index for frame in frames] == numbers
    assert [frame.time for frame in frames] == pytest.approx(np.divide(numbers, 10))


@pytest.mark.parametrize("last", [[], [""]])
def test_a_piece_that_ffmpeg_skips_is_reported(tmp_path, last):
    *_, error = read_frames(joined(tmp_path, ".ts", "", "-mpegts_start_pid 768", *last))
    assert "joined with a recording of another kind" in error.reason


def test_two_videos_side_by_side_are_no_join(tmp_path):
    assert len(list(read_frames(joined(tmp_path, ".ts", "-map 0 -map 0")))) == 20


@pytest.mark.parametrize(("pause", "saved_pause"), [(600, 600), (200_000, 200_000), (10**6, 715_806)])
def test_a_pause_is_kept_in_the_saved_video_and_in_its_times(tmp_path, pause, saved_pause):
    writer = VideoWriter(path := tmp_path / "paused.mp4", fps=10)
    for number in range(20):
        writer.write(numbered(number), number / 10 + pause * (number >= 10))
    writer.close()
    with av.open(path) as container:
        times = [frame.time for frame in container.decode(video=0)]
    assert np.delete(np.diff(times), 9) == pytest.approx([0.1] * 18)
    assert times[10] - times[9] == pytest.approx(saved_pause, abs=1)
    frames = list(read_frames(path))
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert frames[0].rate == 10 or pause != saved_pause


@pytest.mark.parametrize("is_full", [True, False])
def test_ycgco_gives_the_colours_that_it_was_made_from(tmp_path, belt, is_full):
    blue, green, red = np.moveaxis(belt[:180, :320] / 255, 2, 0)
    luma, chroma, black = (255, 255, 0) if is_full else (219, 224, 16)
    planes = [  # ITU-T H.273
        luma * (green / 2 + (red + blue) / 4) + black,
        chroma * (green / 2 - (red + blue) / 4) + 128,
        chroma * (red - blue) / 2 + 128,
    ]
    np.clip(np.round(planes), 0, 255).astype(np.uint8).tofile(tmp_path / "raw")
    tags = f"-c libx264 -qp 0 -colorspace ycgco -color_range {'pc' if is_full else 'tv'}".split()
    ffmpeg("-f", "rawvideo", "-pix_fmt", "yuv444p", "-s", "320x180", "-i", tmp_path / "raw", *tags, tmp_path / "a.mp4")
    [frame] = read_frames(tmp_path / "a.mp4")
    assert cv2.absdiff(frame.image, belt[:180, :320]).max() <= 3


@pytest.mark.parametrize("parallel", [True, False])
@pytest.mark.parametrize(("aspect", "size"), [(2, (480, 540)), (Fraction(2, 3), (960, 360))])
def test_a_squeezed_video_gives_the_true_objects_in_its_own_pixels(tmp_path, bundled, belt, aspect, size, parallel):
    stored = cv2.resize(belt, size, interpolation=cv2.INTER_AREA)
    path = write_clip(tmp_path / "clip.mp4", [stored], pixel_aspect=aspect)
    [(frame, found)] = bundled.stream(path, parallel=parallel, conf=0.5)
    expected = bundled(cv2.resize(read_clip(path)[0], (960, 540)), conf=0.5)
    assert (frame.image.shape, frame.pixel_aspect, len(found)) == (stored.shape, aspect, len(expected))
    boxes = expected.xyxy * np.tile(np.divide(size, (960, 540)), 2)
    for box, label, mask in zip(boxes, expected.labels, expected.masks.dense(), strict=True):
        nearest = int(np.abs(found.xyxy - box).max(1).argmin())
        ours = found.masks[nearest].dense()[0]
        wanted = cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        assert (found.xyxy[nearest], found.labels[nearest]) == (pytest.approx(box, abs=1), label)
        assert (ours & wanted).sum() / (ours | wanted).sum() > 0.9


def test_crops_of_a_squeezed_video_have_their_true_shapes(run, belt):
    write_clip("clip.mp4", [cv2.resize(belt, (480, 540))], pixel_aspect=2)
    run("predict", bundled_model(), "clip.mp4", "--save-crops", "crops", "--classes", "washer", "--conf", 0.8)
    shapes = [cv2.imread(str(path)).shape for path in Path("crops").rglob("*.jpg")]
    assert np.median([width / height for height, width, _ in shapes]) == pytest.approx(1, abs=0.15)


def test_the_aspect_key_stands_for_a_missing_flag(run, tmp_path, belt):
    stored = [cv2.resize(belt, (480, 540))]
    cameras = {
        "flagged": str(write_clip("flagged.mp4", stored, pixel_aspect=2)),
        "told": {"source": str(write_clip("plain.mp4", stored)), "aspect": "16:9"},
        "untold": "plain.mp4",
    }
    run("watch", "--config", write_config(tmp_path, cameras, {"video": "video"}))
    found = {line["camera"]: line["detections"] for line in read_lines(tmp_path / "out.jsonl") if "width" in line}
    assert found["flagged"] == found["told"] != found["untold"]
    with av.open(next(Path("video").glob("told*"))) as saved:
        assert saved.streams.video[0].sample_aspect_ratio == 2


def test_the_pixel_aspect_follows_each_joined_piece(tmp_path):
    pieces = [write_clip(tmp_path / f"{aspect}.ts", [numbered(0)] * 10, pixel_aspect=aspect) for aspect in (1, 2)]
    (tmp_path / "joined.ts").write_bytes(b"".join(piece.read_bytes() for piece in pieces))
    aspects = [frame.pixel_aspect for frame in read_frames(tmp_path / "joined.ts")]
    assert (aspects[0], aspects[-1]) == (1, 2)


def gaps(path, keep=lambda number: True):
    with av.open(path) as container:
        numbers = FrameNumbers(container.streams.video[0].codec_context.extradata)
        packets = [(at, packet) for at, packet in enumerate(container.demux(video=0)) if packet.size and keep(at)]
        return [at for at, packet in packets if numbers.skip_a_frame(bytes(packet), packet.is_keyframe)]


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
@pytest.mark.parametrize(
    "options", ["-profile:v baseline", "-bf 3", "-bf 0 -x264-params cqm=jvt:slices=3", "-bf 2 -flags +ildct"]
)
def test_whole_h264_has_no_gap_and_a_lost_frame_makes_one(tmp_path, suffix, options):
    source = "-f lavfi -t 8 -i testsrc=s=128x96:r=10 -pix_fmt yuv420p -c libx264 -g 40"
    ffmpeg(*source.split(), *options.split(), path := tmp_path / f"clip{suffix}")
    assert gaps(path) == []
    assert gaps(path, lambda number: number != 1)[0] == 2


def test_a_camera_that_always_skips_numbers_is_believed_in_the_end(tmp_path):
    path = write_stream(tmp_path / "clip.ts", [numbered(number) for number in range(80)])
    assert gaps(path, lambda number: number % 10 != 4) == [5, 15, 25]


def test_real_h264_has_no_gap(assets):
    assert [gaps(path) for path in (assets / "data" / "video").glob("*.mp4")] == [[]] * 3
