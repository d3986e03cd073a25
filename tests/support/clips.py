"""Video files made and read with no code of foveate's."""

from fractions import Fraction

import av
import cv2


def write_clip(path, images, rate=10, rotation=0, mirrored=False, pixel_aspect=1):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, options={"crf": "10", "g": "5"})
        codec = stream.codec_context
        codec.height, codec.width = images[0].shape[:2]
        codec.pix_fmt = "yuv444p"  # takes odd sizes
        codec.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    return path


def read_clip(path):
    capture, images = cv2.VideoCapture(str(path)), []
    while (image := capture.read()[1]) is not None:
        images.append(image)
    return images
