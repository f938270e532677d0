"""Finds anyone's chats, hidden ones too, for an auditor."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from minutebook_audit import looks
from minutebook_audit.desk import Desk, sought
from minutebook_audit.ledger import Facts
from minutebook_audit.selection import Selection
from minutebook_events.audit.looks import ChatsSearched, permitted
from minutebook_events.base import Value
from minutebook_views.audit_filter import ChatFilter
from minutebook_views.openings import openings
from minutebook_views.parameters import Parameters
from minutebook_views.words import snippet

_LONGEST_TITLE = 200


class Search(Selection):
    reason: str = ""
    thorough: bool = Field(True, description="If false, `text` is sought only in what the chats show now.")
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    before: Annotated[int, Field(ge=0, le=2**62)] | None = None


class Found(Facts):
    account: str | None
    title: str | None
    opening: str | None = Field(description="The first words of a chat that has no title.")
    snippet: str | None


class Finds(Value):
    data: list[Found]
    next: int | None = Field(description="Send this as `before` for the next page.")


async def search(desk: Desk, asked: Search) -> Finds:
    """The newest first."""
    desk.who.require("auditor")
    return await _search(desk, asked)


async def search_own(desk: Desk, asked: Search) -> Finds:
    """Among the caller's own chats, whatever their role."""
    return await _search(desk, asked.model_copy(update={"account": desk.who.actor.id}))


async def _search(desk: Desk, asked: Search) -> Finds:
    chats = desk.as_looked_for(await desk.selected(asked, everyones_for=("auditor",)))
    permitted(desk.who, ChatsSearched(reason=asked.reason, **sought(asked, chats)))  # Before any long work.
    chats = replace(chats, only_shown_text=not asked.thorough)
    listed = await desk.ledger.newest(chats, before=asked.before, limit=asked.limit + 1)
    page, has_more = listed[: asked.limit], len(listed) > asked.limit
    ids = tuple(facts.chat_id for facts in page)
    searched = ChatsSearched(chat_ids=ids, reason=asked.reason, **sought(asked, chats))
    await looks.record(desk.log, desk.who, searched, desk.slips)
    titles, snippets = await _titles(desk, ids), await _snippets(desk, ids, chats)
    opened = await openings(desk.ledger.fetch, [id for id in ids if id not in titles])
    found = [
        Found(
            account=desk.name_of(facts.account_id),
            title=titles.get(facts.chat_id),
            opening=opened.get(facts.chat_id),
            snippet=snippets.get(facts.chat_id),
            **dict(facts),
        )
        for facts in page
    ]
    return Finds(data=found, next=page[-1].sequence if has_more else None)


async def _titles(desk: Desk, ids: tuple[str, ...]) -> dict[str, str]:
    statement = "select chat_id, left(text, $2) from texts where chat_id = any($1) and message_id = ''"
    return {row[0]: row[1] for row in await desk.ledger.fetch(statement, ids, _LONGEST_TITLE)}


async def _snippets(desk: Desk, ids: tuple[str, ...], chats: ChatFilter) -> dict[str, str]:
    """One text at a time, since any may be huge."""
    snippets = {}
    for chat_id in ids if chats.words else ():
        given = Parameters([chat_id])
        statement = f"select text from ({chats.texts_with(chats.words[0], given)}) t where chat_id = $1 limit 1"
        for row in await desk.ledger.fetch(statement, *given):
            snippets[chat_id] = snippet(row["text"], chats.words)
    return snippets
