"""From the spool to a broker or a server: in order, at least once, and with nothing destroyed by a refusal."""

import time
from contextlib import suppress

from foveate.errors import OutputError
from foveate.sources.backoff import Backoff
from foveate.watch.outputs.output import Output
from foveate.watch.outputs.sender import MessageRefusal, Sender
from foveate.watch.state_file import Message
from foveate.watch.status import EventOutputStatus
from foveate.watch.store import NEWEST, Store

_OUTAGE = 3  # refusals in a row that mean that the fault is not the messages'
_DOUBTS = 5  # tries before a message is set aside for an answer that may be the server's own trouble
_LAST_TRIES = 4  # failed rounds in a row, after which a job that has ended waits no longer
_MOST_REFUSED_AGAIN = 20  # in one retry of those set aside; the next goes on from there
_FIRST_RETRY = 1.0  # seconds
_LONGEST_RETRY = 30.0


class RemoteOutput(Output):
    """An output that sends the spool's messages to a broker or a server, each in turn.

    A message that is refused is set aside: it stays in the spool, and holds up no other. It is offered again from time
    to time, and after a restart. While every message is refused, the output slows down, and always tries the first of
    them before a new one, so that they arrive in order when the outage ends.
    """

    def __init__(self, name: str, sender: Sender, store: Store) -> None:
        super().__init__(name)
        self._sender = sender
        self._store = store
        self._offered = 0  # all that still wait with a number up to this one are set aside
        self._set_aside = 0
        self._reason = ""  # for the last refusal
        self._streak = 0  # new messages refused since one was accepted
        self._streak_after = 0  # the number before the first of those
        self._doubts = 0
        self._failed_rounds = 0
        self._retried = 0  # the number at which the last retry stopped
        self._retry_delay = _FIRST_RETRY
        self._retry_due = 0.0
        self._undeleted = set[int]()  # delivered, but a full disk keeps the spool from forgetting them
        self._abandoned = False

    @property
    def waiting(self) -> int:
        return max(self._store.waiting[self.name] - len(self._undeleted), 0)

    def status(self) -> EventOutputStatus:
        set_aside = min(self._set_aside, self.waiting)
        return EventOutputStatus(self.error, self.waiting, self.drops.count, self.drops.events, set_aside)

    def has_caught_up(self) -> bool:
        return self.waiting <= self._set_aside or self._failed_rounds >= _LAST_TRIES + self._doubts

    def abandon(self) -> None:
        """Stop sending. What is left stays in the spool, for the next run or reload."""
        self._abandoned = True

    def _work(self) -> None:
        backoff = Backoff(self._closing)
        is_last = False
        while not is_last:
            is_last = self._closing.is_set()
            try:
                self._send_all()
                failure = None
            except Exception as error:  # of any kind: a dead thread would take the output with it for good
                failure = error
            self._note(failure or self._standing_problem())
            if not self._failed_rounds:
                backoff.reset()
            if failure or self._streak >= _OUTAGE:
                self._failed_rounds += 1
                backoff.wait()
            elif not self._closing.is_set():
                self._failed_rounds = 0
                self._sleep()
        self._sender.close()

    def _standing_problem(self) -> OutputError | None:
        """Return what is wrong even though the last round went through."""
        if self._set_aside:
            return OutputError(f"{self._reason} What it refused is kept.")
        return OutputError(self._sender.complaint) if self._sender.complaint else None

    def _send_all(self) -> None:
        """Do one round: test whether an outage has ended, offer the new messages, and retry those set aside."""
        self._sender.send([])
        self._delete_delivered()
        try:
            if self._streak >= _OUTAGE or (self._streak and self._read(self._offered)):
                self._offer_again(self._streak_after, most_refused=1)
            self._offer_new()
            if self._set_aside and time.monotonic() >= self._retry_due:
                self._retry()
        finally:
            if self._reason:
                self._set_aside = max(self._store.count(self.name, self._offered) - len(self._undeleted), 0)
            if not self._set_aside:
                self._reason = ""
                self._streak = 0
                self._retry_delay = _FIRST_RETRY

    def _offer_new(self) -> None:
        """Offer messages for the first time, until none is left or a streak of refusals has doubled."""
        longest_streak = max(2 * self._streak, _OUTAGE)
        while self._streak < longest_streak and (messages := self._read(self._offered)):
            refusals = self._offer(messages)
            doubtful = next((refusal for refusal in refusals if not refusal.is_certain), None)
            if doubtful and not self._streak and self._doubts < _DOUBTS:
                self._doubts += 1
                raise OutputError(doubtful.reason)
            if self._doubts:
                self._doubts = self._failed_rounds = 0
            earlier = self._offered
            self._offered = max(messages)
            if len(refusals) == len(messages):
                self._streak_after = self._streak_after if self._streak else earlier
                self._streak += len(refusals)
            elif self._streak:  # an outage may just have ended
                self._streak = 0
                self._offer_again(self._streak_after, most_refused=_OUTAGE)
            if refusals and not self._set_aside:
                self._retry_due = time.monotonic() + self._retry_delay

    def _retry(self) -> None:
        self._retry_delay = min(2 * self._retry_delay, _LONGEST_RETRY)
        self._retry_due = time.monotonic() + self._retry_delay
        self._retried = self._offer_again(self._retried, _MOST_REFUSED_AGAIN)

    def _offer_again(self, after: int, most_refused: int) -> int:
        """Offer those set aside after a number. Return the number at which that stopped, or 0 at the end."""
        refused = 0
        while refused < most_refused:
            messages = self._read(after, up_to=self._offered)
            if not messages:
                return 0
            refusals = self._offer(messages)
            refused += len(refusals)
            after = max(messages)
            if len(refusals) < len(messages):
                self._streak = 0
        return after

    def _read(self, after: int, up_to: int = NEWEST) -> dict[int, Message]:
        return {} if self._abandoned else self._store.oldest(self.name, after, self._sender.batch_size, up_to)

    def _offer(self, messages: dict[int, Message]) -> list[MessageRefusal]:
        """Send messages, take the accepted ones out of the spool, and return the refusals."""
        unsent = {number: message for number, message in messages.items() if number not in self._undeleted}
        refusals = self._sender.send(list(unsent.values()))
        for refusal in refusals.values():
            self._reason = refusal.reason
        if accepted := {number for number, message in unsent.items() if message.id not in refusals}:
            self._failed_rounds = 0
            self._undeleted |= accepted
            self._delete_delivered()
            if not self._reason:
                self._note(self._standing_problem())  # now, since a backlog may take long
        return list(refusals.values())

    def _delete_delivered(self) -> None:
        if self._undeleted:
            with suppress(OutputError):
                self._store.delivered(self.name, self._undeleted)
                self._undeleted = set()
