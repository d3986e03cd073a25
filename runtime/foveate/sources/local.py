"""One opening of a USB camera or a GStreamer pipeline, through OpenCV."""

import re
from collections.abc import Generator

import cv2
import numpy as np

from foveate.errors import InputError
from foveate.sources.addresses import Address
from foveate.sources.feed import Packet

NO_GSTREAMER = "This OpenCV was built without GStreamer, as pip's is. Use JetPack's or your system's, or give a URL."

_SILENT = 0


def has_gstreamer() -> bool:
    return bool(re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()))


def local_packets(address: Address, timeout: float) -> Generator[Packet, None, None]:
    capture = _open(address, round(1000 * timeout))
    try:
        if not capture.isOpened():
            raise InputError(address.shown, _why_closed(address))
        while (picture := capture.read()[1]) is not None:
            yield Packet.whole(None, np.asarray(picture))
    finally:
        capture.release()


def _open(address: Address, milliseconds: int) -> cv2.VideoCapture:
    # Its warnings quote the pipeline, at each retry. JetPack's OpenCV has this function at the top level.
    getattr(cv2.utils, "logging", cv2).setLogLevel(_SILENT)
    if address.kind == "gstreamer":
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, milliseconds, cv2.CAP_PROP_READ_TIMEOUT_MSEC, milliseconds]
        return cv2.VideoCapture(address.target, cv2.CAP_GSTREAMER, limits)
    # V4L2 has a time limit of its own, and refuses to be given one.
    if address.target.isdecimal():
        return cv2.VideoCapture(int(address.target))
    return cv2.VideoCapture(address.target, cv2.CAP_V4L2)


def _why_closed(address: Address) -> str:
    if address.kind == "usb":
        return "it can't be opened. Check that it is plugged in and free, and that this user is in the group video."
    return "the pipeline doesn't start. Try it with gst-launch-1.0." if has_gstreamer() else NO_GSTREAMER
