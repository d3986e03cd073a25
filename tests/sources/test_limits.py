"""Small files that claim to be huge, and a photo that really is."""

import json
import struct
import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np

from foveate.sources.images import read_image

# With 250 MB and 5 s of CPU beyond what the imports took. Decoding any of these would need three times that memory.
CAPPED = """
import json, resource, sys, time
import foveate.sources.decoding, foveate.sources.video
from foveate.sources.reading import read_frames
room = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 250_000_000
resource.setrlimit(resource.RLIMIT_AS, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 5,) * 2)
print(json.dumps({error.source: error.reason for error in read_frames(sys.argv[1:])}))
"""


def claiming(suffix, side):
    data = bytearray(cv2.imencode(suffix, np.zeros((16, 16, 3), np.uint8))[1])
    if suffix == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into("<II", data, 18, side, side)
    return bytes(data)


def test_what_is_too_large_is_refused_from_its_header(tmp_path):
    files = {
        "a.jpg": (claiming(".jpg", 20_000), "20000x20000, over 300 megapixels"),
        "b.bmp": (claiming(".bmp", 60_000), "over 300 megapixels"),
        "c.y4m": (b"YUV4MPEG2 W16000 H16000 F25:1 C444\nFRAME\n", "16000x16000, over 100 megapixels"),
        "d.png": (b"", "over 2 GB"),
        "e.avi": (b"", "over 100 megapixels"),
        "f.jpg": (claiming(".jpg", 16_000), "too little memory"),
    }
    for name, (data, _) in files.items():
        (tmp_path / name).write_bytes(data)
    with (tmp_path / "d.png").open("wb") as sparse:
        sparse.truncate(3 * 10**9)
    with av.open(str(tmp_path / "e.avi"), "w") as container:  # its header says 16x16, and its frame does not
        stream = container.add_stream("mjpeg", 10)
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = 16, 16, "yuvj420p"
        packet = av.Packet(claiming(".jpg", 16_000)[:-2] + bytes(2_000_000))
        packet.stream, packet.pts, packet.time_base = stream, 0, Fraction(1, 10)
        container.mux(packet)
    command = [sys.executable, "-c", CAPPED, *(str(tmp_path / name) for name in files)]
    reasons = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for name, (_, reason) in files.items():
        assert reason in reasons[str(tmp_path / name)]


def test_a_phones_200_megapixels_are_read(recwarn):
    photo = np.zeros((12_240, 16_320), np.uint8)
    photo[-8:, -8:] = 200
    image = read_image(cv2.imencode(".jpg", photo)[1].tobytes())
    assert (image.shape, image[-1, -1].tolist(), list(recwarn)) == ((12_240, 16_320, 3), [200] * 3, [])
