"""Hands out feeds. That of a new turn listens from before its jobs are queued, and so has nothing to catch up on."""

import asyncio

from minutebook_log.cursor import Cursor
from minutebook_log.deltas import Deltas
from minutebook_log.feed import Feed
from minutebook_log.record import Record

_EXPECTED_FOR = 1.0


class Feeds:
    def __init__(self, record: Record, deltas: Deltas) -> None:
        self._record, self._deltas = record, deltas
        self._expected: dict[tuple[str, str], Feed] = {}

    def expect_reader(self, chat_id: str, start: Cursor) -> None:
        feed, place = Feed(self._record, self._deltas, chat_id, start, with_deltas=True), (chat_id, str(start))
        feed.listen_ahead()
        self._expected[place] = feed
        asyncio.get_running_loop().call_later(_EXPECTED_FOR, self._give_up, place, feed)

    def of(self, chat_id: str, start: Cursor, *, with_deltas: bool = True) -> Feed:
        expected = self._expected.pop((chat_id, str(start)), None) if with_deltas else None
        return expected or Feed(self._record, self._deltas, chat_id, start, with_deltas=with_deltas)

    def _give_up(self, place: tuple[str, str], feed: Feed) -> None:
        self._expected.pop(place, None)
        feed.give_up_listening()
