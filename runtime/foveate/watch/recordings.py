"""Knowing a video that has been counted before, by its packets: it may be renamed, have grown, or be cut short."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from foveate.tracking import Event

_PACKETS = 5000  # some minutes of video, which is quick to read
_IDS_EACH = 1_000_000  # track ids that are kept for a recording, which may be carried on after another


@dataclass
class Recording:
    """A video file, and how far each place has counted it."""

    checksums: dict[int, int]  # of its first packets, by their number
    last_id: int  # the track id before its first, so that each run of it gives the same ids
    counted: dict[str, float] = field(default_factory=dict)  # by place: the index of the last frame counted

    def uncounted(self, events: list[Event], index: float) -> list[Event]:
        """Keep those of a frame's events that no earlier run has counted, and note that frame as done."""
        new = [event for event in events if index > self.counted.get(event.place, -1)]
        # A place that has counted nothing of it may try again, perhaps with a better model.
        for place in self.counted.keys() | {event.place for event in new}:
            self.counted[place] = max(index, self.counted.get(place, -1))
        return new


def recognise(path: str, known: Sequence[Recording], last_id: int) -> Recording:
    """Return the known recording that starts as this file does, or else a new one, whose ids follow `last_id`."""
    from foveate.sources.video import first_packets  # FFmpeg is slow to load

    running = _running_checksums(first_packets(path, _PACKETS))
    # A file that is still being written may end in half a packet.
    whole = len(running) - 1 if len(running) > 1 else len(running)
    numbers = {whole, *(2**power for power in range(whole.bit_length()))} - {0}
    checksums = {number: running[number - 1] for number in sorted(numbers)}
    for old in known:
        shared = [number for number in old.checksums if number <= whole]
        if shared and all(old.checksums[number] == running[number - 1] for number in shared):
            old.checksums = max(old.checksums, checksums, key=max)
            return old
    return Recording(checksums, max([last_id, *(old.last_id + _IDS_EACH for old in known)]))


def _running_checksums(packets: Iterable[bytes]) -> list[int]:
    """Return the checksum of the first packet, of the first two, and so on."""
    return list(accumulate(packets, lambda checksum, packet: zlib.crc32(packet, checksum), initial=0))[1:]
