"""Noticing that a whole frame of H.264 is missing. FFmpeg doesn't say, and smears all frames up to the next key frame.

Each slice states its frame's number, which rises by one after each frame that others refer to (ITU-T H.264, 7.4.3).
"""

from collections.abc import Iterator
from contextlib import suppress

_SLICE = 1
_KEY_SLICE = 5
_SEQUENCE_PARAMETERS = 7
_START_CODE = b"\0\0\1"
_PROFILES_WITH_FORMAT = frozenset({44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244})
_MOST_IN_A_ROW = 3  # key frames that are each followed by a gap, before the camera is taken to number frames wrongly


class FrameNumbers:
    """Follows the frame numbers of one stream. `extradata` is FFmpeg's."""

    def __init__(self, extradata: bytes) -> None:
        self._bits: int | None = None  # of a frame's number; None if the stream's numbers can't be relied on
        self._last: int | None = None
        self._gaps_in_a_row = 0
        self._had_gap = False
        is_avcc = len(extradata) > 8 and extradata[0] == 1  # as in MP4 and FLV
        self._length_bytes = extradata[4] % 4 + 1 if is_avcc else 0
        if is_avcc:  # its sequence parameters follow 8 bytes of heading, and are read as a unit of 255 bytes
            extradata = (255).to_bytes(self._length_bytes, "big") + extradata[8:]
        self.skip_a_frame(extradata, is_key=True)

    def skip_a_frame(self, packet: bytes, is_key: bool) -> bool:
        """Take the next packet, and tell whether the numbers skip a frame that it may refer to."""
        if is_key:
            self._last = None
            self._gaps_in_a_row = self._gaps_in_a_row + 1 if self._had_gap else 0
            self._had_gap = self._gaps_in_a_row >= _MOST_IN_A_ROW
        with suppress(EOFError):  # the decoder judges a header that is cut short
            for unit in self._units(packet):
                kind = unit[0] % 32
                if kind == _SEQUENCE_PARAMETERS:
                    self._bits = None  # and so it stays, if they are cut short
                    self._bits = _frame_number_bits(_Bits(unit[1:]))
                elif kind in (_SLICE, _KEY_SLICE):
                    return self._slice_skips(unit)
        return False

    def _slice_skips(self, unit: bytes) -> bool:
        if self._bits is None or self._gaps_in_a_row >= _MOST_IN_A_ROW:
            return False
        header = _Bits(unit[1:32])
        header.skip_numbers(3)  # its first block, its type and its picture parameters
        number = header.take(self._bits)
        skips = self._last is not None and (number - self._last) % 2**self._bits > 1
        if unit[0] >> 5:  # others refer to it
            self._last = number
        self._had_gap |= skips
        return skips

    def _units(self, packet: bytes) -> Iterator[bytes]:
        """Yield the first bytes of each NAL unit. Units are preceded by their lengths, or else by start codes."""
        at = 0
        if self._length_bytes:
            while (start := at + self._length_bytes) < len(packet):
                yield packet[start : start + 512]
                at = start + int.from_bytes(packet[at:start], "big")
        else:
            while len(_START_CODE) <= (at := packet.find(_START_CODE, at) + len(_START_CODE)) < len(packet):
                yield packet[at : at + 512]


class _Bits:
    """Reads a unit bit by bit, and raises EOFError at its end."""

    def __init__(self, content: bytes) -> None:
        plain = content.replace(b"\0\0\3", b"\0\0")  # the 3 only keeps these bytes from looking like a start code
        self._value = int.from_bytes(plain, "big")
        self._left = 8 * len(plain)

    def take(self, count: int) -> int:
        """Read a number of `count` bits."""
        if count > self._left:
            raise EOFError
        self._left -= count
        return (self._value >> self._left) % (1 << count)

    def number(self) -> int:
        """Read an exponential Golomb code."""
        zeros = 0
        while not self.take(1):
            zeros += 1
        return (1 << zeros) - 1 + self.take(zeros)

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()


def _frame_number_bits(parameters: _Bits) -> int | None:
    """Return the length of a frame's number, from the sequence parameters (7.3.2.1.1).

    Return None if they allow gaps in the numbers, or keep colours in separate planes.
    """
    profile = parameters.take(24) >> 16
    parameters.skip_numbers(1)  # their id
    if profile in _PROFILES_WITH_FORMAT:
        is_444 = parameters.number() == 3
        if is_444 and parameters.take(1):
            return None
        parameters.skip_numbers(2)  # the bit depths
        if parameters.take(2) % 2:
            _skip_scaling_lists(parameters, 12 if is_444 else 8)
    bits = parameters.number() + 4
    order_type = parameters.number()  # of picture order counts, which have settings of their own
    if order_type == 0:
        parameters.skip_numbers(1)
    elif order_type == 1:
        parameters.take(1)
        parameters.skip_numbers(2)
        parameters.skip_numbers(parameters.number())
    parameters.skip_numbers(1)  # how many frames may be referred to
    return None if parameters.take(1) or bits > 16 else bits


def _skip_scaling_lists(parameters: _Bits, count: int) -> None:
    for index in range(count):
        if not parameters.take(1):
            continue
        scale = 8
        for _ in range(16 if index < 6 else 64):
            code = parameters.number()
            scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
            if not scale:
                break
