"""H.264 in MP4, as browsers play it."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from io import BytesIO, FileIO
from numbers import Real
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from foveate.arrays import Image
from foveate.errors import OptionError, OutputError
from foveate.files import append_whole, writing
from foveate.options import positive_number
from foveate.sources.images import Picture, read_image

_USUAL_FPS = 25
# Ticks in a second. They are few, so that a pause of days in a recording fits the 31 bits that MP4 has for it.
_TICKS = 3000
_NTSC_TICKS = 2997  # for rates such as 29.97
_LONGEST_PAUSE = 2**31 - 2**16  # ticks, which is 8 days
_BT709 = 1  # FFmpeg's number for that matrix, those primaries and that transfer curve


class VideoWriter:
    """Writes pictures to an MP4 file. However the run ends, the file plays, and lacks at most its last second.

    `fps` may be a frame's `rate`, and None, which is a camera's, means 25. `pixel_aspect` is a pixel's width over its
    height. The first picture sets the video's size, and later ones are scaled to that.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        fps: float | Fraction | None = _USUAL_FPS,
        pixel_aspect: float | Fraction = 1,
    ) -> None:
        self._path = Path(path)
        if self._path.suffix.lower() != ".mp4":
            raise OptionError(f"VideoWriter writes H.264 in MP4, so end the name in .mp4, not as {self._path}.")
        self._rate = _ratio("fps", _USUAL_FPS if fps is None else fps)
        aspect = _ratio("pixel_aspect", pixel_aspect)
        self._converter = VideoReformatter()
        self._ticks = _NTSC_TICKS if self._rate.denominator == 1001 else _TICKS
        self._start: float | None = None  # the first picture's time
        self._next_time = 0.0  # for a picture that has none of its own
        self._last_tick = -1
        self._cut = 0  # ticks that were taken out of longer pauses
        # FFmpeg calls back into Python to write. On the main thread, Ctrl-C could land there, and PyAV drops it.
        self._thread = ThreadPoolExecutor(1, "foveate-encoder")
        with writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.unlink(missing_ok=True)  # or we would write through a link into another file
            self._disk_file = FileIO(self._path, "x")
        self._file = _StagedFile(self._disk_file)
        self._run(lambda: self._open(aspect))

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def write(self, picture: Picture, time: float | None = None) -> None:
        """Add a picture. `time` is in seconds on any clock, such as a frame's; by default, 1 / fps after the last."""
        if self._disk_file.closed:
            raise OutputError(f"Can't write {self._path}: it is closed. Write inside the `with` block.")
        seconds = self._next_time if time is None else time
        if not (isinstance(seconds, Real) and math.isfinite(seconds)):
            raise OptionError(f"time is a number of seconds, such as frame.time, not {time!r}.")
        image = np.ascontiguousarray(read_image(picture))
        self._run(lambda: self._encode(image, float(seconds)))
        self._next_time = seconds + 1 / self._rate

    def close(self) -> None:
        """Finish the file. Closing it again does nothing."""
        if not self._disk_file.closed:
            with self._disk_file, self._thread:
                self._run(self._finish)

    def _run(self, step: Callable[[], None]) -> None:
        """Take a step on the encoder's thread, and put what it wrote on the disk."""

        def run_and_commit() -> None:
            step()
            self._file.commit()

        try:
            with writing(self._path):
                self._thread.submit(run_and_commit).result()
        except av.FFmpegError as error:
            raise OutputError(f"Can't write {self._path}: {error.strerror}.") from error

    def _open(self, pixel_aspect: Fraction) -> None:
        # Fragments while it grows, so that a killed run leaves a playable file; an ordinary MP4 once closed.
        flags = {
            "movflags": "hybrid_fragmented+frag_keyframe",
            "frag_duration": "500000",
            "flush_packets": "1",
            "video_track_timescale": str(self._ticks),
        }
        self._container = av.open(self._file, "w", format="mp4", container_options=flags)
        # Speed over size: the encoder shares its cores with the network.
        settings = {"preset": "superfast", "crf": "23", "bf": "0", "g": str(max(round(2 * self._rate), 1))}
        self._stream = self._container.add_stream("libx264", self._rate.limit_denominator(1001), options=settings)
        codec = self._stream.codec_context
        codec.pix_fmt = "yuv420p"
        codec.time_base = Fraction(1, self._ticks)
        codec.sample_aspect_ratio = pixel_aspect
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709

    def _encode(self, image: Image, seconds: float) -> None:
        codec = self._stream.codec_context
        if self._start is None:
            self._start = seconds
            codec.height, codec.width = (max(side - side % 2, 2) for side in image.shape[:2])  # 4:2:0 needs even sides
        if 0 <= image.shape[0] - codec.height <= 1 and 0 <= image.shape[1] - codec.width <= 1:
            image = image[: codec.height, : codec.width]  # dropping an odd line beats blurring all of them
        picture = av.VideoFrame.from_numpy_buffer(image, format="bgr24")
        frame = self._converter.reformat(
            picture, codec.width, codec.height, "yuv420p", dst_colorspace=Colorspace.ITU709
        )
        tick = round((seconds - self._start) * self._ticks)
        self._cut = max(self._cut, tick - self._last_tick - _LONGEST_PAUSE)
        frame.pts = self._last_tick = max(tick - self._cut, self._last_tick + 1)
        frame.time_base = Fraction(1, self._ticks)
        self._container.mux(self._stream.encode(frame))

    def _finish(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode())


class _StagedFile:
    """What FFmpeg writes to. It reaches the disk at `commit`, all of it or none.

    Half a fragment can make a whole file unplayable, and the muxer crashes if it is used after a write has failed.
    """

    def __init__(self, file: FileIO) -> None:
        self._file = file
        self._size = 0
        self._position = 0
        self._tail = BytesIO()
        self._patches: list[tuple[int, bytes]] = []  # to what is on the disk, by position
        self._failure: OSError | None = None

    def write(self, data: bytes) -> int:
        if self._position < self._size:
            self._patches.append((self._position, data))
        else:
            self._tail.seek(self._position - self._size)
            self._tail.write(data)
        self._position += len(data)
        return len(data)

    def seek(self, position: int, whence: int = 0) -> int:
        assert whence == 0  # FFmpeg turns any other into this
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def commit(self) -> None:
        """Put on the disk what has been written since the last commit."""
        tail = self._tail.getvalue()
        patches = self._patches
        self._tail = BytesIO()
        self._patches = []
        self._size += len(tail)
        if self._failure:  # nothing may follow a gap
            raise self._failure
        try:
            append_whole(self._file, tail)  # first, since the patches make the file depend on the index in it
            for position, data in patches:
                self._file.seek(position)
                self._file.write(data)
        except OSError as error:
            self._failure = error
            raise


def _ratio(name: str, value: float | Fraction) -> Fraction:
    """Check an option, and return it as a fraction. A float such as 30000 / 1001 gets its own parts back."""
    number = positive_number(name, value)
    return value if isinstance(value, Fraction) else Fraction(number).limit_denominator(1001)
