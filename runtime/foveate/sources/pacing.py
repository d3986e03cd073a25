"""When each of a live source's frames was taken, and so when it is due, however its packets arrive."""

import math

STALE = 1.0  # seconds after which a frame is no longer given out
MOST_AHEAD = 30.0  # seconds of packets that may wait for their turn

_CLOCK_PULL = 0.2  # the share of its lateness that a packet's time is moved by
_HOLD_UP = 0.3  # seconds by which a packet is later than its stamp says, if it starts a burst
_MEMORY = 45.0  # seconds within which a second hold-up shows that the source sends in bursts
_LONGEST_STEP = 5.0  # seconds; stamps that are further apart have jumped
_WINDOW = 5.0  # seconds over which the least wait is found
_HURRY = 0.25  # the share of each step that is saved while catching up
_GENTLE_HURRY = 0.04  # the same between bursts, where delay matters less than true speeds and dwell times


class Pacer:
    """Gives each packet its moment on our monotonic clock. A packet whose moment is still to come waits for it.

    A steady camera's packets never wait. Those that come in bursts, as HLS segments do, are spaced by their stamps, and
    so are those of a file that is sent faster than it plays. Whatever delay turns out needless is made up.
    """

    def __init__(self, may_be_stored: bool) -> None:
        """Start on a connection. A source that `may_be_stored` on a web server is believed however fast it runs."""
        self._may_be_stored = may_be_stored
        self._is_pacing = may_be_stored
        self._clock = CaptureClock()
        # The last packet.
        self._stamp: float | None = None
        self._step = 0.0
        self._moment = -math.inf
        self._arrival: float | None = None
        # Bursts.
        self._held_up_at = -math.inf
        self._hold_up = 0.0  # the longest of late
        # Needless delay.
        self._window_end = -math.inf
        self._least_wait = math.inf
        self._last_least_wait = 0.0
        self._spare = 0.0  # seconds of delay that are still to be made up

    def tick(self, stamp: float | None, arrival: float) -> float:
        """Return the moment of the next packet, given the camera's stamp on it and when it arrived."""
        taken = self._clock.tick(stamp, arrival)
        step = self._step_to(stamp)
        self._note_arrival(arrival, step)
        if stamp is None or not self._is_pacing:
            self._moment = max(taken, self._moment)
            return self._moment
        saved = min(self._spare, (_GENTLE_HURRY if self._hold_up else _HURRY) * step)
        self._spare -= saved
        due = self._moment + step - saved
        if not self._may_be_stored:  # a camera's stamps may run fast, and no burst is longer than the wait for it
            due = min(due, arrival + 1.5 * self._hold_up)
        self._moment = max(due, arrival, self._moment)
        self._note_wait(arrival)
        return self._moment

    def _step_to(self, stamp: float | None) -> float:
        """Return the seconds since the last packet, by their stamps. Where those jump, return the step before."""
        if stamp is None:
            return 0.0
        if self._stamp is not None and 0 <= stamp - self._stamp <= _LONGEST_STEP:
            self._step = stamp - self._stamp
        self._stamp = stamp
        return self._step

    def _note_arrival(self, arrival: float, step: float) -> None:
        """Start pacing when hold-ups recur, and stop when there has been none for long and nothing waits."""
        if self._arrival is None:
            self._held_up_at = arrival  # a first packet, too, may start a burst
            self._window_end = arrival + _WINDOW
        elif (late := arrival - self._arrival - step) > _HOLD_UP:
            self._is_pacing |= arrival - self._held_up_at < _MEMORY
            self._held_up_at = arrival
            self._hold_up = max(self._hold_up, late + step)
        elif arrival - self._held_up_at > _MEMORY:
            self._hold_up = 0.0
            self._is_pacing &= self._moment > arrival
        self._arrival = arrival

    def _note_wait(self, arrival: float) -> None:
        """Find the delay to make up: if even the latest packet of a window had to wait, that much is needless."""
        wait = self._moment - arrival
        self._least_wait = min(self._least_wait, wait)
        if arrival < self._window_end:
            return
        is_stored = wait > 0.8 * MOST_AHEAD or self._least_wait - self._last_least_wait > _WINDOW / 2
        self._spare = 0.0 if is_stored else max(self._least_wait - self._hold_up / 2, 0)
        self._last_least_wait = self._least_wait
        self._least_wait = math.inf
        self._window_end = arrival + _WINDOW


class CaptureClock:
    """Estimates when each frame was taken, on our monotonic clock.

    The camera's stamps space the frames, which evens out the network's jitter and shows a backlog's true age. Arrival
    times pull on the result, since stamps drift, jump, or state a frame rate that the camera does not keep.
    """

    def __init__(self) -> None:
        self._stamp: float | None = None
        self._moment = self._arrival = -math.inf
        self._slow = 0  # packets in a row that took far longer than their stamps say

    def tick(self, stamp: float | None, arrival: float) -> float:
        """Return when the next packet's frame was taken, given the camera's stamp on it and when it arrived."""
        moment = arrival
        if stamp is not None and self._stamp is not None:
            expected = self._moment + max(stamp - self._stamp, 0)
            # Packets that come in a burst were held up on the way, and say nothing about the camera's clock.
            pull = min(_CLOCK_PULL * max(arrival - expected, 0), arrival - self._arrival)
            moment = min(arrival, expected + pull)
            self._slow = self._slow + 1 if arrival - self._arrival > 2 * (stamp - self._stamp) else 0
            if self._slow > 2:  # a camera that slows down at night would otherwise never be fresh again
                moment = max(moment, arrival - STALE / 2)
        self._stamp = stamp
        self._moment = moment
        self._arrival = arrival
        return moment
