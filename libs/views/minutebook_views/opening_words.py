"""The first words of chats. A list shows them for a chat with no title, which most API calls' chats lack."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

_LENGTH = 100

# A message is stored as text, whose first fields are its ids and its role. It may be huge, so only those are read.
_STATEMENT = """
    select c.id, (
        select left(t.text, $2)
        from (select id, message, sequence, place from messages where chat_id = c.id order by sequence, place limit 5) m
        join texts t on t.chat_id = c.id and t.message_id = m.id
        order by strpos(left(m.message, 300), '"role":"user"') = 0, m.sequence, m.place limit 1
    ) from unnest($1::text[]) c(id)
"""


async def fetch_opening_words(
    fetch: Callable[..., Awaitable[Sequence[Any]]], chat_ids: Sequence[str]
) -> dict[str, str]:
    """Returns each chat's first words on one line.

    A user's are preferred to a system prompt, which many chats share.
    """
    rows = await fetch(_STATEMENT, chat_ids, 3 * _LENGTH) if chat_ids else []
    return {chat_id: " ".join(text.split())[:_LENGTH] for chat_id, text in rows if text}
