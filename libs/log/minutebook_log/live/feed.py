"""A chat's record and the progress of its steps, as one ordered stream that can be resumed anywhere."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from minutebook_events.audit.erasure import erased_error, tombstone_of
from minutebook_events.envelope import Unreadable
from minutebook_events.errors import Refusal
from minutebook_events.progress import Closed
from minutebook_log.live.cursor import FeedCursor, FeedItem, StreamPosition, step_ended_by, step_opened_by
from minutebook_log.live.deltas import DeltaStore, StepLog
from minutebook_log.live.tail import BUFFER_BYTES, Followed, SubjectTail
from minutebook_log.record.record import Record
from minutebook_runtime.concurrency import wait_for_event

_IDLE_WAIT, _RECENTLY_CONNECTED = 1.0, 3.0
_GAP_CHECK_SECONDS = (1, 3, 8, 20)
_BURST_BYTES = 2 * 2**20


@dataclass
class _OpenStep:
    log: StepLog
    tail: SubjectTail
    start: StreamPosition
    closed: bool = False


class ChatFeed:
    """One chat's feed. A step's progress comes after its request and before its outcome."""

    def __init__(
        self, record: Record, deltas: DeltaStore, chat_id: str, start: FeedCursor, *, with_deltas: bool
    ) -> None:
        self._record, self._deltas, self._chat_id, self._with_deltas = record, deltas, chat_id, with_deltas
        self._start, self._to_open = start.record, dict(start.steps) if with_deltas else {}
        self._subject = f"chat.{chat_id}"
        self._wake, self._quiet_seconds = asyncio.Event(), 0
        self._pending: deque[FeedItem] = deque()
        self._open: dict[str, _OpenStep] = {}
        self._ahead: dict[str, SubjectTail] = {}
        self._breaks, self._buffer_bytes = record.continuity.breaks, BUFFER_BYTES
        self._reconnections = record.bus.reconnections

    def listen_ahead(self) -> None:
        """Subscribes early.

        Only for a feed that starts at the record's end, with steps whose jobs are not yet queued.
        """
        self._ahead[self._subject] = self._tail(self._record, self._subject, self._start, is_ahead=True)
        for step_id, start in self._to_open.items():
            subject = self._deltas.subject(self._chat_id, step_id)
            self._ahead[subject] = self._tail(self._deltas.stream, subject, start, is_ahead=True)

    def stop_listening_ahead(self) -> None:
        while self._ahead:
            self._ahead.popitem()[1].stop_listening()

    def expect_bursts(self) -> None:
        """Only for a reader that never waits for a client. Vectors come in bursts, and are costly to read again."""
        self._buffer_bytes = _BURST_BYTES

    async def batches(self, *, follow: bool = True) -> AsyncGenerator[list[FeedItem]]:
        """Yields batches up to the present or, with `follow`, without end, with an empty batch for each idle second."""
        if not follow:
            self.stop_listening_ahead()  # Only the stream knows where the present is.
        self._entries = self._tail(self._record, self._subject, self._start)
        try:
            while True:
                if self._breaks != self._record.continuity.breaks:  # The awaited entries may never come.
                    raise Refusal("interrupted", "The log was restored or repaired. Read the chat again.")
                if self._may_have_more() and (batch := await self._next_batch(follow)):
                    self._quiet_seconds = 0
                    yield batch
                elif not follow:
                    return
                elif not await wait_for_event(self._wake, _IDLE_WAIT):
                    self._check_for_gaps_if_due()
                    yield []
        finally:
            self.stop_listening_ahead()
            for tail in (tails := self._tails()):
                tail.stop_listening()  # First, since a close can be cut short.
            for tail in tails:
                await tail.close()

    def _check_for_gaps_if_due(self) -> None:
        """Checks for missed messages.

        It does so ever less often, so that idle feeds cost little, but always after a reconnection.
        """
        self._quiet_seconds += 1
        is_due = self._quiet_seconds in _GAP_CHECK_SECONDS or self._quiet_seconds % _GAP_CHECK_SECONDS[-1] == 0
        if is_due or self._record.bus.connected_for < _RECENTLY_CONNECTED:
            for tail in self._tails():
                tail.suspect_gap()

    def _tail(self, stream: Followed, subject: str, start: StreamPosition, *, is_ahead: bool = False) -> SubjectTail:
        after = max(start.sequence - 1, 0)
        tail = self._ahead.pop(subject, None) or SubjectTail(
            stream, subject, after=after, wake=self._wake, is_ahead=is_ahead
        )
        tail.buffer_bytes = self._buffer_bytes
        return tail

    def _may_have_more(self) -> bool:
        if self._pending or self._to_open or self._entries.may_have_more:
            return True
        self._wake.clear()
        return any(step.tail.may_have_more and not step.closed for step in self._open.values())

    def _tails(self) -> list[SubjectTail]:
        return [self._entries, *(step.tail for step in self._open.values())]

    async def _next_batch(self, survive_outage: bool) -> list[FeedItem]:
        if self._reconnections != self._record.bus.reconnections:  # Progress that was missed must come first too.
            self._reconnections = self._record.bus.reconnections
            for tail in self._tails():
                tail.suspect_gap()
        try:
            await self._open_steps()
            # Progress first: a reader that is behind must not hold an outcome, with all its text, while it catches up.
            return await self._progress() or await self._recorded()
        except Refusal as refusal:
            if survive_outage and refusal.problem.code == "unavailable":
                return []  # An open feed survives a NATS outage. Nothing was consumed, so the next try resumes here.
            raise

    async def _recorded(self) -> list[FeedItem]:
        await self._record.keys.get(self._subject)  # Before any entry is taken, which an outage would then lose.
        while not self._pending and (batch := await self._entries.take()):
            for stored in batch:
                entry = await self._record.entry(stored)
                if tombstone_of(entry) or isinstance(entry.events[0], Unreadable):
                    raise erased_error(self._subject)
                marked = [(event, StreamPosition(stored.sequence, seen)) for seen, event in enumerate(entry.events, 1)]
                self._pending += (FeedItem(event, mark, entry.envelope) for event, mark in marked if mark > self._start)
        items: list[FeedItem] = []
        while self._pending and not self._to_open:
            event = self._pending[0].event
            if (ended := step_ended_by(event)) and ended in self._open:
                if rest := items or await self._rest_of(ended):
                    return rest
            elif (opened := step_opened_by(event)) and self._with_deltas:
                self._to_open[opened] = StreamPosition()
            items.append(self._pending.popleft())
        return items

    async def _open_steps(self) -> None:
        for step_id, start in list(self._to_open.items()):
            log = await self._deltas.of(self._chat_id, step_id)
            self._open[step_id] = _OpenStep(log, self._tail(self._deltas.stream, log.subject, start), start)
            del self._to_open[step_id]

    async def _rest_of(self, step_id: str) -> list[FeedItem]:
        """Returns the unread progress of an ended step. Once none is left, the step is dropped."""
        step = self._open[step_id]
        if items := await self._take(step_id):
            return items
        if not step.closed:
            step.tail.suspect_gap()
            if items := await self._take(step_id):
                return items
        await self._open.pop(step_id).tail.close()
        return []

    async def _progress(self) -> list[FeedItem]:
        for step_id in list(self._open):
            if items := await self._take(step_id):
                self._open[step_id] = self._open.pop(step_id)  # The others go first next time.
                return items
        return []

    async def _take(self, step_id: str) -> list[FeedItem]:
        step, items = self._open[step_id], list[FeedItem]()
        while not items and not step.closed and (batch := await step.tail.take()):
            for stored in batch:
                for seen, event in enumerate(step.log.decode(stored), 1):
                    step.closed = isinstance(event, Closed)
                    if (mark := StreamPosition(stored.sequence, seen)) > step.start:
                        items.append(FeedItem(event, mark, None, step_id))
        return items
