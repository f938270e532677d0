"""Looks for words in the entries themselves, which also hold what was edited away, deleted or retracted."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from minutebook_audit.desk import Desk
from minutebook_audit.export.minutes import Minutes
from minutebook_audit.export.reading import Read, entries_of
from minutebook_audit.ledger import PAGE, Facts
from minutebook_views.audit_filter import ChatFilter
from minutebook_views.words import folded, snippet


async def search_thoroughly(
    desk: Desk, chats: ChatFilter, *, before: int | None, limit: int
) -> tuple[list[Facts], dict[str, str]]:
    """The newest chats that hold all the words, and a snippet of each by its id."""
    every, found, snippets = replace(chats, words=(), erased=False), list[Facts](), dict[str, str]()
    done, total = 0, await desk.ledger.count(every)
    while len(found) < limit and (page := await desk.ledger.newest(every, before=before, limit=PAGE)):
        sieve = _Sieve(chats.words, page)
        async for batch in entries_of(desk.ledger, page):
            await asyncio.to_thread(sieve.add, batch)
        caught = [facts for facts in page if not sieve.missing[facts.chat_id]]
        found += caught
        snippets |= {facts.chat_id: sieve.snippets[facts.chat_id] for facts in caught}
        before = page[-1].sequence
        desk.progress(done := done + len(page), max(done, total))
    return found[:limit], snippets


class _Sieve:
    def __init__(self, words: Sequence[str], page: Sequence[Facts]) -> None:
        self._minutes = Minutes()
        self.missing = {facts.chat_id: set(map(folded, words)) for facts in page}
        self.snippets: dict[str, str] = {}

    def add(self, batch: Sequence[Read]) -> None:
        for read in batch:
            missing = self.missing[read.chat.chat_id]
            for minute in self._minutes.of(read) if missing else ():
                text = folded(minute.text)
                if words := [word for word in missing if word in text]:
                    missing.difference_update(words)
                    self.snippets.setdefault(read.chat.chat_id, snippet(minute.text, words))
